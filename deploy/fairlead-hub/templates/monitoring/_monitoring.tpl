{{- define "fairlead-hub.monitoringLabels" -}}
{{- merge (include "fairlead-hub.labels" . | fromYaml) .Values.monitoring.labels | toYaml -}}
{{- end }}

{{- /* What a PodMonitor's endpoint takes from the values. */}}
{{- define "fairlead-hub.scrape" -}}
{{- range $field := list "interval" "scrapeTimeout" "metricRelabelings" }}
{{- with get $.Values.monitoring.podMonitor $field }}
{{ dict $field . | toYaml }}
{{- end }}
{{- end }}
{{- end }}

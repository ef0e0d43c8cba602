{{- with .Values.monitoring.prometheusRule }}
{{- if .enabled }}
{{- $settings := . }}
{{- $unknown := .disabled | default list }}
{{- $groups := list }}
{{- range $group := ($.Files.Get "monitoring/alerts.yaml" | fromYaml).groups }}
{{- $rules := list }}
{{- range $rule := $group.rules }}
{{- $unknown = without $unknown $rule.alert }}
{{- if not (has $rule.alert $settings.disabled) }}
{{- $rules = append $rules (set $rule "labels" (merge (dict) ($settings.alertLabels | default dict) $rule.labels)) }}
{{- end }}
{{- end }}
{{- if $rules }}
{{- $groups = append $groups (set $group "rules" $rules) }}
{{- end }}
{{- end }}
{{- if $unknown }}
{{- fail (printf "monitoring.prometheusRule.disabled: this chart has no alert named %s. Its alerts are in monitoring/alerts.yaml" (join ", " $unknown)) }}
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "agent.name" $ }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "agent.monitoringLabels" $ | nindent 4 }}
spec:
  groups: {{- toYaml $groups | nindent 4 }}
{{- end }}
{{- end }}

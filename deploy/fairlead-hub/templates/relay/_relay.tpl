{{- define "fairlead-hub.relaySelector" -}}
app.kubernetes.io/name: fairlead-relay
{{- end }}

{{- define "fairlead-hub.relayLabels" -}}
{{ merge (include "fairlead-hub.relaySelector" . | fromYaml) (include "fairlead-hub.labels" . | fromYaml) | toYaml }}
{{- end }}

{{- define "fairlead-hub.relayMetadata" -}}
name: fairlead-relay
namespace: {{ .Release.Namespace | quote }}
labels: {{- include "fairlead-hub.relayLabels" . | nindent 2 }}
{{- end }}

{{/*
The values under `relay`, as YAML, with the hub's placement where the relay has none of its own.
The defaults repeat those of values.yaml, which `helm upgrade --reuse-values` from 0.1.0 does not read.
*/}}
{{- define "fairlead-hub.relay" -}}
{{- $own := dict "replicas" 2 "drainSeconds" 60 "workers" 1 "resources" (dict "requests" (dict "cpu" "50m" "memory" "32Mi")) }}
{{- range $field, $value := .Values.relay }}
{{- $_ := set $own $field $value }}
{{- end }}
{{- $inherited := pick .Values "nodeSelector" "tolerations" "priorityClassName" }}
{{- $_ := set $inherited "affinity" (pick (.Values.affinity | default dict) "nodeAffinity") }}
{{- range $field, $value := $inherited }}
{{- $_ := set $own $field (get $own $field | default $value) }}
{{- end }}
{{- toYaml $own }}
{{- end }}

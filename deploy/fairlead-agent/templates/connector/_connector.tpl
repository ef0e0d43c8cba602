{{/* Also the name of a Service, which cannot have a dot or begin with a digit, as a release's name can. */}}
{{- define "agent.connectorName" -}}
{{- regexReplaceAll "^[0-9]" (include "agent.name" . | replace "." "-") "r${0}" | trunc 53 | trimSuffix "-" -}}-connector
{{- end -}}

{{- define "agent.connectorSelector" -}}
app.kubernetes.io/name: fairlead-connector
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "agent.connectorLabels" -}}
{{ merge (include "agent.connectorSelector" . | fromYaml) (include "agent.labels" . | fromYaml) | toYaml }}
{{- end -}}

{{- define "agent.connectorMetadata" -}}
name: {{ include "agent.connectorName" . }}
namespace: {{ .Release.Namespace | quote }}
labels: {{- include "agent.connectorLabels" . | nindent 2 }}
{{- end -}}

{{/*
The values under `connector`, as YAML, with the agent's placement where the connector has none of its own.
The defaults repeat those of values.yaml, which `helm upgrade --reuse-values` from 0.1.0 does not read.
*/}}
{{- define "agent.connector" -}}
{{- $own := dict "replicas" 2 "drainSeconds" 60 "workers" 1 "resources" (dict "requests" (dict "cpu" "10m" "memory" "32Mi")) }}
{{- range $field, $value := .Values.connector }}
{{- $_ := set $own $field $value }}
{{- end }}
{{- $inherited := pick .Values "nodeSelector" "tolerations" "priorityClassName" }}
{{- $_ := set $inherited "affinity" (pick (.Values.affinity | default dict) "nodeAffinity") }}
{{- range $field, $value := $inherited }}
{{- $_ := set $own $field (get $own $field | default $value) }}
{{- end }}
{{- toYaml $own }}
{{- end }}

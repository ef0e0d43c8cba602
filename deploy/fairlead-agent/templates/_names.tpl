{{- define "agent.name" -}}
{{- ternary .Release.Name (printf "%s-fairlead-agent" .Release.Name) (contains "fairlead-agent" .Release.Name) | trunc 63 | trimSuffix "-" -}}
{{- end -}}

{{- define "agent.identitySecret" -}}
{{- .Values.identitySecret | default (printf "%s-identity" (include "agent.name" .)) -}}
{{- end -}}

{{- define "agent.transportConfigMap" -}}
{{- include "agent.name" . }}-transport
{{- end -}}

{{- define "agent.passwordSecret" -}}
{{- include "agent.name" . }}-passwords
{{- end -}}

{{- define "agent.selector" -}}
app.kubernetes.io/name: fairlead-agent
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "agent.labels" -}}
{{ include "agent.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end -}}

{{- define "agent.metadata" -}}
name: {{ include "agent.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels: {{- include "agent.labels" . | nindent 2 }}
{{- end -}}

{{- define "agent.image" -}}
{{- if .Values.image.digest -}}
{{ .Values.image.repository }}@{{ .Values.image.digest }}
{{- else -}}
{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end -}}
{{- end -}}

{{/* Names are fixed, and so is this selector: a management cluster has one hub. */}}
{{- define "fairlead-hub.selector" -}}
app.kubernetes.io/name: fairlead-hub
{{- end }}

{{- define "fairlead-hub.labels" -}}
{{ include "fairlead-hub.selector" . }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/part-of: fairlead
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

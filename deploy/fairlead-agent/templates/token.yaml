{{- if and .Values.hub.token .Values.hub.tokenSecret.name }}
{{- fail "Set hub.token or hub.tokenSecret.name, not both." }}
{{- end }}
{{- if not .Values.hub.tokenSecret.name }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "agent.name" . }}-token
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "agent.labels" . | nindent 4 }}
data:
  token: {{ required "Set hub.token to the Tenant's join token, or hub.tokenSecret.name to a Secret that holds it." .Values.hub.token | b64enc | quote }}
{{- end }}

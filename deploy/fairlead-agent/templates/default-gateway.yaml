{{- with .Values.gatewayAPI.defaultGateway }}
{{- if .enabled }}
{{- if not (and $.Values.gatewayAPI.enabled $.Values.gatewayAPI.className) }}
{{- fail "gatewayAPI.defaultGateway needs gatewayAPI.enabled and gatewayAPI.className." }}
{{- end }}
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata:
  name: {{ .name | quote }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "agent.labels" $ | nindent 4 }}
  {{- /* The standard channel has no spec.defaultScope, and the annotation works on both. */}}
  annotations: {{- merge (dict "fairlead.dev/default-scope" "All") .annotations | toYaml | nindent 4 }}
spec:
  gatewayClassName: {{ $.Values.gatewayAPI.className | quote }}
  {{- with .addresses }}
  addresses: {{- toYaml . | nindent 4 }}
  {{- end }}
  listeners: {{- toYaml .listeners | nindent 4 }}
{{- end }}
{{- end }}

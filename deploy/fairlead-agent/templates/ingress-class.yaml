{{- with .Values.ingress }}
{{- if and .enabled .className }}
apiVersion: networking.k8s.io/v1
kind: IngressClass
metadata:
  name: {{ .className | quote }}
  labels: {{- include "agent.labels" $ | nindent 4 }}
  annotations: {{- merge (dict "ingressclass.kubernetes.io/is-default-class" (toString .default)) .annotations | toYaml | nindent 4 }}
spec:
  controller: fairlead.dev/ingress
{{- end }}
{{- end }}

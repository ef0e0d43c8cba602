{{- if .Values.networkPolicy.enabled }}
# Egress stays open, since the connector dials the pods of any Service that is published.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "agent.connectorMetadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "agent.connectorSelector" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports:
        - port: 8081
    {{- with .Values.networkPolicy.metricsFrom }}
    - ports:
        - port: 8080
      from: {{- toYaml . | nindent 8 }}
    {{- end }}
{{- end }}

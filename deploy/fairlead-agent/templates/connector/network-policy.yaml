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
    # The ports of imports. Some network plugins ignore endPort, so they are listed only to keep pods from the metrics.
    - from:
        - namespaceSelector: {}
      {{- if not (has (dict "namespaceSelector" dict) .Values.networkPolicy.metricsFrom) }}
      ports:
        - {protocol: TCP, port: 10000, endPort: 29999}
        - {protocol: UDP, port: 10000, endPort: 29999}
      {{- end }}
    {{- with .Values.networkPolicy.metricsFrom }}
    - ports:
        - port: 8080
      from: {{- toYaml . | nindent 8 }}
    {{- end }}
{{- end }}

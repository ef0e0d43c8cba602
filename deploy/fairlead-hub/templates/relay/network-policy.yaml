{{- if .Values.networkPolicy.enabled }}
# Connectors and outside Envoys come from any address, and the relay admits them by their certificates.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "fairlead-hub.relayMetadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "fairlead-hub.relaySelector" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports:
        - port: 8445
        - port: 8081
    {{- with .Values.networkPolicy.metricsFrom }}
    - ports:
        - port: 8080
      from: {{- toYaml . | nindent 8 }}
    {{- end }}
{{- end }}

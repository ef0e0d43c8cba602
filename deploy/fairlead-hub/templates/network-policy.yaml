{{- if .Values.networkPolicy.enabled }}
# Egress stays open: no portable selector names the API server, or the tenants' nodes that a trace tries.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: fairlead-hub
  namespace: {{ .Release.Namespace }}
  labels: {{- include "fairlead-hub.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "fairlead-hub.selector" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports:
        - port: 8443
        - port: 8081
    {{- with .Values.networkPolicy.metricsFrom }}
    - ports:
        - port: 8080
      from: {{- toYaml . | nindent 8 }}
    {{- end }}
    - ports:
        - port: 8444
      from:
        - podSelector: {}
        - namespaceSelector:
            matchLabels: {app.kubernetes.io/managed-by: fairlead-hub}
{{- end }}

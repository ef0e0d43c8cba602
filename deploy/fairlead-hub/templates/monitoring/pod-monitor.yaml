{{- if .Values.monitoring.podMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: fairlead-hub
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "fairlead-hub.monitoringLabels" . | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "fairlead-hub.selector" . | nindent 6 }}
  jobLabel: app.kubernetes.io/name
  podMetricsEndpoints:
    - port: metrics
      path: /metrics
      {{- with include "fairlead-hub.scrape" . | trim }}
      {{- . | nindent 6 }}
      {{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: fairlead-relay
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "fairlead-hub.monitoringLabels" . | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "fairlead-hub.relaySelector" . | nindent 6 }}
  jobLabel: app.kubernetes.io/name
  podMetricsEndpoints:
    - port: metrics
      path: /metrics
      {{- with include "fairlead-hub.scrape" . | trim }}
      {{- . | nindent 6 }}
      {{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: fairlead-envoy
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "fairlead-hub.monitoringLabels" . | nindent 4 }}
spec:
  # Tenants' namespaces come and go, and a PodMonitor can select namespaces only by name.
  namespaceSelector: {any: true}
  selector:
    matchLabels:
      app.kubernetes.io/name: fairlead-envoy
      app.kubernetes.io/managed-by: fairlead-hub
  jobLabel: app.kubernetes.io/name
  podMetricsEndpoints:
    - port: metrics
      path: /stats/prometheus
      relabelings:
        - action: replace
          sourceLabels: [__meta_kubernetes_namespace, __meta_kubernetes_pod_label_fairlead_dev_proxy]
          separator: /
          targetLabel: proxy
      {{- with include "fairlead-hub.scrape" . | trim }}
      {{- . | nindent 6 }}
      {{- end }}
{{- end }}

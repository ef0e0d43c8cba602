{{- if .Values.monitoring.podMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ include "agent.name" $ }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "agent.monitoringLabels" . | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "agent.selector" . | nindent 6 }}
  jobLabel: app.kubernetes.io/name
  podMetricsEndpoints:
    - port: metrics
      path: /metrics
      {{- with include "agent.scrape" . | trim }}
      {{- . | nindent 6 }}
      {{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ include "agent.connectorName" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "agent.monitoringLabels" . | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "agent.connectorSelector" . | nindent 6 }}
  jobLabel: app.kubernetes.io/name
  podMetricsEndpoints:
    - port: metrics
      path: /metrics
      {{- with include "agent.scrape" . | trim }}
      {{- . | nindent 6 }}
      {{- end }}
{{- end }}

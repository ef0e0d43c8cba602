{{- if and .Values.podDisruptionBudget.enabled (gt (int .Values.replicas) 1) }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: fairlead-hub
  namespace: {{ .Release.Namespace }}
  labels: {{- include "fairlead-hub.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "fairlead-hub.selector" . | nindent 6 }}
{{- end }}

{{- if and .Values.podDisruptionBudget.enabled (gt (int (include "agent.connector" . | fromYaml).replicas) 1) }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "agent.connectorMetadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "agent.connectorSelector" . | nindent 6 }}
{{- end }}

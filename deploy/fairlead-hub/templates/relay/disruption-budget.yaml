{{- if and .Values.podDisruptionBudget.enabled (gt (int (include "fairlead-hub.relay" . | fromYaml).replicas) 1) }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "fairlead-hub.relayMetadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "fairlead-hub.relaySelector" . | nindent 6 }}
{{- end }}

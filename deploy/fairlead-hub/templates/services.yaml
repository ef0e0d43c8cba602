{{- $agents := .Values.agentService }}
{{- if eq $agents.loadBalancerClass "fairlead.dev/lb" }}
{{- fail "agentService.loadBalancerClass cannot be fairlead.dev/lb: agents could not reach the hub until they had reached it. Use another provider, or agentService.type=NodePort" }}
{{- end }}
{{- /* `helm upgrade --reuse-values` from 0.1.0 has no relayPort. */}}
{{- $relayPort := $agents.relayPort | default 8445 }}
{{- if eq (int $relayPort) (int $agents.port) }}
{{- fail (printf "agentService.port and agentService.relayPort are both %d: set agentService.relayPort to another port" (int $relayPort)) }}
{{- end }}
apiVersion: v1
kind: Service
metadata:
  name: fairlead-hub
  namespace: {{ .Release.Namespace }}
  labels: {{- include "fairlead-hub.labels" . | nindent 4 }}
  {{- with $agents.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ $agents.type }}
  ipFamilyPolicy: PreferDualStack
  {{- if eq $agents.type "LoadBalancer" }}
  {{- with $agents.loadBalancerClass }}
  loadBalancerClass: {{ quote . }}
  {{- end }}
  {{- with $agents.loadBalancerSourceRanges }}
  loadBalancerSourceRanges: {{- toYaml . | nindent 4 }}
  {{- end }}
  {{- else if $agents.loadBalancerSourceRanges }}
  {{- fail "agentService.loadBalancerSourceRanges would not be enforced: it needs agentService.type=LoadBalancer" }}
  {{- end }}
  # This selects the hub's pods and the relay's. Each has only one of the two named target ports.
  selector: {{- omit (include "fairlead-hub.labels" . | fromYaml) "app.kubernetes.io/name" "app.kubernetes.io/version" | toYaml | nindent 4 }}
  ports:
    - name: agents
      port: {{ $agents.port }}
      targetPort: agents
      {{- if and $agents.nodePort (ne $agents.type "ClusterIP") }}
      nodePort: {{ $agents.nodePort }}
      {{- end }}
    - name: tunnel
      port: {{ $relayPort }}
      targetPort: tunnel
      {{- if and $agents.relayNodePort (ne $agents.type "ClusterIP") }}
      nodePort: {{ $agents.relayNodePort }}
      {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  name: fairlead-hub-xds
  namespace: {{ .Release.Namespace }}
  labels: {{- include "fairlead-hub.labels" . | nindent 4 }}
spec:
  type: ClusterIP
  ipFamilyPolicy: PreferDualStack
  selector: {{- include "fairlead-hub.selector" . | nindent 4 }}
  ports:
    - {name: xds, port: 8444, targetPort: xds}

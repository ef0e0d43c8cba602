{{- $agents := .Values.agentService }}
{{- if eq $agents.loadBalancerClass "fairlead.dev/lb" }}
{{- fail "agentService.loadBalancerClass cannot be fairlead.dev/lb: agents could not reach the hub until they had reached it. Use another provider, or agentService.type=NodePort" }}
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
  selector: {{- include "fairlead-hub.selector" . | nindent 4 }}
  ports:
    - name: agents
      port: {{ $agents.port }}
      targetPort: agents
      {{- if and $agents.nodePort (ne $agents.type "ClusterIP") }}
      nodePort: {{ $agents.nodePort }}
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

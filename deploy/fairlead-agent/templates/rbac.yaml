{{- $name := include "agent.name" . -}}
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "agent.metadata" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels: {{- include "agent.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [nodes, namespaces]
    verbs: [list, watch]
  # Its UID identifies the cluster.
  - apiGroups: [""]
    resources: [namespaces]
    resourceNames: [kube-system]
    verbs: [get]
  # They say which kinds are installed, and in which versions.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [list, watch]
  # The writes are for companions, and for the slices of those without a selector.
  - apiGroups: [""]
    resources: [services]
    verbs: [list, watch, create, patch, delete]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list, watch, create, patch, delete]
  # OpenShift asks for this right when a slice lists pods. Elsewhere the rule does nothing.
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices/restricted]
    verbs: [create]
  - apiGroups: [""]
    resources: [services/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
  - apiGroups: [fairlead.dev]
    resources: [exportedservicesets, routers]
    verbs: [list, watch]
  - apiGroups: [fairlead.dev]
    resources: [exportedservicesets/status, routers/status]
    verbs: [patch]
  {{- if .Values.imports.createNamespaces }}
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [create]
  {{- end }}
  {{- if or .Values.ingress.enabled .Values.gatewayAPI.enabled }}
  # The watch is of names and versions. A Secret or ConfigMap is read only while something refers to it.
  - apiGroups: [""]
    resources: [secrets, configmaps]
    verbs: [get, list, watch]
  {{- end }}
  {{- if .Values.ingress.enabled }}
  - apiGroups: [networking.k8s.io]
    resources: [ingresses, ingressclasses]
    verbs: [list, watch]
  - apiGroups: [networking.k8s.io]
    resources: [ingresses/status]
    verbs: [patch]
  # The agent annotates a class that has a load balancer of its own.
  - apiGroups: [networking.k8s.io]
    resources: [ingressclasses]
    verbs: [patch]
  {{- end }}
  {{- if .Values.gatewayAPI.enabled }}
  {{- $routes := list "httproutes" "grpcroutes" "tlsroutes" "tcproutes" "udproutes" }}
  {{- $reported := concat (list "gatewayclasses" "gateways" "listenersets" "backendtlspolicies") $routes }}
  - apiGroups: [gateway.networking.k8s.io]
    resources: [{{ join ", " $reported }}, referencegrants]
    verbs: [list, watch]
  - apiGroups: [gateway.networking.k8s.io]
    resources: [{{ join "/status, " $reported }}/status]
    verbs: [patch]
  {{- if .Values.gatewayAPI.className }}
  - apiGroups: [gateway.networking.k8s.io]
    resources: [gatewayclasses]
    verbs: [create]
  {{- end }}
  - apiGroups: [fairlead.dev]
    resources: [routepolicies]
    verbs: [list, watch]
  - apiGroups: [fairlead.dev]
    resources: [routepolicies/status]
    verbs: [patch]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
  labels: {{- include "agent.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace | quote }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- include "agent.metadata" . | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [{{ include "agent.identitySecret" . | quote }}, {{ include "agent.connectorName" . }}]
    verbs: [get, patch]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [{{ include "agent.passwordSecret" . }}]
    verbs: [list, watch, patch]
  - apiGroups: [fairlead.dev]
    resources: [importlisteners, publishedservices]
    verbs: [list, watch, create, patch, delete]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [{{ include "agent.transportConfigMap" . }}]
    verbs: [get, list, watch, patch]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ $name }}]
    verbs: [get, patch]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [service-selector, service-selector-applied, service-selector-status]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [service-selector-applied, service-selector-status]
    verbs: [patch]
  # Kubernetes cannot limit `create` by name.
  - apiGroups: [""]
    resources: [secrets, configmaps]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{- include "agent.metadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace | quote }}}

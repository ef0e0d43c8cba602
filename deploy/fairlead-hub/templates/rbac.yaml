apiVersion: v1
kind: ServiceAccount
metadata:
  name: fairlead-hub
  namespace: {{ .Release.Namespace }}
  labels: {{- include "fairlead-hub.labels" . | nindent 4 }}
---
# Everywhere: it reads no Secret, and writes only Events and what it takes to give a tenant a namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: fairlead-hub
  labels: {{- include "fairlead-hub.labels" . | nindent 4 }}
rules:
  - apiGroups: [fairlead.dev]
    resources: [addresspools, exports, hubconfigs, ledgers, loadbalancers, nodesets, podsets, proxies, routes]
    verbs: [list, watch]
  - apiGroups: [fairlead.dev]
    resources: [tenants]
    verbs: [get, list, watch, patch]
  - apiGroups: [fairlead.dev]
    resources: [addresspools/status, hubconfigs/status, proxies/status, tenants/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [nodes, pods, services]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [list, watch, create, delete]
  - apiGroups: [""]
    resources: [events]
    verbs: [list, watch, create, patch]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list, watch]
  - apiGroups: [apps]
    resources: [daemonsets, deployments]
    verbs: [list, watch]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list, watch]
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [list, watch]
  # These two kinds need not exist.
  - apiGroups: [externaldns.k8s.io]
    resources: [dnsendpoints]
    verbs: [list, watch]
  - apiGroups: [cert-manager.io]
    resources: [certificates]
    verbs: [list, watch]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [rolebindings]
    verbs: [list, watch, create, patch]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles]
    resourceNames: [fairlead-hub-tenant]
    verbs: [bind]
---
# Bound below in the hub's namespace, and by the hub in each namespace that it creates.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: fairlead-hub-tenant
  labels: {{- include "fairlead-hub.labels" . | nindent 4 }}
rules:
  - apiGroups: [fairlead.dev]
    resources: [exports, ledgers, loadbalancers, nodesets, podsets, proxies, routes]
    verbs: [create, patch, delete]
  - apiGroups: [fairlead.dev]
    resources: [exports/status, loadbalancers/status, nodesets/status, routes/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [""]
    resources: [services]
    verbs: [create, patch, delete]
  - apiGroups: [""]
    resources: [services/status]
    verbs: [patch]
  # A Service that loses its selector leaves its Endpoints behind.
  - apiGroups: [""]
    resources: [endpoints]
    verbs: [delete]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [create, update, delete]
  # OpenShift asks for this right when a slice lists pods. Elsewhere the rule does nothing.
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices/restricted]
    verbs: [create]
  - apiGroups: [apps]
    resources: [daemonsets, deployments]
    verbs: [create, patch, delete]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [create, patch, delete]
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [create, patch, delete]
  - apiGroups: [externaldns.k8s.io]
    resources: [dnsendpoints]
    verbs: [create, patch, delete]
  - apiGroups: [cert-manager.io]
    resources: [certificates]
    verbs: [create, patch, delete]
---
# In the hub's namespace only: the election, the replicas' heartbeats, and the readiness of shared Envoys.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: fairlead-hub
  namespace: {{ .Release.Namespace }}
  labels: {{- include "fairlead-hub.labels" . | nindent 4 }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [""]
    resources: [pods/status]
    verbs: [patch]
{{- range list
  (dict "kind" "ClusterRoleBinding" "roleKind" "ClusterRole" "name" "fairlead-hub")
  (dict "kind" "RoleBinding" "roleKind" "ClusterRole" "name" "fairlead-hub-tenant")
  (dict "kind" "RoleBinding" "roleKind" "Role" "name" "fairlead-hub")
}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ .kind }}
metadata:
  name: {{ .name }}
  {{- if eq .kind "RoleBinding" }}
  namespace: {{ $.Release.Namespace }}
  {{- end }}
  labels: {{- include "fairlead-hub.labels" $ | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ .roleKind }}
  name: {{ .name }}
subjects:
  - kind: ServiceAccount
    name: fairlead-hub
    namespace: {{ $.Release.Namespace }}
{{- end }}

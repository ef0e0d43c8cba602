apiVersion: v1
kind: ServiceAccount
metadata: {{- include "agent.connectorMetadata" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "agent.connectorName" . }}
  labels: {{- include "agent.connectorLabels" . | nindent 4 }}
rules:
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ include "agent.connectorName" . }}
  labels: {{- include "agent.connectorLabels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ include "agent.connectorName" . }}}
subjects:
  - {kind: ServiceAccount, name: {{ include "agent.connectorName" . }}, namespace: {{ .Release.Namespace | quote }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- include "agent.connectorMetadata" . | nindent 2 }}
rules:
  - apiGroups: [fairlead.dev]
    resources: [importlisteners, publishedservices]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [{{ include "agent.connectorName" . }}, {{ include "agent.passwordSecret" . }}]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{- include "agent.connectorMetadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ include "agent.connectorName" . }}}
subjects:
  - {kind: ServiceAccount, name: {{ include "agent.connectorName" . }}, namespace: {{ .Release.Namespace | quote }}}

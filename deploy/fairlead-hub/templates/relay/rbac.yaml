apiVersion: v1
kind: ServiceAccount
metadata: {{- include "fairlead-hub.relayMetadata" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: fairlead-relay
  labels: {{- include "fairlead-hub.relayLabels" . | nindent 4 }}
rules:
  # Their status says which certificates may open which tenant's streams.
  - apiGroups: [fairlead.dev]
    resources: [tenants]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: fairlead-relay
  labels: {{- include "fairlead-hub.relayLabels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: fairlead-relay}
subjects:
  - {kind: ServiceAccount, name: fairlead-relay, namespace: {{ .Release.Namespace | quote }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- include "fairlead-hub.relayMetadata" . | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [fairlead-relay]
    verbs: [list, watch]
  # They list the other relays.
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{- include "fairlead-hub.relayMetadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: fairlead-relay}
subjects:
  - {kind: ServiceAccount, name: fairlead-relay, namespace: {{ .Release.Namespace | quote }}}

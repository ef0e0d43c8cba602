{{- if (.Values.forwarder).enabled }}
{{- $forwarder := include "fairlead-hub.forwarder" . | fromYaml }}
{{- $selector := dict "app.kubernetes.io/name" "fairlead-forwarder" }}
{{- $labels := merge (dict) $selector (include "fairlead-hub.labels" . | fromYaml) }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: fairlead-forwarder
  namespace: {{ $forwarder.namespace | quote }}
  labels: {{- toYaml $labels | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: fairlead-forwarder
  labels: {{- toYaml $labels | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [services, pods]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: fairlead-forwarder
  labels: {{- toYaml $labels | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: fairlead-forwarder}
subjects:
  - {kind: ServiceAccount, name: fairlead-forwarder, namespace: {{ $forwarder.namespace | quote }}}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: fairlead-forwarder
  namespace: {{ $forwarder.namespace | quote }}
  labels: {{- toYaml $labels | nindent 4 }}
spec:
  # A pod's rules go with it, so its successor must be ready first.
  updateStrategy:
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: 0, maxSurge: 25%}
  selector:
    matchLabels: {{- toYaml $selector | nindent 6 }}
  template:
    metadata:
      # The hub watches only the pods with its own value of this label.
      labels: {{- merge (dict "app.kubernetes.io/managed-by" "fairlead-hub") $labels .Values.podLabels | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: fairlead-forwarder
      enableServiceLinks: false
      hostNetwork: true
      # Kubernetes gives a capability only to root.
      securityContext:
        runAsUser: 0
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: forwarder
          image: {{ include "fairlead-hub.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [/usr/local/bin/fairlead-forwarder, run]
          args:
            - {{ printf "--log-level=%s" .Values.log.level | quote }}
            - --log-format={{ .Values.log.format }}
          env:
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
          # It is ready once it has listed all front Services, and restarting it does not bring an API server back.
          startupProbe:
            exec: {command: [/usr/local/bin/fairlead-forwarder, ready]}
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 86400
          terminationMessagePolicy: FallbackToLogsOnError
          {{- with $forwarder.resources }}
          resources: {{- toYaml . | nindent 12 }}
          {{- end }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL], add: [NET_ADMIN]}
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- range $field := list "nodeSelector" "tolerations" "priorityClassName" }}
      {{- with get $forwarder $field }}
      {{ $field }}: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
{{- end }}

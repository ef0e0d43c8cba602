{{- $agent := include "agent.name" . }}
{{- $purge := .Values.uninstall.purge }}
{{- if and $purge (not .Values.uninstall.hook) }}
{{- fail "uninstall.purge needs uninstall.hook." }}
{{- end }}
{{- if .Values.uninstall.hook }}
{{- $name := printf "%s-uninstall" ($agent | trunc 53 | trimSuffix "-") }}
{{- /* Another name than the controller's, so that nothing which selects its pods takes this one. */}}
{{- $labels := merge (dict "app.kubernetes.io/name" "fairlead-agent-uninstall") (include "agent.labels" . | fromYaml) }}
{{- $hook := dict "helm.sh/hook" "post-delete" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded,hook-failed" }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- toYaml $labels | nindent 4 }}
  annotations: {{- toYaml $hook | nindent 4 }}
{{- if $purge }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels: {{- toYaml $labels | nindent 4 }}
  annotations: {{- toYaml $hook | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [services]
    verbs: [list, delete]
  - apiGroups: [""]
    resources: [services/status]
    verbs: [patch]
  - apiGroups: [networking.k8s.io]
    resources: [ingresses]
    verbs: [list]
  - apiGroups: [networking.k8s.io]
    resources: [ingresses/status]
    verbs: [patch]
  - apiGroups: [fairlead.dev]
    resources: [exportedservicesets, routepolicies, routers]
    verbs: [list]
  - apiGroups: [fairlead.dev]
    resources: [exportedservicesets/status, routepolicies/status, routers/status]
    verbs: [patch]
  {{- $kinds := list "gatewayclasses" "gateways" "listenersets" "backendtlspolicies" "httproutes" "grpcroutes" "tlsroutes" "tcproutes" "udproutes" }}
  - apiGroups: [gateway.networking.k8s.io]
    resources: [{{ join ", " $kinds }}]
    verbs: [list]
  - apiGroups: [gateway.networking.k8s.io]
    resources: [{{ join "/status, " $kinds }}/status]
    verbs: [patch]
  - apiGroups: [gateway.networking.k8s.io]
    resources: [gatewayclasses]
    verbs: [delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
  labels: {{- toYaml $labels | nindent 4 }}
  annotations: {{- toYaml $hook | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace | quote }}}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- toYaml $labels | nindent 4 }}
  annotations: {{- toYaml $hook | nindent 4 }}
rules:
  - apiGroups: [apps]
    resources: [deployments]
    resourceNames: [{{ $agent }}]
    verbs: [get]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ $agent }}]
    verbs: [delete]
  {{- if $purge }}
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [{{ include "agent.identitySecret" . | quote }}, {{ include "agent.connectorName" . }}, {{ include "agent.passwordSecret" . }}]
    verbs: [delete]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [service-selector-applied, service-selector-status, {{ include "agent.transportConfigMap" . }}]
    verbs: [delete]
  - apiGroups: [fairlead.dev]
    resources: [importlisteners, publishedservices]
    verbs: [list, delete]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- toYaml $labels | nindent 4 }}
  annotations: {{- toYaml $hook | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace | quote }}}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- toYaml $labels | nindent 4 }}
  annotations: {{- toYaml $hook | nindent 4 }}
    helm.sh/hook-weight: "1"
    helm.sh/hook-output-log-policy: hook-succeeded,hook-failed
spec:
  backoffLimit: 2
  # So that an image which cannot be pulled fails the hook within Helm's five minutes.
  activeDeadlineSeconds: {{ ternary 270 120 $purge }}
  ttlSecondsAfterFinished: 300
  template:
    metadata:
      labels: {{- merge (dict) $labels .Values.podLabels | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      restartPolicy: Never
      serviceAccountName: {{ $name }}
      enableServiceLinks: false
      securityContext: {{- toYaml .Values.podSecurityContext | nindent 8 }}
      {{- range $field := list "imagePullSecrets" "nodeSelector" "tolerations" "priorityClassName" }}
      {{- with get $.Values $field }}
      {{ $field }}: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
      {{- with .Values.affinity.nodeAffinity }}
      affinity:
        nodeAffinity: {{- toYaml . | nindent 10 }}
      {{- end }}
      containers:
        - name: uninstall
          image: {{ include "agent.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [/usr/local/bin/fairlead-agent, uninstall]
          args:
            - --namespace={{ .Release.Namespace }}
            - --name={{ $agent }}
            - --identity-secret={{ include "agent.identitySecret" . }}
            - --connector-secret={{ include "agent.connectorName" . }}
            - --transport-config-map={{ include "agent.transportConfigMap" . }}
            - --password-secret={{ include "agent.passwordSecret" . }}
            {{- if $purge }}
            - --purge
            {{- end }}
            - --log-format={{ .Values.log.format }}
          {{- with .Values.resources }}
          resources: {{- toYaml . | nindent 12 }}
          {{- end }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          terminationMessagePolicy: FallbackToLogsOnError
{{- end }}

apiVersion: apps/v1
kind: Deployment
metadata:
  name: fairlead-hub
  namespace: {{ .Release.Namespace }}
  labels: {{- include "fairlead-hub.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {{- include "fairlead-hub.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "fairlead-hub.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: fairlead-hub
      enableServiceLinks: false
      securityContext: {{- toYaml .Values.podSecurityContext | nindent 8 }}
      containers:
        - name: hub
          image: {{ include "fairlead-hub.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [/usr/local/bin/fairlead-hub]
          args:
            - "--envoy-image={{ .Values.envoy.image }}"
            - "--authority-secret={{ .Values.authoritySecret }}"
            - "--xds-host=fairlead-hub-xds.{{ .Release.Namespace }}.svc"
            - "--relay-host=fairlead-relay.{{ .Release.Namespace }}.svc"
            - --service-account=fairlead-hub
            - --tenant-role=fairlead-hub-tenant
            {{- if .Values.networkPolicy.enabled }}
            - --network-policies
            {{- end }}
            {{- if (.Values.forwarder).enabled }}
            - "--forwarder-namespace={{ (include "fairlead-hub.forwarder" . | fromYaml).namespace }}"
            {{- end }}
            {{- with .Values.sweepInterval }}
            - "--sweep-interval={{ . }}"
            {{- end }}
            - "--log-level={{ .Values.log.level }}"
            - "--log-format={{ .Values.log.format }}"
          env:
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - name: POD_NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
            - name: POD_IPS
              valueFrom: {fieldRef: {fieldPath: status.podIPs}}
          ports:
            - {name: agents, containerPort: 8443}
            - {name: xds, containerPort: 8444}
            - {name: probes, containerPort: 8081}
            - {name: metrics, containerPort: 8080}
          # The hub may wait a minute for its API server before it answers.
          startupProbe:
            httpGet: {path: /healthz, port: probes}
            periodSeconds: 1
            timeoutSeconds: 3
            failureThreshold: 120
          readinessProbe:
            httpGet: {path: /readyz, port: probes}
            periodSeconds: 2
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /healthz, port: probes}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          terminationMessagePolicy: FallbackToLogsOnError
          {{- with .Values.resources }}
          resources: {{- toYaml . | nindent 12 }}
          {{- end }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
      topologySpreadConstraints:
        {{- with .Values.topologySpreadConstraints }}
        {{- toYaml . | nindent 8 }}
        {{- else }}
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          # Without this, the pods that a rollout is about to remove would decide where the new ones go.
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels: {{- include "fairlead-hub.selector" . | nindent 14 }}
        {{- end }}
      {{- range $field := list "imagePullSecrets" "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
      {{- with get $.Values $field }}
      {{ $field }}: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}

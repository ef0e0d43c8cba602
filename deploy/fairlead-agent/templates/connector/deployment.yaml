{{- $connector := include "agent.connector" . | fromYaml -}}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "agent.connectorMetadata" . | nindent 2 }}
spec:
  replicas: {{ $connector.replicas }}
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {{- include "agent.connectorSelector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "agent.connectorLabels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "agent.connectorName" . }}
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ add $connector.drainSeconds 10 }}
      securityContext: {{- toYaml .Values.podSecurityContext | nindent 8 }}
      containers:
        - name: connector
          image: {{ include "agent.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [/usr/local/bin/fairlead-tunnel, connector]
          args:
            - --secret={{ include "agent.connectorName" . }}
            - --password-secret={{ include "agent.passwordSecret" . }}
            {{- with $connector.externalNames }}
            - {{ join "," . | printf "--external-names=%s" | quote }}
            {{- end }}
            - --drain={{ int $connector.drainSeconds }}s
            - --workers={{ $connector.workers }}
            - {{ printf "--log-level=%s" .Values.log.level | quote }}
            - --log-format={{ .Values.log.format }}
          env:
            - name: POD_NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            {{- with include "agent.proxyEnvironment" . | trim }}
            {{- . | nindent 12 }}
            {{- end }}
          ports:
            - {name: probes, containerPort: 8081}
            - {name: metrics, containerPort: 8080}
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
            timeoutSeconds: 5
            failureThreshold: 6
          terminationMessagePolicy: FallbackToLogsOnError
          {{- with $connector.resources }}
          resources: {{- toYaml . | nindent 12 }}
          {{- end }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
      topologySpreadConstraints:
        {{- with $connector.topologySpreadConstraints }}
        {{- toYaml . | nindent 8 }}
        {{- else }}
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          # Without this, the pods that a rollout is about to remove would decide where the new ones go.
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels: {{- include "agent.connectorSelector" . | nindent 14 }}
        {{- end }}
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- range $field := list "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
      {{- with get $connector $field }}
      {{ $field }}: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}

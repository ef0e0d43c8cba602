{{- $name := include "agent.name" . -}}
{{- $connector := include "agent.connector" . | fromYaml -}}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "agent.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {{- include "agent.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "agent.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      {{- /* The kubelet takes a minute or more to show a running pod a new token. */}}
      annotations: {{- merge (dict "checksum/token" (sha256sum .Values.hub.token)) .Values.podAnnotations | toYaml | nindent 8 }}
    spec:
      serviceAccountName: {{ $name }}
      enableServiceLinks: false
      securityContext: {{- toYaml .Values.podSecurityContext | nindent 8 }}
      {{- range $field := list "imagePullSecrets" "nodeSelector" "tolerations" "affinity" "priorityClassName" "topologySpreadConstraints" }}
      {{- with get $.Values $field }}
      {{ $field }}: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
      {{- if not .Values.topologySpreadConstraints }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "agent.selector" . | nindent 14 }}
      {{- end }}
      containers:
        - name: agent
          image: {{ include "agent.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [/usr/local/bin/fairlead-agent]
          args:
            - {{ required "Set hub.address to where the hub takes agents, such as hub.example.com:8443." .Values.hub.address | printf "--hub=%s" | quote }}
            - --token-file=/var/run/fairlead/token
            - --identity-secret={{ include "agent.identitySecret" . }}
            - --lease={{ $name }}
            - --connector-secret={{ include "agent.connectorName" . }}
            - --connector-service={{ include "agent.connectorName" . }}
            - --transport-config-map={{ include "agent.transportConfigMap" . }}
            - --password-secret={{ include "agent.passwordSecret" . }}
            {{- with .Values.hub.relayAddress }}
            - {{ printf "--relay-address=%s" . | quote }}
            {{- end }}
            {{- with $connector.externalNames }}
            - {{ join "," . | printf "--external-names=%s" | quote }}
            {{- end }}
            - --cluster-domain={{ .Values.clusterDomain | default "cluster.local" }}
            - --classless={{ .Values.classless }}
            - --ingress={{ .Values.ingress.enabled }}
            {{- with .Values.ingress.otherClasses }}
            - {{ join "," . | printf "--ingress-other-classes=%s" | quote }}
            - --ingress-other-classes-status={{ $.Values.ingress.otherClassesStatus | default false }}
            {{- end }}
            - --gateway-api={{ .Values.gatewayAPI.enabled }}
            - --gateway-class={{ .Values.gatewayAPI.className }}
            - --companion-drain={{ .Values.companionDrain }}
            - --node-address-types={{ join "," .Values.nodes.addressTypes }}
            - --include-excluded-nodes={{ .Values.nodes.includeExcluded }}
            - --node-health-port={{ .Values.nodes.healthPort }}
            - --create-namespaces={{ .Values.imports.createNamespaces }}
            - {{ printf "--log-level=%s" .Values.log.level | quote }}
            - --log-format={{ .Values.log.format }}
          env:
            - name: POD_NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - name: POD_UID
              valueFrom: {fieldRef: {fieldPath: metadata.uid}}
            {{- with include "agent.proxyEnvironment" . | trim }}
            {{- . | nindent 12 }}
            {{- end }}
          ports:
            - {name: probes, containerPort: 8081}
            - {name: metrics, containerPort: 8080}
          readinessProbe:
            httpGet: {path: /readyz, port: probes}
            periodSeconds: 2
            timeoutSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: probes}
            timeoutSeconds: 5
            failureThreshold: 6
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: token, mountPath: /var/run/fairlead, readOnly: true}
      volumes:
        - name: token
          secret:
            secretName: {{ .Values.hub.tokenSecret.name | default (printf "%s-token" $name) | quote }}
            # An agent that has joined needs no token.
            optional: true
            items:
              - key: {{ ternary "token" .Values.hub.tokenSecret.key (empty .Values.hub.tokenSecret.name) | quote }}
                path: token

{{/* The environment by which the agent and the connector dial the hub through a proxy. */}}
{{- define "agent.proxyEnvironment" -}}
{{- range $name, $value := dict "HTTPS_PROXY" .Values.httpsProxy "NO_PROXY" .Values.noProxy }}
{{- with $value }}
- {name: {{ $name }}, value: {{ quote . }}}
{{- end }}
{{- end }}
{{- end -}}

{{/*
The values under `forwarder`, as YAML.
The defaults repeat those of values.yaml, which `helm upgrade --reuse-values` from 0.1.0 does not read.
*/}}
{{- define "fairlead-hub.forwarder" -}}
{{- $own := dict "namespace" "kube-system" "priorityClassName" "system-node-critical" }}
{{- $_ := set $own "tolerations" (list (dict "operator" "Exists")) }}
{{- $_ := set $own "resources" (dict "requests" (dict "cpu" "10m" "memory" "32Mi")) }}
{{- range $field, $value := .Values.forwarder }}
{{- $_ := set $own $field $value }}
{{- end }}
{{- toYaml $own }}
{{- end }}

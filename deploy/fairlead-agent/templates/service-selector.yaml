{{- /* With no sets in the values the chart leaves this ConfigMap out, so that no upgrade can touch the admin's own. */}}
{{- $sets := .Values.imports.selectors }}
{{- if not (kindIs "invalid" $sets) }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: service-selector
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "agent.labels" . | nindent 4 }}
  annotations:
    # Taking the sets out of the values hands it to the admin, and must not end the imports.
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
data:
  selectorConfiguration: {{ kindIs "string" $sets | ternary $sets (toYaml $sets) | quote }}
{{- end }}

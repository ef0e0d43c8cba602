{{- if .Values.admissionPolicy.enabled }}
# RBAC cannot say "only in the namespaces that the hub created". The hub may not label one that exists, so this can.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: fairlead-hub
  labels: {{- include "fairlead-hub.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [rbac.authorization.k8s.io]
        apiVersions: ["*"]
        resources: [rolebindings]
        operations: [CREATE, UPDATE]
      - apiGroups: [""]
        apiVersions: ["*"]
        resources: [namespaces]
        operations: [DELETE]
  matchConditions:
    - name: by-the-hub
      expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:fairlead-hub'
  validations:
    - expression: >-
        request.resource.resource != 'rolebindings' ||
        (has(namespaceObject.metadata.labels) &&
        'app.kubernetes.io/managed-by' in namespaceObject.metadata.labels &&
        namespaceObject.metadata.labels['app.kubernetes.io/managed-by'] == 'fairlead-hub')
      message: the hub may bind roles only in namespaces that it created
      reason: Forbidden
    - expression: >-
        request.resource.resource != 'namespaces' ||
        (has(oldObject.metadata.labels) &&
        'app.kubernetes.io/managed-by' in oldObject.metadata.labels &&
        oldObject.metadata.labels['app.kubernetes.io/managed-by'] == 'fairlead-hub')
      message: the hub may delete only namespaces that it created
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: fairlead-hub
  labels: {{- include "fairlead-hub.labels" . | nindent 4 }}
spec:
  policyName: fairlead-hub
  validationActions: [Deny]
{{- end }}

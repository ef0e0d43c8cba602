# What west lets east import.
apiVersion: fairlead.dev/v1alpha1
kind: ExportedServiceSet
metadata:
  name: east
  namespace: fairlead-system
spec:
  exportRules:
    - nameSelector: {namespace: demo, name: hello}

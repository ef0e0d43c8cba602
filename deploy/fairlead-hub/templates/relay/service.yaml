# Envoy pods and the hub dial this Service. Connectors and outside Envoys use the port `tunnel` of fairlead-hub.
apiVersion: v1
kind: Service
metadata: {{- include "fairlead-hub.relayMetadata" . | nindent 2 }}
spec:
  type: ClusterIP
  ipFamilyPolicy: PreferDualStack
  selector: {{- include "fairlead-hub.relaySelector" . | nindent 4 }}
  ports:
    - {name: tunnel, port: 8445, targetPort: tunnel}

# The agent finds the connectors by this Service's EndpointSlices, and asks each whether it has a tunnel. It copies the
# ready ones to the slices of mirrors, in each mirror's IP families.
apiVersion: v1
kind: Service
metadata: {{- include "agent.connectorMetadata" . | nindent 2 }}
spec:
  clusterIP: None
  ipFamilyPolicy: PreferDualStack
  # A connector without a tunnel is unready, and the agent must still be able to ask it for the cause.
  publishNotReadyAddresses: true
  selector: {{- include "agent.connectorSelector" . | nindent 4 }}
  ports:
    - {name: probes, port: 8081, targetPort: probes}

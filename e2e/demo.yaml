# What the demo applies to each tenant. Nothing in it is particular to Fairlead.
apiVersion: v1
kind: Namespace
metadata:
  name: demo
---
apiVersion: v1
kind: Service
metadata:
  name: hello
  namespace: demo
spec:
  type: LoadBalancer
  selector: {app: hello}
  ports:
    - {name: http, protocol: TCP, port: 80, targetPort: 8080}
    - {name: tcp, protocol: TCP, port: 7000, targetPort: 9001}
    - {name: udp, protocol: UDP, port: 7000, targetPort: 9001}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: hello
  namespace: demo
spec:
  replicas: 2
  selector:
    matchLabels: {app: hello}
  template:
    metadata:
      labels: {app: hello}
    spec:
      containers:
        - name: echo
          image: fairlead.test/echo:dev
          env:
            - name: NAME
              value: CLUSTER
            - name: NODE
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
          readinessProbe:
            httpGet: {path: /-/ready, port: 8080}
          securityContext:
            readOnlyRootFilesystem: true
            runAsNonRoot: true

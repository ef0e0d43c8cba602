apiVersion: v2
name: fairlead-hub
description: Fairlead's hub, which gives a fleet of Kubernetes clusters load balancers from a management cluster
type: application
version: 0.2.0
appVersion: "0.2.0"
kubeVersion: ">=1.32.0-0"
keywords: [load-balancer, envoy, multi-cluster]

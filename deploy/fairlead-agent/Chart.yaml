apiVersion: v2
name: fairlead-agent
description: Gives a tenant cluster's LoadBalancer Services, Ingresses and Gateways addresses on a Fairlead hub
type: application
version: 0.2.0
appVersion: "0.2.0"
kubeVersion: ">=1.32.0-0"
keywords: [load-balancer, envoy, multi-cluster]

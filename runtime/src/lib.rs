//! What both controllers need from Kubernetes.

//! The two manifests that nearly every test needs.

use serde_json::{Value, json};

/// The ports of the echo image.
pub mod port {
    /// HTTP/1.1 and h2c: describes a request in JSON, and echoes an upgraded connection or a gRPC call.
    pub const HTTP: u16 = 8080;
    /// TCP and UDP: sends back what it gets.
    pub const ECHO: u16 = 9000;
    /// TCP and UDP: answers with an [`Identity`](crate::Identity).
    pub const IDENTITY: u16 = 9001;
    /// TCP: reports the PROXY protocol header.
    pub const PROXY_HEADER: u16 = 9002;
    /// TCP: sends an [`Identity`](crate::Identity) first, and the number of bytes that it got after the client's FIN.
    pub const GREETING: u16 = 9003;
}

/// A Deployment of the echo image, whose pods have the label `app=<name>`.
#[derive(Clone, Debug)]
pub struct Echo(Value);

impl Echo {
    /// One pod, which answers with this name.
    pub fn new(name: &str) -> Self {
        let labels = json!({ "app": name });
        let field = |path| json!({ "fieldRef": { "fieldPath": path } });
        let container = json!({
            "name": "echo",
            "image": "fairlead.test/echo:dev",
            "env": [
                { "name": "NAME", "value": name },
                { "name": "POD", "valueFrom": field("metadata.name") },
                { "name": "NODE", "valueFrom": field("spec.nodeName") },
            ],
            // The long timeout keeps a busy machine from making pods unready.
            "readinessProbe": {
                "httpGet": { "path": "/-/ready", "port": port::HTTP },
                "periodSeconds": 1,
                "timeoutSeconds": 10,
                "failureThreshold": 1,
            },
            "securityContext": {
                "allowPrivilegeEscalation": false,
                "capabilities": { "drop": ["ALL"] },
                "readOnlyRootFilesystem": true,
                "runAsNonRoot": true,
                "seccompProfile": { "type": "RuntimeDefault" },
            },
        });
        let spread = json!({
            "topologyKey": "kubernetes.io/hostname",
            "maxSkew": 1,
            "whenUnsatisfiable": "ScheduleAnyway",
            "labelSelector": { "matchLabels": labels },
        });
        Self(json!({
            "apiVersion": "apps/v1",
            "kind": "Deployment",
            "metadata": { "name": name },
            "spec": {
                "replicas": 1,
                "selector": { "matchLabels": labels },
                "template": {
                    "metadata": { "labels": labels },
                    "spec": {
                        "automountServiceAccountToken": false,
                        "containers": [container],
                        "topologySpreadConstraints": [spread],
                    },
                },
            },
        }))
    }

    /// Answers with another name, such as that of its cluster.
    pub fn answering(mut self, name: &str) -> Self {
        self.0["spec"]["template"]["spec"]["containers"][0]["env"][0]["value"] = json!(name);
        self
    }

    /// Runs this many pods, spread over the nodes.
    pub fn replicas(mut self, replicas: u32) -> Self {
        self.0["spec"]["replicas"] = json!(replicas);
        self
    }

    /// Runs every pod on one node.
    pub fn on_node(mut self, node: &str) -> Self {
        self.0["spec"]["template"]["spec"]["nodeSelector"] = json!({ "kubernetes.io/hostname": node });
        self
    }
}

impl From<Echo> for Value {
    fn from(echo: Echo) -> Self {
        echo.0
    }
}

/// A Service in front of an [`Echo`].
#[derive(Clone, Debug)]
pub struct Service(Value);

impl Service {
    /// A classless IPv4 Service of type `LoadBalancer` with no ports yet, for the [`Echo`] of the same name.
    pub fn load_balancer(name: &str) -> Self {
        Self(json!({
            "apiVersion": "v1",
            "kind": "Service",
            "metadata": { "name": name },
            "spec": { "type": "LoadBalancer", "selector": { "app": name }, "ports": [] },
        }))
    }

    /// The same of type `ClusterIP`, as a route's backend usually is.
    pub fn cluster_ip(name: &str) -> Self {
        Self::load_balancer(name).spec("type", "ClusterIP")
    }

    /// Selects another [`Echo`].
    pub fn selecting(self, echo: &str) -> Self {
        self.spec("selector", json!({ "app": echo }))
    }

    /// Adds a TCP port that leads to one of the echo image's [`port`]s.
    pub fn tcp(self, port: u16, target: u16) -> Self {
        self.port("TCP", port, target)
    }

    /// Adds a UDP port that leads to one of the echo image's [`port`]s.
    pub fn udp(self, port: u16, target: u16) -> Self {
        self.port("UDP", port, target)
    }

    /// Adds a port of any protocol.
    pub fn port(mut self, protocol: &str, port: u16, target: u16) -> Self {
        let name = format!("{}-{port}", protocol.to_lowercase());
        self.ports().push(json!({ "name": name, "protocol": protocol, "port": port, "targetPort": target }));
        self
    }

    /// Fixes the NodePort of the port added last. Kubernetes picks those below 30086 only when it has no other.
    pub fn node_port(mut self, node_port: u16) -> Self {
        self.ports().last_mut().expect("a port was added")["nodePort"] = json!(node_port);
        self
    }

    /// Sets the `appProtocol` of the port added last.
    pub fn app_protocol(mut self, protocol: &str) -> Self {
        self.ports().last_mut().expect("a port was added")["appProtocol"] = json!(protocol);
        self
    }

    /// Asks for both IP families.
    pub fn dual_stack(self) -> Self {
        self.spec("ipFamilyPolicy", "RequireDualStack")
    }

    /// Sets a field of `spec`.
    pub fn spec(mut self, field: &str, value: impl Into<Value>) -> Self {
        self.0["spec"][field] = value.into();
        self
    }

    /// Sets an annotation.
    pub fn annotation(mut self, key: &str, value: &str) -> Self {
        self.0["metadata"]["annotations"][key] = json!(value);
        self
    }

    fn ports(&mut self) -> &mut Vec<Value> {
        self.0["spec"]["ports"].as_array_mut().expect("ports are a list")
    }
}

impl From<Service> for Value {
    fn from(service: Service) -> Self {
        service.0
    }
}

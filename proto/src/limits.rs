//! The most that the hub takes from an agent, whatever the Tenant's own limits say. All are far above real use.

/// Bytes in one gRPC message. It holds the largest NodeSet, which in turn fits one object of the API server.
pub const MESSAGE_BYTES: usize = 1024 * 1024;
/// Bytes in one encoded load balancer.
pub const LOAD_BALANCER_BYTES: usize = 256 * 1024;
/// Load balancers of one tenant.
pub const LOAD_BALANCERS: usize = 20_000;
/// The sum of the [footprints](crate::LoadBalancer::footprint) of one tenant's load balancers.
pub const TENANT_BYTES: usize = 64 * 1024 * 1024;
/// Entries in one `Inventory` or `Want`.
pub const CHUNK_ENTRIES: usize = 1_000;
/// Nodes of one tenant, as Kubernetes itself supports.
pub const NODES: usize = 5_000;
/// Listeners of one load balancer, and of all that share an address.
pub const LISTENERS: usize = 1_000;
/// Backends of one listener.
pub const BACKENDS: usize = 16;
/// The weight of a backend.
pub const BACKEND_WEIGHT: u32 = 1_000_000;
/// The weight of a node in a placement.
pub const NODE_WEIGHT: u32 = 10_000;
/// Source ranges of one load balancer.
pub const SOURCE_RANGES: usize = 1_000;
/// Bytes in the keys and values of one load balancer's annotations.
pub const ANNOTATION_BYTES: usize = 32 * 1024;
/// Bytes in a health check's path.
pub const PATH_BYTES: usize = 1_024;
/// Seconds of client affinity, as for a Service.
pub const AFFINITY_SECONDS: u32 = 86_400;
/// Seconds of an idle timeout: 30 days.
pub const IDLE_TIMEOUT_SECONDS: u32 = 30 * 86_400;
/// Seconds between health checks.
pub const HEALTH_CHECK_INTERVAL_SECONDS: u32 = 3_600;

//! The most that the hub takes from an agent, whatever the Tenant's own limits say. All are far above real use.

/// Bytes in one gRPC message. It holds the largest NodeSet, which in turn fits one object of the API server.
pub const MESSAGE_BYTES: usize = 1024 * 1024;
/// Bytes in one encoded load balancer.
pub const LOAD_BALANCER_BYTES: usize = 512 * 1024;
/// Load balancers of one tenant.
pub const LOAD_BALANCERS: usize = 20_000;
/// The sum of the [footprints](crate::put::Object::footprint) of one tenant's objects of one kind.
pub const TENANT_BYTES: usize = 64 * 1024 * 1024;
/// Entries in one `Inventory`, `Want` or `Offers`.
pub const CHUNK_ENTRIES: usize = 1_000;
/// Nodes of one tenant, as Kubernetes itself supports.
pub const NODES: usize = 5_000;
/// Listeners of one load balancer, and of all that share an address. Also the ports of one export.
pub const LISTENERS: usize = 1_000;
/// Backends of one listener or destination.
pub const BACKENDS: usize = 16;
/// The weight of a backend, or of a weighted destination.
pub const BACKEND_WEIGHT: u32 = 1_000_000;
/// The weight of a node in a placement.
pub const NODE_WEIGHT: u32 = 10_000;
/// Source ranges of one load balancer or rule.
pub const SOURCE_RANGES: usize = 1_000;
/// Bytes in the keys and values of one load balancer's annotations.
pub const ANNOTATION_BYTES: usize = 32 * 1024;
/// Bytes in a path.
pub const PATH_BYTES: usize = 1_024;
/// Seconds of client affinity, as for a Service.
pub const AFFINITY_SECONDS: u32 = 86_400;
/// Seconds of an idle timeout: 30 days.
pub const IDLE_TIMEOUT_SECONDS: u32 = 30 * 86_400;
/// Seconds between health checks.
pub const HEALTH_CHECK_INTERVAL_SECONDS: u32 = 3_600;
/// Bytes in the JSON of one spec. The API server takes 1.5 MiB, with metadata and status.
pub const STORED_BYTES: usize = 1024 * 1024;

/// DNS records that one load balancer or route lists.
pub const LISTED_RECORDS: usize = 16;
/// Certificates that one load balancer or route asks the hub for.
pub const ISSUED_CERTIFICATES: usize = 1_000;

/// Servers of one listener.
pub const SERVERS: usize = 5_000;
/// Certificates of one server.
pub const SERVER_CERTIFICATES: usize = 64;

/// Routes of one tenant.
pub const ROUTES: usize = 20_000;
/// Bytes in one encoded route.
pub const ROUTE_BYTES: usize = 768 * 1024;
/// The [bytes](crate::Route::table_bytes) that one route takes in Envoy's tables.
pub const TABLE_BYTES: usize = 16 * 1024 * 1024;
/// Attachments of one route.
pub const ATTACHMENTS: usize = 2_048;
/// Hostnames of one attachment.
pub const HOSTNAMES: usize = 1_024;
/// Rules of one route.
pub const RULES: usize = 5_000;
/// Matches of one rule.
pub const MATCHES: usize = 128;
/// Cases of one rule. [`STORED_BYTES`] holds this many with one header and one destination each.
pub const CASES: usize = 5_000;
/// Conditions on headers, or on query parameters, in one match or case.
pub const CONDITIONS: usize = 32;
/// Destinations of one route.
pub const DESTINATIONS: usize = 2_000;
/// Weighted destinations of one rule, case or stream. The sum of their weights must fit 32 bits.
pub const WEIGHTED_DESTINATIONS: usize = 1_000;
const _: () = assert!(WEIGHTED_DESTINATIONS as u64 * BACKEND_WEIGHT as u64 <= u32::MAX as u64);
/// Request mirrors of one rule.
pub const REQUEST_MIRRORS: usize = 16;
/// Headers that a rule or a weighted destination changes in a request, or in a response.
pub const HEADER_CHANGES: usize = 100;
/// Entries of any other list in a route, such as the origins to admit.
pub const LIST_ENTRIES: usize = 256;
/// Filters of one rule.
pub const FILTERS: usize = 32;
/// Requests in one period of a rate limit, and in its burst.
pub const RATE: u32 = 100_000_000;
/// Seconds in the period of a rate limit: one day.
pub const RATE_PERIOD_SECONDS: u32 = 86_400;
/// Issuers whose tokens one verifier accepts.
pub const TOKEN_ISSUERS: usize = 8;
/// Variables in one template.
pub const TEMPLATE_VARIABLES: usize = 16;
/// Certificates that a chain may be limited to.
pub const CHAIN_DEPTH: u32 = 100;
/// Protocols that one rule adds to those which requests may upgrade to.
pub const UPGRADES: usize = 16;
/// Retries of one request.
pub const RETRIES: u32 = 100;
/// Segments that a case removes from a path.
pub const STRIPPED_SEGMENTS: u32 = 64;
/// Bytes in a method, or in the name of a header or query parameter.
pub const NAME_BYTES: usize = 256;
/// Bytes in the value of a header or query parameter.
pub const VALUE_BYTES: usize = 4_096;
/// Bytes in a destination's name, a CORS origin or a URI.
pub const REFERENCE_BYTES: usize = 300;
/// Bytes in a regular expression.
pub const REGEX_BYTES: usize = 4_096;
/// Instructions in RE2's program for a regular expression, by an estimate that errs on the high side.
pub const REGEX_PROGRAM: usize = 10_000;

/// Secrets of one tenant.
pub const SECRETS: usize = 10_000;
/// Bytes in one encoded Secret. A bundle of all public authorities has about half as many.
pub const SECRET_BYTES: usize = 512 * 1024;
/// Certificates in one chain.
pub const CHAIN_CERTIFICATES: usize = 16;

/// Exports of one tenant.
pub const EXPORTS: usize = 10_000;
/// Bytes in one encoded export.
pub const EXPORT_BYTES: usize = 256 * 1024;
/// Peers that one export has a name for.
pub const PEERS: usize = 1_000;
/// Labels of one export.
pub const LABELS: usize = 256;

/// Pod sets of one tenant.
pub const POD_SETS: usize = 20_000;
/// Pods in one pod set. A larger Service lists this many.
pub const PODS: usize = 256;
/// Bytes in the cause of a tunnel's fault.
pub const FAULT_BYTES: usize = 1_024;

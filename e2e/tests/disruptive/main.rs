//! End-to-end tests that restart, break or reconfigure what all tests share. They run one at a time, and each puts
//! back what it changed.

mod agent_metrics;
mod capacity;
mod explain;
mod external;
mod gateways;
mod ingress_class;
mod lab_itself;
mod nodes;
mod policy;
mod rejoining;
mod sharing;
mod verdicts;

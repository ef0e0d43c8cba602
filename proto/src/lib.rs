//! The model and the agent protocol.

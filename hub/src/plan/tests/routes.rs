//! Which Routes are served, and what their status says.

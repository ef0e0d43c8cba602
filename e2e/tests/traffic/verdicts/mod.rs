//! What the plugin and the metrics say agrees with what requests get.

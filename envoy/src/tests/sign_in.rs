//! Backends that tie a sign-in to their connection.

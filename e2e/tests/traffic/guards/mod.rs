//! Guards hold for every request, and fail closed.

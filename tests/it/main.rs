//! Tests through HTTP, on a real database.

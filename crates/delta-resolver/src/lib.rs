//! Resolves a query.

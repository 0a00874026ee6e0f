//! Placeholder.
/// Placeholder.
pub struct Pipeline;

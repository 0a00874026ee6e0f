//! Where an access goes, and what it does there.

/// The memory that an access reaches, once a generic address is resolved.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::Display)]
#[strum(serialize_all = "lowercase")]
#[expect(missing_docs, reason = "these are the state spaces")]
#[non_exhaustive]
pub enum MemorySpace {
    Global,
    Local,
    Shared,
    Constant,
}

/// What an access does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::Display)]
#[strum(serialize_all = "lowercase")]
#[expect(missing_docs, reason = "these are the instructions")]
#[non_exhaustive]
pub enum AccessKind {
    Load,
    Store,
    Atomic,
}

//! Profiles from warpsim as text and JSON.

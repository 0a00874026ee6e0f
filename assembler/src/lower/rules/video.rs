//! The video instructions.

use super::Rules;

pub(super) const RULES: Rules = &[];

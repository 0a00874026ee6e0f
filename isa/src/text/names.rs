//! What registers and the launch's constants are called.

use std::fmt;

use strum::VariantArray;

use crate::{OperandKind, Register, RegisterFile, SpecialRegister, abi};

const PREFIXES: [(&str, RegisterFile); 5] = [
    ("r", RegisterFile::General),
    ("ur", RegisterFile::Uniform),
    ("p", RegisterFile::Predicate),
    ("up", RegisterFile::UniformPredicate),
    ("b", RegisterFile::Convergence),
];

/// Words of the launch bank that have a name, and their offsets.
pub(super) const LAUNCH_CONSTANTS: [(&str, u32); 9] = [
    ("%ntid.x", abi::BLOCK_SIZE),
    ("%ntid.y", abi::BLOCK_SIZE + 4),
    ("%ntid.z", abi::BLOCK_SIZE + 8),
    ("%nctaid.x", abi::GRID_SIZE),
    ("%nctaid.y", abi::GRID_SIZE + 4),
    ("%nctaid.z", abi::GRID_SIZE + 8),
    ("%stack_top", abi::STACK_POINTER),
    ("%dynamic_smem_size", abi::DYNAMIC_SHARED_BYTES),
    ("%nsmid", abi::SM_COUNT),
];

/// The register that a word such as `r12` names. As in PTX, it may start with `%`.
pub(super) fn register(word: &str) -> Option<Register> {
    let word = word.strip_prefix('%').unwrap_or(word);
    let (prefix, number) = word.split_at(word.find(|c: char| c.is_ascii_digit())?);
    let (_, file) = PREFIXES.iter().find(|(name, _)| *name == prefix)?;
    Some(Register::single(*file, number.parse().ok()?))
}

/// Whether a word means something of itself, so that it cannot be a name without quotes.
pub(super) fn is_reserved(word: &str) -> bool {
    register(word).is_some() || word.starts_with('%') || ["_", "true", "false", "inf", "nan"].contains(&word)
}

/// A name as the text writes it: in quotes unless it is a plain word.
pub(super) fn spelled(name: &str) -> String {
    let is_word = name.starts_with(|c: char| !c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "_$".contains(c));
    if is_word && !is_reserved(name) { name.into() } else { quoted(name) }
}

pub(super) fn quoted(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', " "))
}

impl fmt::Display for Register {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let prefix = PREFIXES.iter().find(|(_, file)| *file == self.file).map_or("", |(prefix, _)| prefix);
        write!(f, "{prefix}{}", self.index)?;
        if self.count > 1 {
            write!(f, ":{}", u32::from(self.index) + u32::from(self.count) - 1)?;
        }
        Ok(())
    }
}

impl fmt::Display for OperandKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Words(words) => write!(f, "a {}-bit value", 32 * u32::from(*words)),
            Self::Address => f.write_str("a part of an address"),
            Self::Predicate => f.write_str("a predicate"),
            Self::Convergence => f.write_str("a convergence barrier"),
            Self::Label => f.write_str("a label"),
        }
    }
}

pub(super) fn special_registers() -> impl Iterator<Item = String> {
    SpecialRegister::VARIANTS.iter().map(|register| format!("%{register}"))
}

//! Prints and parses mnemonics by their declared syntax, which reads like the PTX manual's.
//!
//! | In a syntax | In a mnemonic |
//! |---|---|
//! | `.f32` | itself |
//! | `{.ftz}` | that flag, or nothing |
//! | `{.rnd}`, `{.bool}`, `{.scale}` | a rounding, `.and`, `.or` or `.xor`, `.d8` to `.m8`; or nothing |
//! | `.cmp`, `.fcmp` | a comparison of integers, or of floating-point numbers |
//! | `.(s32\|u32)` | one of those types |

use std::fmt;
use std::str::FromStr;
use std::sync::LazyLock;

use strum::VariantArray;

use super::{Combine, Comparison, Compute, Flags, Mode, Opcode, Rounding, Type};

const SCALES: [&str; 7] = ["d8", "d4", "d2", "", "m2", "m4", "m8"];

/// One place in a mnemonic, between dots.
enum Piece {
    Literal(&'static str),
    Flag(&'static str, Flags),
    Rounding,
    Combine,
    Scale,
    Comparison { float: bool },
    Type { second: bool, choices: Vec<Type> },
}

impl Piece {
    /// What it adds to the mnemonic of `mode`.
    fn spell(&self, mode: Mode) -> Option<String> {
        match *self {
            Self::Literal(word) => Some(word.into()),
            Self::Flag(word, flag) => mode.has(flag).then(|| word.into()),
            Self::Rounding => (mode.rounding != Rounding::Nearest).then(|| mode.rounding.to_string()),
            Self::Combine => (mode.combine != Combine::And).then(|| mode.combine.to_string()),
            Self::Scale => {
                let scale = SCALES.get(usize::try_from(mode.scale.saturating_add(3)).ok()?)?;
                (mode.scale != 0).then(|| scale.to_string())
            }
            Self::Comparison { .. } => Some(mode.comparison.to_string()),
            Self::Type { second, .. } => Some(if second { mode.from } else { mode.ty }.to_string()),
        }
    }

    /// The mode with `word` in this place, if it can stand there.
    fn read(&self, word: &str, mode: Mode) -> Option<Mode> {
        match self {
            Self::Literal(literal) => (word == *literal).then_some(mode),
            Self::Flag(name, flag) => (word == *name).then(|| mode.with(*flag)),
            Self::Rounding => word.parse().ok().map(|rounding| mode.rounding(rounding)),
            Self::Combine => word.parse().ok().map(|combine| Mode { combine, ..mode }),
            Self::Scale => {
                let position = SCALES.iter().position(|scale| *scale == word && !word.is_empty())?;
                Some(Mode { scale: position as i8 - 3, ..mode })
            }
            Self::Comparison { float } => {
                let comparison: Comparison = word.parse().ok()?;
                let is_ordered = comparison as u8 <= Comparison::Ge as u8 || comparison == Comparison::Always;
                (*float || is_ordered).then_some(Mode { comparison, ..mode })
            }
            Self::Type { second, choices } => {
                let ty = word.parse().ok().filter(|ty| choices.contains(ty))?;
                Some(if *second { mode.from(ty) } else { mode.ty(ty) })
            }
        }
    }

    fn is_required(&self) -> bool {
        matches!(self, Self::Literal(_) | Self::Comparison { .. } | Self::Type { .. })
    }
}

fn split(syntax: &'static str) -> Vec<Piece> {
    let mut has_type = false;
    let piece = |word: &'static str| {
        let word = word.trim_end_matches('{');
        match (word, word.strip_suffix('}'), word.strip_prefix('(')) {
            ("cmp" | "fcmp", ..) => Piece::Comparison { float: word == "fcmp" },
            (_, Some("rnd"), _) => Piece::Rounding,
            (_, Some("bool"), _) => Piece::Combine,
            (_, Some("scale"), _) => Piece::Scale,
            (_, Some(name), _) => {
                Piece::Flag(name, Flags::from_name(&name.to_uppercase()).expect("a syntax names real flags"))
            }
            (_, _, Some(list)) => {
                let names = list.trim_end_matches(')').split('|');
                let choices = names.map(|name| name.parse().expect("a syntax names real types")).collect();
                Piece::Type { second: std::mem::replace(&mut has_type, true), choices }
            }
            _ => Piece::Literal(word),
        }
    };
    syntax.split('.').map(piece).collect()
}

impl Opcode {
    /// Its mnemonic with the choices that it offers, such as `fma{.rnd}{.ftz}{.sat}.f32`.
    pub fn syntax(self) -> &'static str {
        self.declaration().syntax
    }

    /// The part of its mnemonic before the first dot.
    pub(crate) fn stem(self) -> &'static str {
        self.syntax().split(['.', '{']).next().unwrap_or_default()
    }

    fn pieces(self) -> &'static [Piece] {
        static PIECES: LazyLock<Vec<Vec<Piece>>> =
            LazyLock::new(|| Opcode::VARIANTS.iter().map(|opcode| split(opcode.syntax())).collect());
        &PIECES[self as usize]
    }

    /// The instruction that these words spell. After the first they may come in any order, types apart.
    fn read<'a>(self, words: impl IntoIterator<Item = &'a str>) -> Option<Compute> {
        let pieces = self.pieces();
        let (mut mode, mut filled) = (Mode::PLAIN, 0_u32);
        for word in words {
            // Until the stem is filled, nothing else can be.
            let candidates = pieces.iter().enumerate().take(if filled == 0 { 1 } else { pieces.len() });
            let mut open = candidates.filter(|(place, _)| filled >> place & 1 == 0);
            let (place, read) = open.find_map(|(place, piece)| Some((place, piece.read(word, mode)?)))?;
            (mode, filled) = (read, filled | 1 << place);
        }
        let is_filled = |(place, piece): (usize, &Piece)| filled >> place & 1 != 0 || !piece.is_required();
        pieces.iter().enumerate().all(is_filled).then_some(Compute { opcode: self, mode })
    }
}

#[cfg(test)]
impl Opcode {
    /// Every instruction that its syntax allows.
    pub(super) fn forms(self) -> Vec<Compute> {
        fn spelled<T: ToString>(words: &[T]) -> impl Iterator<Item = String> {
            words.iter().map(T::to_string)
        }
        let mut words: Vec<_> = Flags::all().iter_names().map(|(name, _)| name.to_lowercase()).collect();
        words
            .extend(spelled(Rounding::VARIANTS).chain(spelled(Comparison::VARIANTS)).chain(spelled(&SCALES)));
        words.extend(spelled(Combine::VARIANTS).chain(spelled(Type::VARIANTS)));
        let mut modes = vec![Mode::PLAIN];
        for piece in self.pieces().iter().filter(|piece| !matches!(piece, Piece::Literal(_))) {
            let kept = modes.iter().copied().filter(|_| matches!(piece, Piece::Flag(..) | Piece::Scale));
            let read =
                modes.iter().flat_map(|&mode| words.iter().filter_map(move |word| piece.read(word, mode)));
            modes = kept.chain(read).collect();
        }
        modes.into_iter().map(|mode| Compute { opcode: self, mode }).collect()
    }
}

impl Compute {
    fn words(&self) -> Vec<String> {
        self.opcode.pieces().iter().filter_map(|piece| piece.spell(self.mode)).collect()
    }

    /// Whether its opcode's syntax allows its mode.
    pub fn is_valid(&self) -> bool {
        self.opcode.read(self.words().iter().map(String::as_str)) == Some(*self)
    }
}

impl fmt::Display for Compute {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.words().join("."))
    }
}

impl fmt::Debug for Compute {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_valid() { write!(f, "{self}") } else { write!(f, "{:?} in {:?}", self.opcode, self.mode) }
    }
}

/// No opcode's syntax allows this mnemonic.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("unknown instruction `{0}`")]
pub struct UnknownMnemonic(pub String);

impl FromStr for Compute {
    type Err = UnknownMnemonic;

    fn from_str(mnemonic: &str) -> Result<Self, Self::Err> {
        let read =
            |mnemonic: &str| Opcode::VARIANTS.iter().find_map(|opcode| opcode.read(mnemonic.split('.')));
        // Where the type makes no difference there is one instruction, and any type of its size names it.
        let retyped = || {
            let (name, ty) = mnemonic.rsplit_once('.')?;
            let bits = ty.strip_prefix(['b', 'u', 's']).or(ty.strip_prefix('f').filter(|_| name == "mov"))?;
            let kinds = if ty.starts_with('s') { &["b"][..] } else { &["b", "u", "s"] };
            kinds.iter().find_map(|kind| read(&format!("{name}.{kind}{bits}")))
        };
        read(mnemonic).or_else(retyped).ok_or_else(|| UnknownMnemonic(mnemonic.into()))
    }
}

//! The mnemonics of the matrix instructions. There are too many for a table, so they are parsed word by word.

use std::fmt;

use super::{MatrixOp, Options, Product, Tiles};
use crate::compute::Rounding;

const PLAIN: [(&str, MatrixOp); 4] = [
    ("movmatrix", MatrixOp::Transpose),
    ("wgmma.fence", MatrixOp::Fence),
    ("wgmma.commit", MatrixOp::Commit),
    ("wgmma.wait", MatrixOp::Wait),
];

impl fmt::Display for Product {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { m, n, k, a, b, sum, saturates, rounding } = self;
        write!(f, "m{m}n{n}k{k}.{sum}.{a}.{b}{}", if *saturates { ".sat" } else { "" })?;
        if *rounding == Rounding::Nearest { Ok(()) } else { write!(f, ".{rounding}") }
    }
}

impl fmt::Display for Tiles {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "x{}{}", self.count, if self.is_transposed { ".trans" } else { "" })
    }
}

impl fmt::Display for MatrixOp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Multiply(product) => write!(f, "mma.{product}"),
            Self::MultiplyInGroup(product, options) => {
                write!(f, "wgmma.{product}")?;
                options.iter_names().try_for_each(|(name, _)| write!(f, ".{}", name.to_lowercase()))
            }
            Self::Load(tiles) => write!(f, "ldmatrix.{tiles}"),
            Self::Store(tiles) => write!(f, "stmatrix.{tiles}"),
            _ => f.write_str(PLAIN.iter().find(|(_, op)| op == self).map_or("", |(name, _)| name)),
        }
    }
}

impl Product {
    /// The sizes in a word such as `m16n8k16`.
    pub fn parse_shape(word: &str) -> Option<[u16; 3]> {
        let (m, rest) = word.strip_prefix('m')?.split_once('n')?;
        let (n, k) = rest.split_once('k')?;
        Some([m.parse().ok()?, n.parse().ok()?, k.parse().ok()?])
    }

    fn parse(words: &[&str]) -> Option<(Self, Options)> {
        let [shape, sum, a, b, modifiers @ ..] = words else { return None };
        let mut product =
            Self::new(Self::parse_shape(shape)?, [sum.parse().ok()?, a.parse().ok()?, b.parse().ok()?]);
        let mut options = Options::empty();
        for &word in modifiers {
            match Options::from_name(&word.to_uppercase()) {
                Some(option) => options |= option,
                None if word == "sat" => product.saturates = true,
                None => product.rounding = word.parse().ok()?,
            }
        }
        Some((product, options))
    }
}

impl MatrixOp {
    pub(crate) fn parse(mnemonic: &str) -> Option<Self> {
        let tiles = |count: &str, rest: &[&str]| {
            let count = count.strip_prefix('x')?.parse().ok()?;
            matches!(rest, [] | ["trans"]).then_some(Tiles { count, is_transposed: !rest.is_empty() })
        };
        let op = match &mnemonic.split('.').collect::<Vec<_>>()[..] {
            ["ldmatrix", count, rest @ ..] => Self::Load(tiles(count, rest)?),
            ["stmatrix", count, rest @ ..] => Self::Store(tiles(count, rest)?),
            ["mma", rest @ ..] => {
                Self::Multiply(Product::parse(rest).filter(|(_, options)| options.is_empty())?.0)
            }
            ["wgmma", rest @ ..] if let Some((product, options)) = Product::parse(rest) => {
                Self::MultiplyInGroup(product, options)
            }
            _ => PLAIN.iter().find(|(name, _)| *name == mnemonic)?.1,
        };
        op.is_valid().then_some(op)
    }

    /// How the instructions with this first word are written.
    pub(crate) fn forms(stem: &str) -> Option<&'static str> {
        Some(match stem {
            "mma" => "`mma.SHAPE.SUM.A.B{.sat}{.rnd}`, such as `mma.m16n8k16.f32.f16.f16`",
            "wgmma" => {
                "`wgmma.SHAPE.SUM.A.B{.sat}{.reg}{.neg_a}{.neg_b}{.trans_a}{.trans_b}{.commit}`, such as \
                 `wgmma.m64n128k16.f32.f16.f16`, and `wgmma.fence`, `wgmma.commit`, `wgmma.wait`"
            }
            "ldmatrix" => "`ldmatrix.(x1|x2|x4){.trans}`",
            "stmatrix" => "`stmatrix.(x1|x2|x4){.trans}`",
            _ => return None,
        })
    }
}

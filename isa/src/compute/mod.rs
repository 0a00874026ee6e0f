//! Instructions that are functions of the warp's registers alone.

use crate::OperandKind::Words;
use crate::{Frame, Location, Modifier, Pipe, Shape};

/// An arithmetic or warp-wide operation with its modifiers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Compute {
    /// Copies a word.
    Move,
}

/// The host's vector instructions that lane loops may use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Simd(());

impl Simd {
    /// The widest that this host has.
    pub fn detect() -> Self {
        Self(())
    }
}

/// An instruction bound to its operands and to a lane loop, ready to run many times.
#[derive(Clone, Debug)]
pub struct Routine {
    destination: Location,
    source: Location,
}

impl Compute {
    /// The operands that it takes.
    pub fn shape(&self) -> Shape {
        Shape::new(&[Words(1)], &[Words(1)])
    }

    /// The pipe that executes it.
    pub fn pipe(&self) -> Pipe {
        Pipe::Alu
    }

    /// Binds it to operands that fit its shape.
    pub fn bind(&self, _: Simd, destinations: &[Location], sources: &[(Location, Modifier)]) -> Routine {
        Routine { destination: destinations[0], source: sources[0].0 }
    }
}

impl Routine {
    /// Runs it on one warp.
    #[inline(always)]
    pub fn run(&self, frame: &mut Frame<'_>) {
        let value = match self.source {
            Location::Row(row) => frame.rows[row as usize],
            Location::Literal(row) => frame.literals[row as usize],
            _ => return,
        };
        if let Location::Row(row) = self.destination {
            frame.written.lanes().for_each(|lane| frame.rows[row as usize].0[lane] = value.0[lane]);
        }
    }
}

//! The stall reasons in five families, which are few enough to tell apart in a picture.

use maud::{Markup, html};
use sim_core::Stall;
use strum::{IntoStaticStr, VariantArray};

/// What a warp does in a cycle. Its name is its class in the style sheet.
#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub(super) enum State {
    Memory,
    Result,
    Barrier,
    Queued,
    Other,
    Issue,
}

impl State {
    pub(super) fn of(stall: Stall) -> Self {
        match stall {
            Stall::LongScoreboard | Stall::Drain | Stall::Membar => Self::Memory,
            Stall::Wait | Stall::ShortScoreboard | Stall::Gmma => Self::Result,
            Stall::Barrier => Self::Barrier,
            Stall::NotSelected
            | Stall::MathPipeThrottle
            | Stall::MioThrottle
            | Stall::LgThrottle
            | Stall::DispatchStall => Self::Queued,
            _ => Self::Other,
        }
    }

    pub(super) fn class(self) -> &'static str {
        self.into()
    }

    /// The top and the height of its mark in a row ten units high. No two are alike, so colour is not needed.
    pub(super) fn band(self) -> (u32, u32) {
        match self {
            Self::Issue => (0, 9),
            Self::Queued => (2, 5),
            Self::Memory => (4, 2),
            Self::Result => (6, 3),
            Self::Barrier => (0, 3),
            Self::Other => (8, 1),
        }
    }

    fn meaning(self) -> &'static str {
        match self {
            Self::Issue => "issues",
            Self::Queued => "is ready, and waits for a unit or its turn",
            Self::Memory => "waits for global memory",
            Self::Result => "waits for arithmetic or shared memory",
            Self::Barrier => "waits at a barrier",
            Self::Other => "waits for a branch, a fetch or a sleep",
        }
    }

    /// A key to the marks.
    pub(super) fn legend() -> Markup {
        html! {
            ul.legend {
                @for state in Self::VARIANTS.iter().rev() {
                    @let (top, height) = state.band();
                    li {
                        svg viewBox="0 0 16 9" aria-hidden="true" {
                            rect class=(state.class()) y=(top) width="16" height=(height) {}
                        }
                        (state.meaning())
                    }
                }
            }
        }
    }
}

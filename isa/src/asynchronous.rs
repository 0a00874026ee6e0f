//! Copies that go on after their instruction has issued, and the two ways to wait for them: groups and mbarriers.
//!
//! An mbarrier's address, and the shared address of a bulk copy, may name another block of the cluster: the block's
//! rank is in the top byte.

use std::fmt;

use strum::{Display, VariantArray};

use crate::OperandKind::{self, Address, Predicate, Words};
use crate::{AtomicOp, AtomicType, Pipe, Shape, TensorMap, Width};

/// An asynchronous instruction. Each variant's comment gives its operands as `destinations = sources`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum AsyncOp {
    /// `= shared address, global address, bytes, condition`: each lane copies its element through L1. It reads so many
    /// of its bytes, or none unless the condition holds, and the rest become zero (SASS's `LDGSTS`).
    Copy {
        /// The size of an element.
        width: Width,
        /// Whether the data takes no place in L1.
        skips_l1: bool,
        /// Whether the global address's misalignment is the number of bytes that are not read (SASS's `ZFILL`).
        is_clipped: bool,
    },
    /// Closes a group of the warp's copies and bulk stores. As on the card, both kinds share one queue of groups.
    Commit,
    /// `= groups`: waits until at most so many of the latest groups are unfinished (SASS's `DEPBAR`).
    Wait,
    /// `= mbarrier`: once the warp's earlier copies are done, each lane arrives or else completes one transaction.
    AfterCopies {
        /// Which of the two.
        arrives: bool,
    },

    /// `= mbarrier, state`: makes an [`Mbarrier`](crate::Mbarrier).
    Init,
    /// `= mbarrier`: makes it plain memory again.
    Invalidate,
    /// `state before = mbarrier, count`: each lane in turn changes an mbarrier.
    Update {
        /// How.
        change: Change,
        /// Whether later phases expect as many fewer arrivals.
        drops: bool,
    },
    /// `is over = mbarrier, token`: whether the phase has ended whose parity is the token's top bit.
    Test {
        /// Whether the warp is suspended for a while if it has not.
        suspends: bool,
    },
    /// `= nanoseconds`: the warp rests until its last test would pass, but no longer than this.
    Sleep,

    /// `= size, global address, shared address, ...`: a copy of consecutive bytes. See [`Route`] for the rest.
    Bulk {
        /// From where to where.
        route: Route,
        /// What combines the data with what is there.
        reduction: Option<(AtomicOp, AtomicType)>,
        /// Whether the size is the low half of its word, in units of 16 bytes, as in SASS.
        in_units: bool,
    },
    /// `= coordinates..., tensor map's address, shared address, ...`: a copy of one box of a tensor.
    Tensor {
        /// From where to where.
        route: Route,
        /// What combines the data with what is there. The map gives the type.
        reduction: Option<AtomicOp>,
        /// How many coordinates there are.
        dimensions: u8,
    },
    /// `= shared address, mbarrier, data`: each lane writes to a block of the cluster, and completes as many
    /// transactions there as it wrote bytes (`st.async` and `red.async`).
    Send {
        /// The size of the data.
        ty: AtomicType,
        /// What combines it with what is there.
        reduction: Option<AtomicOp>,
    },
    /// `= tensor map's address`: brings the map into the copy unit's cache.
    FetchMap,
    /// `= tensor map's address`: takes it out.
    ForgetMap,
    /// Orders the warp's own accesses before and after with those of the copy unit and the tensor cores.
    ProxyFence,
}

/// What a lane does to an mbarrier with its count.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Display, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum Change {
    /// Arrives so many times.
    Arrive,
    /// Likewise, but the result is the mask of the lanes at the same mbarrier, and then the upper word of its state
    /// before any of them (SASS's `TMASK`).
    ArriveTogether,
    /// Expects so many more transactions, and arrives once.
    ArriveExpecting,
    /// Expects so many more transactions.
    Expect,
    /// Completes so many transactions.
    Complete,
}

/// Where a bulk or a tensor copy goes. It is made once for each lane, or once in all if its operands are uniform.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Display, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum Route {
    /// From global to shared memory. An mbarrier's address follows.
    Load,
    /// Likewise, to several blocks of the cluster. A word follows that, whose upper half is the mask of their ranks.
    Multicast,
    /// From shared to global memory, as part of a group.
    Store,
    /// From global memory to L2. There is no shared address.
    Prefetch,
    /// From the block's shared memory, whose address takes the global one's place, to that of a block of the cluster. An
    /// mbarrier's address follows.
    Peer,
}

impl Route {
    fn operands(self) -> &'static [OperandKind] {
        match self {
            Self::Load => &[PAIR, WORD, WORD],
            Self::Multicast => &[PAIR, WORD, WORD, WORD],
            Self::Store => &[PAIR, WORD],
            Self::Prefetch => &[PAIR],
            Self::Peer => &[WORD; 3],
        }
    }
}

const WORD: OperandKind = Words(1);
const PAIR: OperandKind = Words(2);

impl AsyncOp {
    /// The operations that a copy can combine its data with.
    pub const REDUCTIONS: [AtomicOp; 8] = {
        use AtomicOp::*;
        [Add, Min, Max, Inc, Dec, And, Or, Xor]
    };

    /// Every form that there is.
    pub(crate) fn all() -> Vec<Self> {
        use AtomicType::*;
        let mut all = vec![Self::Commit, Self::Wait, Self::Init, Self::Invalidate, Self::Sleep];
        all.extend([Self::FetchMap, Self::ForgetMap, Self::ProxyFence]);
        let reductions = || Self::REDUCTIONS.map(Some).into_iter();
        for flag in [false, true] {
            all.extend([Self::AfterCopies { arrives: flag }, Self::Test { suspends: flag }]);
            all.extend(Change::VARIANTS.iter().map(|&change| Self::Update { change, drops: flag }));
            for width in [Width::B32, Width::B64, Width::B128] {
                all.extend([false, true].map(|skips_l1| Self::Copy { width, skips_l1, is_clipped: flag }));
            }
            let bulk = |route, reduction| Self::Bulk { route, reduction, in_units: flag };
            all.extend(Route::VARIANTS.iter().map(|&route| bulk(route, None)));
            for ty in [U32, S32, U64, S64, F16, Bf16, F32, F64] {
                for route in [Route::Store, Route::Peer] {
                    all.extend(Self::REDUCTIONS.map(|op| bulk(route, Some((op, ty)))));
                }
            }
        }
        for dimensions in 1..=TensorMap::MOST_DIMENSIONS as u8 {
            let tensor = |route, reduction| Self::Tensor { route, reduction, dimensions };
            all.extend(
                [Route::Load, Route::Multicast, Route::Store, Route::Prefetch].map(|to| tensor(to, None)),
            );
            all.extend(reductions().map(|reduction| tensor(Route::Store, reduction)));
        }
        all.extend([U32, U64, B128].map(|ty| Self::Send { ty, reduction: None }));
        for ty in [U32, S32, U64] {
            all.extend(reductions().map(|reduction| Self::Send { ty, reduction }));
        }
        all
    }

    /// The operands that it takes.
    pub fn shape(self) -> Shape {
        let addressed = |results: &[OperandKind], others: &[OperandKind]| {
            Shape::new(results, &[&[Address; 3], others].concat())
        };
        match self {
            Self::Copy { .. } => addressed(&[], &[Address, Address, Address, WORD, Predicate]),
            Self::Commit | Self::ProxyFence => Shape::default(),
            Self::Wait | Self::Sleep => Shape::new(&[], &[WORD]),
            Self::AfterCopies { .. } | Self::Invalidate => addressed(&[], &[]),
            Self::Init => addressed(&[], &[PAIR]),
            Self::Update { .. } => addressed(&[PAIR], &[WORD]),
            Self::Test { .. } => addressed(&[Predicate], &[WORD]),
            Self::Bulk { route, .. } => Shape::new(&[], &[&[WORD], route.operands()].concat()),
            Self::Tensor { route, dimensions, .. } => {
                Shape::new(&[], &[&vec![WORD; dimensions.into()], route.operands()].concat())
            }
            Self::Send { ty, .. } => Shape::new(&[], &[WORD, WORD, Words(ty.width().words())]),
            Self::FetchMap | Self::ForgetMap => Shape::new(&[], &[PAIR]),
        }
    }

    /// The pipe that it issues to. The mbarriers and the copy unit are reached through shared memory's queue.
    pub fn pipe(self) -> Pipe {
        match self {
            Self::Copy { .. } => Pipe::Global,
            Self::Commit | Self::Wait | Self::Sleep | Self::ProxyFence => Pipe::Control,
            _ => Pipe::Shared,
        }
    }

    /// The PTX instruction that it stands for.
    pub fn name(self) -> &'static str {
        match self {
            Self::Copy { .. } => "cp.async",
            Self::Commit => "cp.async.commit_group",
            Self::Wait => "cp.async.wait_group",
            Self::AfterCopies { .. } => "cp.async.mbarrier.arrive",
            Self::Init => "mbarrier.init",
            Self::Invalidate => "mbarrier.inval",
            Self::Update { change: Change::Expect, .. } => "mbarrier.expect_tx",
            Self::Update { change: Change::Complete, .. } => "mbarrier.complete_tx",
            Self::Update { change: Change::ArriveExpecting, .. } => "mbarrier.arrive.expect_tx",
            Self::Update { drops: true, .. } => "mbarrier.arrive_drop",
            Self::Update { .. } => "mbarrier.arrive",
            Self::Test { suspends: false } => "mbarrier.test_wait",
            Self::Test { .. } | Self::Sleep => "mbarrier.try_wait",
            Self::Bulk { route: Route::Prefetch, .. } => "cp.async.bulk.prefetch",
            Self::Bulk { reduction: Some(_), .. } => "cp.reduce.async.bulk",
            Self::Bulk { .. } => "cp.async.bulk",
            Self::Tensor { route: Route::Prefetch, .. } => "cp.async.bulk.prefetch.tensor",
            Self::Tensor { reduction: Some(_), .. } => "cp.reduce.async.bulk.tensor",
            Self::Tensor { .. } => "cp.async.bulk.tensor",
            Self::Send { reduction: Some(_), .. } => "red.async",
            Self::Send { .. } => "st.async",
            Self::FetchMap => "prefetch.tensormap",
            Self::ForgetMap => "fence.proxy.tensormap",
            Self::ProxyFence => "fence.proxy.async",
        }
    }

    /// The hardware that it needs, and the first compute capability that has it. Nothing is asked of the instructions
    /// that compilers also use for other ends.
    pub fn requirement(self) -> Option<(&'static str, u32)> {
        match self {
            Self::Wait | Self::ProxyFence | Self::Update { change: Change::Expect, .. } => None,
            Self::Copy { .. } | Self::Commit | Self::AfterCopies { .. } => Some(("asynchronous copies", 80)),
            Self::Update { change: Change::ArriveExpecting | Change::Complete, .. } => {
                Some(("mbarriers that count transactions", 90))
            }
            Self::Test { suspends: true } | Self::Sleep => Some(("mbarriers that suspend a warp", 90)),
            Self::Init | Self::Invalidate | Self::Update { .. } | Self::Test { .. } => {
                Some(("mbarriers", 80))
            }
            Self::Send { .. } => Some(("clusters", 90)),
            Self::Bulk { .. } | Self::Tensor { .. } | Self::FetchMap | Self::ForgetMap => {
                Some(("a unit for bulk and tensor copies (TMA)", 90))
            }
        }
    }
}

impl fmt::Display for AsyncOp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let flag = |is_set: bool, word: &'static str| if is_set { word } else { "" };
        let combined = |op: Option<AtomicOp>| op.map(|op| format!(".{op}")).unwrap_or_default();
        match *self {
            Self::Copy { width, skips_l1, is_clipped } => {
                write!(
                    f,
                    "cp.async.{}{}.{width}",
                    if skips_l1 { "cg" } else { "ca" },
                    flag(is_clipped, ".clipped")
                )
            }
            Self::Commit => f.write_str("cp.commit"),
            Self::Wait => f.write_str("cp.wait"),
            Self::AfterCopies { arrives } => {
                write!(f, "cp.then.{}", if arrives { "arrive" } else { "complete" })
            }
            Self::Init => f.write_str("mbarrier.init"),
            Self::Invalidate => f.write_str("mbarrier.inval"),
            Self::Update { change, drops } => write!(f, "mbarrier.{change}{}", flag(drops, ".drop")),
            Self::Test { suspends } => write!(f, "mbarrier.{}", if suspends { "try" } else { "test" }),
            Self::Sleep => f.write_str("mbarrier.sleep"),
            Self::Bulk { route, reduction, in_units } => {
                let reduction = reduction.map(|(op, ty)| format!(".{op}.{ty}")).unwrap_or_default();
                write!(f, "cp.bulk.{route}{}{reduction}", flag(in_units, ".units"))
            }
            Self::Tensor { route, reduction, dimensions } => {
                write!(f, "cp.tensor.{route}.{dimensions}d{}", combined(reduction))
            }
            Self::Send { ty, reduction } => write!(f, "cp.send{}.{ty}", combined(reduction)),
            Self::FetchMap => f.write_str("tensormap.fetch"),
            Self::ForgetMap => f.write_str("tensormap.forget"),
            Self::ProxyFence => f.write_str("fence.proxy"),
        }
    }
}

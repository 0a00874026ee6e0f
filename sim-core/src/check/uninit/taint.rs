//! Which bytes of each register mean nothing, and how arithmetic passes that on.

use std::rc::Rc;

use isa::compute::{Combine, Opcode, Simd};
use isa::{Compute, Frame, Instruction, LaneMask, Location, Modifier, OperandKind, PREDICATE_SLOTS, Pipe};
use isa::{Pc, Register, RegisterFile, Row, WARP_SIZE};
use rustc_hash::FxHashMap;

use crate::check::{DefectKind, Thread, Variable};

pub(super) const WHOLE: u8 = 0xf;

/// A word of which some bytes mean nothing.
#[derive(Clone)]
pub(super) struct Taint {
    /// A bit for each such byte.
    pub bytes: u8,
    /// Whether arithmetic has been done on them, which nobody does to padding.
    pub is_computed: bool,
    /// Where they came from; none for a register that nothing has set, until the source reads it.
    pub cause: Option<Rc<Cause>>,
    /// Until then, the register's name, which the compiler's copies of it lack.
    pub name: Option<Rc<str>>,
}

pub(super) struct Cause {
    pub kind: DefectKind,
    pub thread: Thread,
    pub pc: Pc,
    pub variable: Option<Variable>,
}

/// A word in each lane.
pub(super) type Taints = [Option<Taint>; WARP_SIZE];
pub(super) const CLEAN: Taints = [const { None }; WARP_SIZE];

/// A warp's registers that are tainted in any lane. A healthy kernel has none.
#[derive(Clone, Default)]
pub(super) struct Registers(FxHashMap<(RegisterFile, u16), Rc<Taints>>);

impl Registers {
    pub(super) fn is_clean(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn get(&self, file: RegisterFile, index: u16) -> Option<&Taints> {
        self.0.get(&(file, index)).map(Rc::as_ref)
    }

    /// Sets word `k` of a register in these lanes or, if it is uniform, to the first of them in all.
    pub(super) fn set(&mut self, register: Register, k: usize, lanes: LaneMask, taints: &Taints) {
        let (key, is_uniform) = ((register.file, register.index + k as u16), register.file.is_uniform());
        if !self.0.contains_key(&key) && lanes.lanes().all(|lane| taints[lane].is_none()) {
            return;
        }
        let mine = Rc::make_mut(self.0.entry(key).or_insert_with(|| Rc::new(CLEAN)));
        for lane in if is_uniform { LaneMask::ALL } else { lanes }.lanes() {
            mine[lane].clone_from(&taints[if is_uniform { lanes.first() } else { lane }]);
        }
        if mine.iter().all(Option::is_none) {
            self.0.remove(&key);
        }
    }
}

/// The results of an instruction that is taken to depend on all its sources, given word by word.
pub(super) fn spread(compute: Compute, sources: &[Taints], lanes: LaneMask) -> Taints {
    let carries =
        matches!(compute.pipe(), Pipe::IntAdd | Pipe::IntMul) || matches!(compute.opcode, Opcode::Add3);
    // These read one half or one byte of a word.
    let reads_part = matches!(compute.pipe(), Pipe::Fp16 | Pipe::Convert | Pipe::ConvertWide);
    let in_lane = |lane: usize| {
        let tainted = || sources.iter().filter_map(|word| word[lane].as_ref());
        let first = tainted().find(|taint| !reads_part || taint.bytes == WHOLE)?;
        let lowest = tainted().fold(0, |all, taint| all | taint.bytes).trailing_zeros();
        Some(Taint {
            bytes: if carries { WHOLE << lowest & WHOLE } else { WHOLE },
            is_computed: true,
            ..first.clone()
        })
    };
    let across = if compute.is_pure() { None } else { lanes.lanes().find_map(in_lane) };
    std::array::from_fn(|lane| across.clone().or_else(|| in_lane(lane)))
}

/// Each word of the results of an instruction that picks lanes or bits.
///
/// It is run again with other values in the tainted bytes: the bytes of its results that then change are tainted. So
/// no rule is needed for each way in which a compiler selects, masks and packs.
pub(super) fn route(
    instruction: &Instruction,
    compute: Compute,
    (values, taints): (&[Row], &[Taints]),
    lanes: LaneMask,
) -> Vec<Taints> {
    let trial = Trial::new(instruction, compute, lanes);
    let run = |value: &dyn Fn(usize, usize) -> u32| {
        let changed = |(word, (row, taints)): (usize, (&Row, &Taints))| {
            Row::from_fn(|lane| {
                let bytes = taints[lane].as_ref().map_or(0, |taint| taint.bytes);
                let mask = u32::from_le_bytes(std::array::from_fn(|k| (bytes >> k & 1) * u8::MAX));
                row.0[lane] & !mask | value(word, lane) & mask
            })
        };
        trial.run(values.iter().zip(taints).enumerate().map(changed).collect())
    };
    let actual = trial.run(values.to_vec());
    let others = [
        run(&|_, _| 0),
        run(&|_, _| u32::MAX),
        run(&|word, _| (word as u32 & 1).wrapping_neg()),
        run(&|word, _| (!word as u32 & 1).wrapping_neg()),
    ];
    let compared = comparison(instruction, compute, (values, taints));
    let source_lanes = (compute.pipe() == Pipe::Shuffle).then(|| {
        let numbered = std::iter::once(Row::from_fn(|lane| lane as u32)).chain(values[1..].iter().copied());
        trial.run(numbered.collect())[0]
    });
    let taint = |word: usize, lane: usize| {
        let changes = others.iter().fold(0, |all, other| all | other[word].0[lane] ^ actual[word].0[lane]);
        let bytes = (0..4).fold(0, |bytes, k| bytes | u8::from(changes >> (8 * k) & 0xff != 0) << k);
        let from = source_lanes.and_then(|lanes| taints[0][lanes.0[lane] as usize % WARP_SIZE].as_ref());
        let source = from.or_else(|| taints.iter().find_map(|word| word[lane].as_ref()))?;
        let bytes = if compared.contains(lane) { WHOLE } else { bytes };
        Some(Taint { bytes, ..source.clone() }).filter(|_| bytes != 0)
    };
    (0..actual.len()).map(|word| std::array::from_fn(|lane| taint(word, lane))).collect()
}

/// The lanes in which a comparison of tainted values decides the result. No few trials would show that.
fn comparison(
    instruction: &Instruction,
    compute: Compute,
    (values, taints): (&[Row], &[Taints]),
) -> LaneMask {
    let words = match compute.opcode {
        Opcode::SetPredicate | Opcode::SetPredicateExtended | Opcode::SetPredicateF32 => 2,
        Opcode::SetPredicateF64 => 4,
        _ => return LaneMask::NONE,
    };
    LaneMask::from_fn(|lane| {
        let holds = (values[words].0[lane] != 0) != instruction.sources[2].modifier.contains(Modifier::NOT);
        let is_overruled = compute.mode.combine == if holds { Combine::Or } else { Combine::And };
        !is_overruled && taints[..words].iter().any(|word| word[lane].is_some())
    })
}

/// An instruction bound to a frame of its own, with a row for each word of each operand: sources, then results.
struct Trial {
    routine: isa::compute::Routine,
    /// For each row, the predicate that stands in for it.
    predicates: Vec<Option<usize>>,
    lanes: LaneMask,
}

impl Trial {
    fn new(instruction: &Instruction, compute: Compute, lanes: LaneMask) -> Self {
        let (shape, mut predicates, mut slots) = (compute.shape(), Vec::new(), 0..);
        let mut place = |kind: &OperandKind| {
            let row = predicates.len() as u32;
            let slot = if *kind == OperandKind::Predicate { slots.next() } else { None };
            predicates.extend(std::iter::repeat_n(slot, words(*kind)));
            slot.map_or(Location::Row(row), |slot| Location::Predicate(slot as u8))
        };
        let modifiers = instruction.sources.iter().map(|source| source.modifier);
        let sources: Vec<_> = shape.sources.iter().map(&mut place).zip(modifiers).collect();
        let results: Vec<_> = shape.destinations.iter().map(place).collect();
        Self { routine: compute.bind(Simd::SCALAR, &results, &sources), predicates, lanes }
    }

    fn run(&self, mut rows: Vec<Row>) -> Vec<Row> {
        let (sources, mut predicates) = (rows.len(), [LaneMask::NONE; PREDICATE_SLOTS]);
        rows.resize(self.predicates.len(), Row::default());
        let slots = || self.predicates.iter().enumerate().filter_map(|(row, slot)| Some((row, (*slot)?)));
        slots().for_each(|(row, slot)| predicates[slot] = LaneMask::from_fn(|lane| rows[row].0[lane] != 0));
        let (active, written) = (self.lanes, self.lanes);
        self.routine.run(&mut Frame {
            rows: &mut rows,
            predicates: &mut predicates,
            literals: &[],
            active,
            written,
        });
        for (row, slot) in slots() {
            rows[row] = Row::from_fn(|lane| u32::from(predicates[slot].contains(lane)).wrapping_neg());
        }
        rows.split_off(sources)
    }
}

pub(super) fn words(kind: OperandKind) -> usize {
    if let OperandKind::Words(count) = kind { count.into() } else { 1 }
}

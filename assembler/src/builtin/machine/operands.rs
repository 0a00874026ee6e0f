//! Puts into registers the immediates, constants and uniform values that an instruction cannot hold.
//!
//! Hopper's arithmetic reads no constant bank, so there a constant comes through a uniform register if the
//! instruction has a slot for one, and otherwise through a general register. Inside a loop, the register is filled
//! before the loop if there is room. Elsewhere it is filled in the block and reused for a while. A few
//! constants stay in their general registers for the blocks that follow.

use isa::compute::Opcode as Arithmetic;
use isa::{Op, Origin, Pipe, RegisterFile, Space, Width, abi};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::{SmallVec, smallvec};

use super::slots::{Slot, is_short_immediate, is_zero, may_be_uniform, slots};
use crate::builtin::analysis::{Cfg, Liveness};
use crate::builtin::budget::Budget;
use crate::builtin::ir::{BlockId, Destination, Function, Instruction, Opcode, Reg, Source, Word};

/// The uniform registers that may be filled ahead of loops.
const LASTING_UNIFORMS: usize = 24;
/// The general registers of a loop's target that are left for the stack pointer, for alignment and for scheduling.
const MARGIN: u32 = 4;
/// How many filled registers of a file a block remembers, and for how many instructions since their last use.
/// A convergent block also uses some of the lasting uniform registers that are left.
const REMEMBERED: usize = 5;
const REMEMBERED_FOR: usize = 96;
/// The most general registers that keep a constant beyond the block that filled them.
const RESIDENT: u32 = 4;
/// Where sm_90 keeps the descriptor that every global access names.
pub(super) const DESCRIPTOR: [Word; 2] = [
    Word::Constant { bank: abi::LAUNCH_BANK, offset: 0x208 },
    Word::Constant { bank: abi::LAUNCH_BANK, offset: 0x20c },
];

type Words = SmallVec<[Word; 2]>;

/// With `through_uniforms` off, an instruction may read one constant directly, as before Hopper.
pub(crate) fn run(function: &mut Function, cfg: &Cfg, budget: &Budget, through_uniforms: bool) {
    let pressures = Liveness::compute(function, cfg).pressures(function);
    let highest = pressures.iter().copied().max().unwrap_or_default();
    let target = u32::from(budget.snug(highest));
    let mut peaks = vec![0; cfg.loops.len()];
    for block in function.block_ids() {
        cfg.loop_id(block).into_iter().for_each(|id| peaks[id] = peaks[id].max(pressures[block.index()]));
    }
    // The registers of a loop around others are better spent on those.
    for around in &cfg.loops {
        around.parent.into_iter().for_each(|parent| peaks[parent] = u32::MAX - MARGIN);
    }
    let looping =
        function.block_ids().filter(|&block| cfg.depth(block) > 0).flat_map(|block| function[block].writes());
    let written_in_loops = looping.filter(|reg| function.files[reg.index()].is_uniform()).collect();
    let mut this = Legaliser {
        written_in_loops,
        room: peaks.into_iter().map(|peak| target.saturating_sub(peak + MARGIN) as usize).collect(),
        function,
        cfg,
        through_uniforms,
        uniform_room: LASTING_UNIFORMS,
        resident_room: target.saturating_sub(highest + 2 * MARGIN).min(RESIDENT) as usize,
        residents: FxHashMap::default(),
        hoisted: FxHashMap::default(),
        block: Function::ENTRY,
        code: Vec::new(),
        recent: Vec::new(),
        constants: FxHashSet::default(),
    };
    this.function.block_ids().for_each(|block| this.legalise_block(block));
    if through_uniforms {
        load_descriptor(function, cfg);
    }
}

/// The machine ISA's accesses name no descriptor, but the hardware spends an instruction on fetching it.
fn load_descriptor(function: &mut Function, cfg: &Cfg) {
    let is_global = |one: &Instruction| {
        one.pipe() == Pipe::Global
            && !matches!(one.op(), Some(Op::Load(access) | Op::Store(access)) if access.space == Space::Local)
    };
    let users = function.block_ids().filter(|&block| function[block].instructions.iter().any(is_global));
    let Some(mut home) = users.clone().next() else { return };
    for user in users {
        while !cfg.dominates(home, user) || cfg.depth(home) > 0 {
            home = cfg.dominator(home);
        }
    }
    let (_, load) = fill(function, &DESCRIPTOR, RegisterFile::Uniform, function[home].origin);
    let at =
        function[home].instructions.iter().position(is_global).unwrap_or(function[home].instructions.len());
    function[home].instructions.splice(at..at, load);
}

struct Filled {
    words: Words,
    regs: Destination,
    last_use: usize,
}

/// A constant in general registers.
struct Resident {
    home: BlockId,
    regs: Destination,
    /// Whether another block reads it.
    lasts: bool,
}

struct Legaliser<'a> {
    function: &'a mut Function,
    cfg: &'a Cfg,
    through_uniforms: bool,
    /// The general registers that each loop can spare.
    room: Vec<usize>,
    uniform_room: usize,
    resident_room: usize,
    residents: FxHashMap<Words, Resident>,
    /// The uniform registers that a loop writes.
    written_in_loops: FxHashSet<Reg>,
    hoisted: FxHashMap<(BlockId, RegisterFile, Words), Destination>,
    block: BlockId,
    code: Vec<Instruction>,
    /// What the block has filled, the least recently used first.
    recent: Vec<(RegisterFile, Filled)>,
    /// The constants that the block reads.
    constants: FxHashSet<Word>,
}

impl Legaliser<'_> {
    fn legalise_block(&mut self, block: BlockId) {
        (self.block, self.recent) = (block, Vec::new());
        self.constants =
            self.function[block].reads().filter(|word| matches!(word, Word::Constant { .. })).collect();
        for mut instruction in std::mem::take(&mut self.function[block].instructions) {
            self.legalise(&mut instruction);
            // Here another path of the warp may run, and use the same uniform registers.
            if matches!(instruction.pipe(), Pipe::Control | Pipe::Barrier) && self.function[block].may_diverge
            {
                self.recent.retain(|(file, _)| !file.is_uniform());
            }
            self.code.push(instruction);
        }
        self.function[block].instructions = std::mem::take(&mut self.code);
    }

    fn is_uniform(&self, word: Word) -> bool {
        word.reg().is_some_and(|reg| self.function.files[reg.index()].is_uniform())
    }

    fn legalise(&mut self, instruction: &mut Instruction) {
        let slots = slots(instruction);
        let is_scalar = instruction.writes().any(|reg| self.is_uniform(reg.into()));
        let own_file = if is_scalar { RegisterFile::Uniform } else { RegisterFile::General };
        let is_foreign = |this: &Self, source: &Source| {
            !is_scalar && source.words.iter().all(|&word| this.is_uniform(word))
        };
        let claim = |position: &usize| match &instruction.sources[*position] {
            source if slots[*position] != Slot::Shared || is_zero(source) => None,
            source if is_foreign(self, source) => {
                may_be_uniform(&self.function[self.block], source).then_some(3)
            }
            source if is_short_immediate(instruction, source) => Some(2),
            source => source.is_literal().then_some(1),
        };
        let holder = (0..slots.len()).filter(|position| claim(position).is_some()).max_by_key(claim);
        for (position, slot) in slots.into_iter().enumerate() {
            let source = &instruction.sources[position];
            if slot == Slot::Base && self.is_uniform(source.words[0]) {
                instruction.sources.swap(0, 1);
                continue;
            }
            let holds = holder == Some(position);
            let must_move =
                if is_foreign(self, source) { !holds } else { source.is_literal() && !is_zero(source) };
            let stays = is_short_immediate(instruction, source) && (holds || slot == Slot::Immediate);
            if matches!(slot, Slot::Free | Slot::Descriptor)
                || !must_move
                || stays
                || holds && !self.through_uniforms
            {
                continue;
            }
            let file = if holds { RegisterFile::Uniform } else { own_file };
            let words = source.words.clone();
            let resident = if is_scalar { None } else { self.resident(&words, file) };
            let regs = resident.unwrap_or_else(|| self.registers_for(words, file, instruction.origin));
            instruction.sources[position].words = regs.into_iter().map(Word::Reg).collect();
        }
    }

    fn registers_for(&mut self, words: Words, file: RegisterFile, origin: Origin) -> Destination {
        // One instruction can fetch a constant together with its neighbour.
        if let [Word::Constant { bank, offset }] = words[..]
            && file.is_uniform()
            && self.constants.contains(&Word::Constant { bank, offset: offset ^ 4 })
        {
            let pair = [0, 4].map(|word| Word::Constant { bank, offset: (offset & !4) + word });
            return smallvec![self.registers_for(pair.into(), file, origin)[(offset / 4 % 2) as usize]];
        }
        self.hoist(&words, file, origin).unwrap_or_else(|| self.fill_here(words, file, origin))
    }

    /// The general registers in which an earlier block left a constant. A request for uniform ones takes them only
    /// if that costs nothing more.
    fn resident(&mut self, words: &Words, file: RegisterFile) -> Option<Destination> {
        let resident = self.residents.get_mut(words)?;
        if resident.home == self.block || !self.cfg.dominates(resident.home, self.block) {
            return None;
        }
        if !resident.lasts {
            self.resident_room =
                self.resident_room.checked_sub(words.len()).filter(|_| !file.is_uniform())?;
            self.room.iter_mut().for_each(|room| *room = room.saturating_sub(words.len()));
            resident.lasts = true;
        }
        Some(resident.regs.clone())
    }

    fn hoist(&mut self, words: &Words, file: RegisterFile, origin: Origin) -> Option<Destination> {
        if words.iter().any(|word| word.reg().is_some_and(|reg| self.written_in_loops.contains(&reg))) {
            return None;
        }
        let around = std::iter::successors(self.cfg.loop_id(self.block), |&id| self.cfg.loops[id].parent);
        let around: SmallVec<[usize; 4]> = around.take(4).collect();
        let preheader = |id: usize| self.cfg.dominator(self.cfg.loops[id].header);
        let home = if file.is_uniform() {
            let above = std::iter::successors(Some(preheader(*around.last()?)), |&block| {
                Some(self.cfg.dominator(block))
            });
            above
                .take(32)
                .find(|&block| !self.function[block].may_diverge)
                .filter(|_| Source::tuple(words.clone()).bits().is_none())?
        } else {
            let earlier =
                around.iter().find_map(|&id| self.hoisted.get(&(preheader(id), file, words.clone())));
            if let Some(regs) = earlier {
                return Some(regs.clone());
            }
            let left = around.iter().take_while(|&&id| self.room[id] >= words.len()).count();
            around[..left].iter().for_each(|&id| self.room[id] -= words.len());
            preheader(around[left.checked_sub(1)?])
        };
        let key = (home, file, words.clone());
        if !self.hoisted.contains_key(&key) {
            if file.is_uniform() {
                self.uniform_room = self.uniform_room.checked_sub(words.len())?;
            }
            let (regs, code) = fill(self.function, words, file, origin);
            self.function[home].instructions.extend(code);
            self.hoisted.insert(key.clone(), regs);
        }
        self.hoisted.get(&key).cloned()
    }

    fn fill_here(&mut self, words: Words, file: RegisterFile, origin: Origin) -> Destination {
        let last_use = self.code.len();
        self.recent.retain(|(_, filled)| last_use - filled.last_use <= REMEMBERED_FOR);
        let regs =
            match self.recent.iter().position(|(other, filled)| *other == file && filled.words == words) {
                Some(at) => self.recent.remove(at).1.regs,
                None => {
                    let (regs, code) = fill(self.function, &words, file, origin);
                    self.code.extend(code);
                    if !file.is_uniform() && matches!(words[0], Word::Constant { .. }) {
                        self.residents.insert(
                            words.clone(),
                            Resident { home: self.block, regs: regs.clone(), lasts: false },
                        );
                    }
                    regs
                }
            };
        let alike: SmallVec<[usize; REMEMBERED]> =
            (0..self.recent.len()).filter(|&at| self.recent[at].0 == file).collect();
        let is_roomy = file.is_uniform() && !self.function[self.block].may_diverge;
        if alike.len() >= REMEMBERED + if is_roomy { self.uniform_room / 3 } else { 0 } {
            self.recent.remove(alike[0]);
        }
        self.recent.push((file, Filled { words, regs: regs.clone(), last_use }));
        regs
    }
}

/// New registers, and the code that gives them a literal.
pub(super) fn fill(
    function: &mut Function,
    words: &[Word],
    file: RegisterFile,
    origin: Origin,
) -> (Destination, Vec<Instruction>) {
    let regs: Destination = words.iter().map(|_| function.new_reg(file)).collect();
    let is_pair = words.len() == 2;
    let code = match words[0] {
        Word::Constant { .. } if file.is_uniform() => {
            let opcode: Opcode = if is_pair { Arithmetic::Move64 } else { Arithmetic::Move }.into();
            vec![Instruction::new(opcode, [regs.clone()], [Source::tuple(words.iter().copied())], origin)]
        }
        Word::Constant { bank, offset } => {
            let load = Op::LoadConstant { bank, width: if is_pair { Width::B64 } else { Width::B32 } };
            vec![Instruction::new(
                load,
                [regs.clone()],
                [0.into(), 0.into(), Source::wide(offset.into())],
                origin,
            )]
        }
        _ => regs.iter().zip(words).map(|(&reg, &word)| Instruction::copy(reg, word, origin)).collect(),
    };
    (regs, code)
}

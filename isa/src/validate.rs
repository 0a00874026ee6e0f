//! Checks everything that an engine relies on, so that no program can make it index out of range.

use crate::abi::{BANK_BYTES, BLOCK_BARRIERS, LAUNCH_BANK, PARAMETERS, USER_BANK};
use crate::{
    Initialiser, Instruction, Kernel, Modifier, Op, Operand, OperandKind, Pc, Program, Register,
    RegisterFile, Resize, Value,
};

/// Why a kernel or a program cannot run.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Invalid {
    /// The instruction at fault, if it is one.
    pub pc: Option<Pc>,
    /// The cause.
    pub message: String,
}

type Check = Result<(), String>;

fn require(holds: bool, message: impl FnOnce() -> String) -> Check {
    if holds { Ok(()) } else { Err(message()) }
}

impl Program {
    /// Checks its variables and each of its kernels.
    pub fn validate(&self) -> Result<(), Invalid> {
        self.kernels.iter().try_for_each(Kernel::validate)?;
        self.check_data().map_err(|message| Invalid { pc: None, message })
    }

    fn check_data(&self) -> Check {
        for variable in &self.variables {
            let end =
                variable.constant_offset.map_or(0, |offset| variable.bytes.saturating_add(offset.into()));
            require(end <= BANK_BYTES.into(), || {
                format!("`{}` does not fit in the {BANK_BYTES} bytes of constant memory", variable.name)
            })?;
            self.check_initialiser(&variable.initialiser, variable.bytes, &variable.name)?;
        }
        for bank in self.kernels.iter().flat_map(|kernel| &kernel.banks) {
            self.check_initialiser(&bank.initialiser, BANK_BYTES.into(), &format!("c[{}]", bank.bank))?;
        }
        let mut lines =
            self.kernels.iter().flat_map(|kernel| &kernel.origins).filter_map(|origin| origin.source);
        require(lines.all(|line| (line.file as usize) < self.files.len()), || {
            "a source line names a file that is not declared".into()
        })
    }

    fn check_initialiser(&self, initialiser: &Initialiser, room: u64, name: &str) -> Check {
        let mut relocations = initialiser.relocations.iter();
        let ends = relocations.clone().map(|relocation| relocation.offset.saturating_add(8));
        require(ends.chain([initialiser.bytes.len() as u64]).all(|end| end <= room), || {
            format!("the initial value of `{name}` is longer than its {room} bytes")
        })?;
        require(relocations.all(|relocation| (relocation.variable.0 as usize) < self.variables.len()), || {
            format!("`{name}` holds the address of a variable that is not declared")
        })
    }
}

impl Kernel {
    /// Checks that every operand fits its instruction and exists, and that no thread can run past the code.
    pub fn validate(&self) -> Result<(), Invalid> {
        if self.peak_registers() > self.registers {
            return Self { registers: self.peak_registers(), ..self.clone() }.validate();
        }
        self.check_resources().map_err(|message| Invalid { pc: None, message })?;
        for (pc, instruction) in (0..).map(Pc).zip(&self.code) {
            let is_last = pc.next().index() == self.code.len();
            let stays_inside = require(!is_last || instruction.never_falls_through(), || {
                "threads would run past the end of the kernel: end it with `exit`".into()
            });
            self.check(instruction).and(stays_inside).map_err(|message| Invalid { pc: Some(pc), message })?;
        }
        Ok(())
    }

    /// The most general registers that a thread ever has.
    fn peak_registers(&self) -> u32 {
        let resizes = self.code.iter().filter(|one| one.op == Op::ResizeRegisters(Resize::Increase));
        let counts = resizes.filter_map(|one| match one.sources.first()?.value {
            Value::Immediate(count) => Some(count.min(RegisterFile::General.size().into()) as u32),
            _ => None,
        });
        counts.fold(self.registers, u32::max)
    }

    fn check_resources(&self) -> Check {
        require(!self.code.is_empty(), || format!("`{}` has no instructions", self.signature.name))?;
        require(self.origins.len() == self.code.len(), || "each instruction needs one origin".into())?;
        require(self.counters.iter().all(crate::CounterUse::is_valid), || {
            format!("there are only {} dependence counters, numbered from 0", crate::CounterUse::COUNTERS)
        })?;
        let most = RegisterFile::General.size();
        require(self.registers <= most.into(), || format!("a thread has at most {most} registers"))?;
        require(self.barriers as usize <= BLOCK_BARRIERS, || {
            format!("a block has {BLOCK_BARRIERS} barriers")
        })?;
        let mut end = 0;
        for parameter in &self.signature.parameters {
            require(parameter.offset >= end, || {
                format!("`{}` overlaps an earlier parameter", parameter.name)
            })?;
            end = parameter.offset.saturating_add(parameter.bytes);
        }
        let room = BANK_BYTES - PARAMETERS;
        require(end <= room, || format!("the parameters take more than {room} bytes"))?;
        self.banks.iter().enumerate().try_for_each(|(position, bank)| {
            let is_taken = self.banks[..position].iter().any(|other| other.bank == bank.bank);
            require(!is_taken && ![LAUNCH_BANK, USER_BANK].contains(&bank.bank), || {
                format!("constant bank {} is already in use", bank.bank)
            })
        })
    }

    fn check(&self, instruction: &Instruction) -> Check {
        let Instruction { guard, op, destinations, sources } = instruction;
        match *op {
            Op::Compute(compute) => require(compute.is_valid(), || format!("there is no {compute:?}"))?,
            Op::Matrix(matrix) => require(matrix.is_valid(), || format!("there is no `{matrix}`"))?,
            Op::LoadConstant { bank, .. } => self.check_bank(bank)?,
            _ => {}
        }
        let shape = op.shape();
        require(
            (destinations.len(), sources.len()) == (shape.destinations.len(), shape.sources.len()),
            || {
                format!(
                    "`{op}` takes {} destinations and {} sources",
                    shape.destinations.len(),
                    shape.sources.len()
                )
            },
        )?;
        guard.map_or(Ok(()), |guard| self.check_register(guard.predicate, OperandKind::Predicate))?;
        for (destination, &kind) in destinations.iter().zip(&shape.destinations) {
            destination.map_or(Ok(()), |register| self.check_register(register, kind))?;
        }
        for (position, (source, &kind)) in sources.iter().zip(&shape.sources).enumerate() {
            self.check_value(source.value, kind)?;
            check_form(*op, position, *source)?;
        }
        check_uniformity(instruction)
    }

    fn check_value(&self, value: Value, kind: OperandKind) -> Check {
        match (value, kind) {
            (Value::Register(register), _) => self.check_register(register, kind),
            (Value::Immediate(_), OperandKind::Words(_) | OperandKind::Address)
            | (Value::Immediate(0 | 1), OperandKind::Predicate) => Ok(()),
            (Value::Constant { bank, offset }, OperandKind::Words(words)) => {
                self.check_bank(bank)?;
                require(offset.is_multiple_of(4) && offset <= BANK_BYTES - 4 * u32::from(words), || {
                    format!("a constant's offset is a multiple of 4 below {BANK_BYTES}, but this is {offset}")
                })
            }
            (Value::Code(pc), OperandKind::Label | OperandKind::Words(_)) => {
                require(pc.index() < self.code.len(), || "the label has no instruction after it".into())
            }
            _ => Err(format!("expected {kind}, found `{}`", Operand::from(value))),
        }
    }

    fn check_bank(&self, bank: u8) -> Check {
        let exists =
            [LAUNCH_BANK, USER_BANK].contains(&bank) || self.banks.iter().any(|own| own.bank == bank);
        require(exists, || format!("the kernel has no constant bank {bank}"))
    }

    fn check_register(&self, register: Register, kind: OperandKind) -> Check {
        use RegisterFile::{Convergence, General, Predicate, Uniform, UniformPredicate};
        let fits = match (kind, register.file) {
            (OperandKind::Words(words), General | Uniform) => register.count == words,
            (OperandKind::Address, General | Uniform) => matches!(register.count, 1 | 2),
            (OperandKind::Predicate, Predicate | UniformPredicate)
            | (OperandKind::Convergence, Convergence) => register.count == 1,
            _ => false,
        };
        require(fits, || format!("expected {kind}, found `{register}`"))?;
        let size = if register.file == General { self.registers } else { register.file.size().into() };
        require(u32::from(register.index) + u32::from(register.count) <= size, || {
            format!("`{register}` is out of range: there are {size} such registers")
        })
    }
}

/// Checks what an instruction demands of a source beyond its kind.
fn check_form(op: Op, position: usize, source: Operand) -> Check {
    let needs_immediate = matches!(op, Op::Compute(compute) if compute.needs_immediate(position));
    let is_contradictory = source.modifier.contains(Modifier::NEGATE | Modifier::NOT);
    require(
        (source.modifier.is_empty() || op.accepts(position).contains(source.modifier)) && !is_contradictory,
        || format!("`{op}` does not take the modifier of `{source}` in that place"),
    )?;
    match (op, position, source.value) {
        (Op::Barrier(_), 0, Value::Immediate(number)) => {
            require(number < BLOCK_BARRIERS as u64, || format!("a block has {BLOCK_BARRIERS} barriers"))
        }
        (_, _, Value::Immediate(_)) => Ok(()),
        _ => require(!needs_immediate, || format!("`{op}` needs a number in place of `{source}`")),
    }
}

/// A uniform register is written in every lane, so every lane must compute the same.
fn check_uniformity(instruction: &Instruction) -> Check {
    let is_uniform = |register: Register| register.file.is_uniform();
    let Some(uniform) = instruction.writes().find(|&register| is_uniform(register)) else { return Ok(()) };
    let looks_across = matches!(instruction.op, Op::Compute(compute) if !compute.is_pure());
    require(!matches!(instruction.op, Op::Texture(_) | Op::Service(_) | Op::Matrix(_)), || {
        format!("`{}` cannot write a uniform register", instruction.op)
    })?;
    let is_outcome = |register: Register| looks_across && register.file == RegisterFile::Predicate;
    require(instruction.writes().all(|register| is_uniform(register) || is_outcome(register)), || {
        "the results are partly uniform and partly not".into()
    })?;
    let reads_uniform = instruction.sources.iter().filter_map(|source| source.register()).all(is_uniform);
    require(reads_uniform || looks_across, || {
        format!("`{uniform}` is uniform, but a source may differ between lanes")
    })
}

//! SASS's operands as nvdisasm writes them.

use isa::{Modifier, Operand, OperandKind, Register, RegisterFile, Value};

/// An operand whose width is not yet known: the instruction that takes it decides.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Argument<'a> {
    pub form: Form<'a>,
    pub modifier: Modifier,
    /// Whether it picks the second byte of a half.
    pub is_odd_byte: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Form<'a> {
    /// With no number, `RZ` or `PT`.
    Register(RegisterFile, Option<u16>),
    Integer(i64),
    /// The bits of a single, of two halves, or of the upper word of a double.
    Float(u32),
    /// A constant at a fixed offset, or what a label or a relocation comes to.
    Value(Value),
    /// What is between the brackets, and the bank if it is a constant's.
    Address(Option<u8>, &'a str),
    /// `SR_TID.X`, `PR`, `2D` and the like.
    Name(&'a str),
}

impl<'a> From<Form<'a>> for Argument<'a> {
    fn from(form: Form<'a>) -> Self {
        Self { form, modifier: Modifier::empty(), is_odd_byte: false }
    }
}

impl From<Operand> for Argument<'_> {
    fn from(operand: Operand) -> Self {
        Self { modifier: operand.modifier, ..Form::Value(operand.value).into() }
    }
}

impl<'a> Argument<'a> {
    /// Zero, the predicate that is false, or a result that is discarded.
    pub(super) const ZERO: Self = Self::integer(0);
    pub(super) const TRUE: Self = Self::integer(1);

    pub(super) const fn integer(number: i64) -> Self {
        Self { form: Form::Integer(number), modifier: Modifier::empty(), is_odd_byte: false }
    }

    /// `immediate` is the instruction's own, which any floating-point number in its text stands for.
    pub(super) fn parse(text: &'a str, immediate: u32) -> Option<Self> {
        if let Some(number) = integer(text) {
            return Some(Self::integer(number));
        }
        if text.starts_with("SR") || ["PR", "UPR", "1D", "2D", "SB0", "Rpc.LO", "Rpc.HI"].contains(&text) {
            return Some(Form::Name(text).into());
        }
        // A bulk copy's cache policy.
        if text.starts_with("desc[") && text.matches('[').count() == 1 {
            return Some(Form::Name(text).into());
        }
        if super::matrix::is_name(text) {
            return Some(Form::Name(text).into());
        }
        if text.parse::<f64>().is_ok() || text.ends_with("NAN") {
            return Some(Form::Float(immediate).into());
        }
        let bare = text.trim_start_matches(['-', '~', '!', '|']);
        let prefix = &text[..text.len() - bare.len()];
        let end = bare.rfind(']').map(|bracket| bracket + 1).or(bare.find(['.', '|'])).unwrap_or(bare.len());
        let mut argument = Self::from(form(&bare[..end])?);
        argument.modifier.set(Modifier::NEGATE, prefix.contains('-'));
        argument.modifier.set(Modifier::NOT, prefix.contains(['~', '!']));
        argument.modifier.set(Modifier::ABSOLUTE, prefix.contains('|'));
        for suffix in bare[end..].split(['.', '|', ' ']) {
            argument.is_odd_byte |= matches!(suffix, "B1" | "B3");
            argument.modifier |= match suffix {
                "H0_H0" => Modifier::LOW_HALF,
                "H1_H1" | "H1" | "B2" | "B3" => Modifier::HIGH_HALF,
                "" | "reuse" | "SIGN" | "H1_H0" | "H0" | "B0" | "B1" | "64" => Modifier::empty(),
                // The only layouts that a matrix product has.
                "ROW" | "COL" => Modifier::empty(),
                // How far `I2IP` shifts its third source, which follows from the type.
                "24" | "28" => Modifier::empty(),
                _ => return None,
            };
        }
        Some(argument)
    }

    pub(super) fn is_predicate(&self) -> bool {
        matches!(self.form, Form::Register(RegisterFile::Predicate | RegisterFile::UniformPredicate, _))
    }

    /// Whether it is `RZ` or `PT`, whatever its modifier.
    pub(super) fn is_constant_register(&self) -> bool {
        matches!(self.form, Form::Register(_, None))
    }

    pub(super) fn as_integer(&self) -> Option<i64> {
        if let Form::Integer(number) = self.form { Some(number) } else { None }
    }

    /// As a result; `Some(None)` is one that is discarded.
    pub(super) fn destination(self, kind: OperandKind) -> Option<Option<Register>> {
        match self.form {
            Form::Register(file, index) => {
                Some(index.map(|index| Register { file, index, count: words(kind) }))
            }
            Form::Integer(0) => Some(None),
            _ => None,
        }
    }

    pub(super) fn source(self, kind: OperandKind) -> Option<Operand> {
        let is_word = kind == OperandKind::Words(1);
        let value = match self.form {
            Form::Register(file, Some(index)) => {
                Value::Register(Register { file, index, count: words(kind) })
            }
            Form::Register(_, None) if self.is_predicate() => {
                return Some(Operand::immediate((!self.modifier.contains(Modifier::NOT)).into()));
            }
            Form::Register(_, None) if self.modifier == Modifier::NOT && is_word => {
                return Some(Operand::immediate(u32::MAX.into()));
            }
            Form::Register(_, None) => Value::Immediate(0),
            Form::Integer(number) => {
                Value::Immediate(if is_word { (number as u32).into() } else { number as u64 })
            }
            Form::Float(bits) => Value::Immediate(u64::from(bits) << if is_word { 0 } else { 32 }),
            Form::Value(value) => value,
            Form::Address(..) | Form::Name(_) => return None,
        };
        Some(Operand { value, modifier: self.modifier })
    }

    /// The general register, the uniform register and the offset of an address whose registers are
    /// `implied` words wide unless they say otherwise.
    pub(super) fn address(self, implied: u8) -> Option<[Self; 3]> {
        let mut parts = [Operand::ZERO; 3];
        let terms = match self.form {
            Form::Value(Value::Constant { offset, .. }) => {
                return Some([0, 0, offset.into()].map(Self::integer));
            }
            Form::Address(_, terms) => terms.split('+'),
            _ => return None,
        };
        for term in terms {
            let (name, count) = match term.trim_end_matches(".reuse").split_once('.') {
                None => (term.trim_end_matches(".reuse"), implied),
                Some((name, "64")) => (name, 2),
                Some((name, "U32")) => (name, 1),
                Some(_) => return None,
            };
            match register(name) {
                Some((file, Some(index))) => {
                    parts[usize::from(file.is_uniform())] = Register { file, index, count }.into()
                }
                Some((_, None)) => {}
                None => parts[2] = Operand::immediate(integer(name)? as u64),
            }
        }
        Some(parts.map(Self::from))
    }
}

fn words(kind: OperandKind) -> u8 {
    if let OperandKind::Words(words) = kind { words } else { 1 }
}

fn integer(text: &str) -> Option<i64> {
    let (sign, digits) = text.strip_prefix('-').map_or((1, text), |digits| (-1, digits));
    Some(sign * i64::from_str_radix(digits.strip_prefix("0x")?, 16).ok()?)
}

fn register(name: &str) -> Option<(RegisterFile, Option<u16>)> {
    let (prefix, number) = name.split_at(name.find(|c: char| c.is_ascii_digit() || "ZT".contains(c))?);
    let file = match prefix {
        "R" => RegisterFile::General,
        "UR" => RegisterFile::Uniform,
        "P" => RegisterFile::Predicate,
        "UP" => RegisterFile::UniformPredicate,
        "B" => RegisterFile::Convergence,
        _ => return None,
    };
    Some((file, if matches!(number, "Z" | "T") { None } else { Some(number.parse().ok()?) }))
}

fn form(text: &str) -> Option<Form<'_>> {
    let Some((before, inside)) = text.strip_suffix(']').and_then(|text| text.rsplit_once('[')) else {
        return register(text).map(|(file, index)| Form::Register(file, index));
    };
    // A global access names a descriptor, which holds only cache policy.
    if before.is_empty() || before.starts_with("desc[") {
        return Some(Form::Address(None, inside));
    }
    let bank = integer(before.strip_prefix("c[")?.trim_end().strip_suffix(']')?)?.try_into().ok()?;
    Some(match if matches!(inside, "RZ" | "URZ") { Some(0) } else { integer(inside) } {
        // The field is 16 bits wide and is printed with a sign.
        Some(offset) => Form::Value(Value::Constant { bank, offset: (offset as u16).into() }),
        None => Form::Address(Some(bank), inside),
    })
}

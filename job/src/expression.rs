//! Arithmetic on a workload's parameters, such as `ceil_div(n, 256)`.
//!
//! Expressions are evaluated as they are parsed. Where a floating-point number is wanted all arithmetic is
//! real, so that `f32:1/n` is not zero; elsewhere it is exact, on whole numbers.

use std::collections::BTreeMap;

use crate::error::refuse;
use crate::{Element, Error, Number, Result, suggestion};

/// Named whole numbers.
pub type Parameters = BTreeMap<String, i64>;

const MOST_NESTING: usize = 64;
/// The binary operators, from the loosest binding to the tightest, as in C.
const OPERATORS: [&[&str]; 3] = [&["<<", ">>"], &["+", "-"], &["*", "/", "%"]];
const FUNCTIONS: [&str; 3] = ["ceil_div", "min", "max"];

/// A value for an element of this type.
pub(crate) fn number(text: &str, element: Element, parameters: &Parameters) -> Result<Number> {
    Parser { rest: text, parameters, figures: &BTreeMap::new(), real: element.is_float(), depth: 0 }.all()
}

/// Real arithmetic on parameters and on named `figures`, such as a run's counters, whose names may hold dots.
pub fn formula(text: &str, parameters: &Parameters, figures: &BTreeMap<String, f64>) -> Result<f64> {
    Parser { rest: text, parameters, figures, real: true, depth: 0 }.all().map(Number::to_f64)
}

/// A whole number.
pub(crate) fn integer(text: &str, parameters: &Parameters) -> Result<i128> {
    match number(text, Element::I64, parameters)? {
        Number::Integer(integer) => Ok(integer),
        Number::Float(_) => refuse!("`{}` is not a whole number", text.trim()),
    }
}

/// A parameter's value.
pub(crate) fn parameter(text: &str, parameters: &Parameters) -> Result<i64> {
    Element::I64.encode(number(text, Element::I64, parameters)?).map(|bits| bits as i64)
}

/// Reads `NAME=N`.
pub fn parse_parameter(text: &str) -> Result<(String, i64)> {
    match text.split_once('=') {
        Some((name, value)) if is_name(name.trim()) => {
            Ok((name.trim().to_owned(), parameter(value, &Parameters::new())?))
        }
        _ => refuse!("expected NAME=N, such as n=512"),
    }
}

/// A size or a count.
pub(crate) fn count<T: TryFrom<i128>>(text: &str, parameters: &Parameters) -> Result<T> {
    let value = integer(text, parameters)?;
    let problem = if value < 0 { "negative" } else { "too large" };
    T::try_from(value).map_err(|_| Error::new(format!("{value} is {problem}")))
}

/// Replaces each `{EXPRESSION}` in a name with its value.
pub(crate) fn fill_in(name: &str, parameters: &Parameters) -> Result<String> {
    let mut pieces = name.split('{');
    let start = pieces.next().unwrap_or_default().to_owned();
    pieces.try_fold(start, |filled, piece| match piece.split_once('}') {
        Some((expression, rest)) => Ok(format!("{filled}{}{rest}", integer(expression, parameters)?)),
        None => refuse!("expected `}}` after `{{{piece}`"),
    })
}

/// The items of a list, split at the commas outside parentheses. A comma may follow the last.
pub(crate) fn split_list(text: &str) -> Vec<&str> {
    let mut depth = 0i64;
    let at_top_comma = |c| {
        depth += i64::from(c == '(') - i64::from(c == ')');
        c == ',' && depth == 0
    };
    text.trim().split_terminator(at_top_comma).map(str::trim).collect()
}

pub(crate) fn is_name(text: &str) -> bool {
    text.starts_with(|c: char| c.is_alphabetic() || c == '_')
        && text.chars().all(|c| c.is_alphanumeric() || c == '_')
}

struct Parser<'a> {
    rest: &'a str,
    parameters: &'a Parameters,
    figures: &'a BTreeMap<String, f64>,
    real: bool,
    depth: usize,
}

impl<'a> Parser<'a> {
    fn all(mut self) -> Result<Number> {
        let value = self.binary(0)?;
        match self.rest.trim() {
            "" => Ok(value),
            rest => refuse!("expected an operator before `{rest}`"),
        }
    }

    fn eat(&mut self, token: &str) -> bool {
        self.rest = self.rest.trim_start();
        self.rest.strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    fn expect(&mut self, token: &str) -> Result<()> {
        if self.eat(token) { Ok(()) } else { Err(self.expected(&format!("`{token}`"))) }
    }

    fn expected(&self, what: &str) -> Error {
        match self.rest.trim() {
            "" => Error::new(format!("expected {what} at the end")),
            rest => Error::new(format!("expected {what} before `{rest}`")),
        }
    }

    fn binary(&mut self, level: usize) -> Result<Number> {
        let Some(operators) = OPERATORS.get(level) else { return self.nested_operand() };
        let mut value = self.binary(level + 1)?;
        while let Some(operator) = operators.iter().find(|operator| self.eat(operator)) {
            value = apply(operator, value, self.binary(level + 1)?)?;
        }
        Ok(value)
    }

    fn nested_operand(&mut self) -> Result<Number> {
        if self.depth == MOST_NESTING {
            refuse!("the expression nests deeper than the limit of {MOST_NESTING}");
        }
        self.depth += 1;
        let value = self.operand();
        self.depth -= 1;
        value
    }

    fn operand(&mut self) -> Result<Number> {
        if self.eat("-") {
            return match self.nested_operand()? {
                Number::Float(float) => Ok(Number::Float(-float)),
                integer => apply("-", Number::Integer(0), integer),
            };
        }
        if self.eat("+") {
            return self.nested_operand();
        }
        if self.eat("(") {
            let value = self.binary(0)?;
            return self.expect(")").map(|()| value);
        }
        let value = match self.word() {
            "" => return Err(self.expected("a number")),
            function if FUNCTIONS.contains(&function) => self.call(function)?,
            word => self.value_of(word)?,
        };
        Ok(if self.real { Number::Float(value.to_f64()) } else { value })
    }

    /// A name or a number. The sign of an exponent belongs to its number.
    fn word(&mut self) -> &'a str {
        let is_decimal =
            self.rest.starts_with(|c: char| c.is_ascii_digit() || c == '.') && !self.rest.starts_with("0x");
        let mut previous = ' ';
        let ends = |c: char| {
            let is_sign = is_decimal && "+-".contains(c) && "eE".contains(previous);
            previous = c;
            !(c.is_alphanumeric() || "_.".contains(c) || is_sign)
        };
        let (word, rest) = self.rest.split_at(self.rest.find(ends).unwrap_or(self.rest.len()));
        self.rest = rest;
        word
    }

    fn call(&mut self, function: &str) -> Result<Number> {
        self.expect("(")?;
        let left = self.binary(0)?;
        self.expect(",")?;
        let right = self.binary(0)?;
        self.expect(")")?;
        apply(function, left, right)
    }

    fn value_of(&self, word: &str) -> Result<Number> {
        if let Some(&value) = self.parameters.get(word) {
            return Ok(Number::Integer(value.into()));
        }
        if let Some(&value) = self.figures.get(word) {
            return Ok(Number::Float(value));
        }
        let digits = word.replace('_', "");
        let hexadecimal = digits.strip_prefix("0x").map(|digits| i128::from_str_radix(digits, 16));
        if let Ok(integer) = hexadecimal.unwrap_or_else(|| digits.parse()) {
            return Ok(Number::Integer(integer));
        }
        match digits.parse::<f64>() {
            Ok(float) if self.real => Ok(Number::Float(float)),
            // Such as 1e6.
            Ok(float) if float.fract() == 0.0 && float.abs() < 1e15 => Ok(Number::Integer(float as i128)),
            Ok(_) => refuse!("`{word}` is not a whole number"),
            Err(_) if !self.figures.is_empty() => {
                let names = self.figures.keys().chain(self.parameters.keys()).map(String::as_str);
                refuse!("`{word}` is neither a counter nor a parameter; {}", suggestion(word, names))
            }
            Err(_) if is_name(word) && !self.parameters.is_empty() => {
                let hint = suggestion(word, self.parameters.keys().map(String::as_str));
                refuse!("`{word}` is not a parameter; {hint}")
            }
            Err(_) => refuse!("`{word}` is not a number"),
        }
    }
}

fn apply(operator: &str, left: Number, right: Number) -> Result<Number> {
    let (Number::Integer(a), Number::Integer(b)) = (left, right) else {
        return Ok(Number::Float(apply_real(operator, left.to_f64(), right.to_f64())));
    };
    let power_of_two = || u32::try_from(b).ok().and_then(|bits| 2i128.checked_pow(bits));
    let value = match operator {
        "/" | "%" | "ceil_div" if b == 0 => refuse!("{a} is divided by zero"),
        "+" => a.checked_add(b),
        "-" => a.checked_sub(b),
        "*" => a.checked_mul(b),
        "/" => a.checked_div(b),
        "%" => a.checked_rem(b),
        "<<" => power_of_two().and_then(|power| a.checked_mul(power)),
        ">>" => power_of_two().map(|power| a.div_euclid(power)),
        "ceil_div" => a.checked_div(b).map(|whole| whole + i128::from(a % b != 0 && (a < 0) == (b < 0))),
        "min" => Some(a.min(b)),
        _ => Some(a.max(b)),
    };
    value.map(Number::Integer).ok_or_else(|| Error::new(format!("{a} {operator} {b} is out of range")))
}

fn apply_real(operator: &str, a: f64, b: f64) -> f64 {
    match operator {
        "+" => a + b,
        "-" => a - b,
        "*" => a * b,
        "/" => a / b,
        "%" => a % b,
        "<<" => a * 2f64.powi(b as i32),
        ">>" => a / 2f64.powi(b as i32),
        "ceil_div" => (a / b).ceil(),
        "min" => a.min(b),
        _ => a.max(b),
    }
}

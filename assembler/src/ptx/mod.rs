//! PTX as text: tokens, syntax tree and parser.
//!
//! The grammar here knows no instruction. Every one is an opcode, modifiers and operands, so a file
//! with instructions that we lack still parses, and only `lower` gives them meaning.

pub(crate) mod ast;
mod constant;
mod lexer;
mod parser;
mod types;

pub(crate) use constant::Constant;
pub(crate) use lexer::words;
pub(crate) use parser::{parse_body, parse_module};
pub(crate) use types::{Class, Space, Type};

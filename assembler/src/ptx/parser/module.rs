//! The top level of a file: its header, and functions up to their bodies.

use super::{Parser, Token};
use crate::diagnostic::{Error, Result};
use crate::ptx::ast::{Function, Module, Tuning, Variable};

const DIRECTIVES: [&str; 13] = [
    ".address_size",
    ".alias",
    ".const",
    ".entry",
    ".extern",
    ".file",
    ".func",
    ".global",
    ".shared",
    ".target",
    ".version",
    ".visible",
    ".weak",
];

const TUNING: [&str; 5] = [".maxnreg", ".maxntid", ".reqntid", ".minnctapersm", ".reqnctapercluster"];

impl<'s> Parser<'s> {
    pub(super) fn module(mut self) -> Result<Module<'s>> {
        self.check_is_ptx()?;
        let mut module = Module::default();
        while self.token != Token::End {
            self.item(&mut module)?;
        }
        self.files.sort();
        Ok(Module { files: self.files, ..module })
    }

    /// Names the usual things that are given in place of PTX.
    fn check_is_ptx(&self) -> Result<()> {
        let text = self.lexer.source();
        let not_ptx = |what: &str| Error::new(self.span, format!("this is not PTX: it looks like {what}"));
        let start = &text[..text.floor_char_boundary(16)];
        match self.token {
            Token::End => {
                Err(Error::new(self.after_previous(), "the file is empty: expected PTX with an `.entry`"))
            }
            _ if start.contains('\0') => Err(not_ptx("a binary or UTF-16 file")
                .with_help("PTX is text: save it as UTF-8, or take it from a binary with `cuobjdump -ptx`")),
            Token::Dotted => Ok(()),
            _ if text.contains("__global__") || text.contains("#include") => Err(not_ptx("CUDA C++ source")
                .with_help("give the file a name that ends in `.cu`, or compile it with `nvcc -ptx`")),
            _ => Err(self.expected("a PTX directive such as `.version`")),
        }
    }

    fn item(&mut self, module: &mut Module<'s>) -> Result<()> {
        match self.text() {
            ";" => drop(self.advance()),
            ".version" => {
                // Any version will do: what a newer one adds is refused where it is used.
                self.advance();
                self.expect(Token::Number, "a version such as `8.0`")?;
            }
            ".target" => {
                self.advance();
                self.expect(Token::Name, "a target such as `sm_90`")?;
                while self.eat(Token::Comma) {
                    module.is_debug |= self.expect(Token::Name, "a target option")?.text == "debug";
                }
            }
            ".address_size" => {
                self.advance();
                if self.count("`64`")? != 64 {
                    let error = Error::new(self.previous, "only 64-bit addresses are supported");
                    return Err(error.with_help("compile with `-m64`"));
                }
            }
            ".alias" => {
                self.advance();
                let alias = self.expect(Token::Name, "a function's name")?;
                self.expect(Token::Comma, "`,`")?;
                module.aliases.push((alias, self.expect(Token::Name, "a function's name")?));
            }
            ".file" => self.file()?,
            ".loc" => drop(self.location()?),
            ".pragma" => drop(self.pragma()?),
            ".section" => self.skip_section()?,
            _ => self.definition(module)?,
        }
        Ok(())
    }

    /// `.file N ["DIRECTORY"] "PATH" [, TIME, SIZE]`
    pub(super) fn file(&mut self) -> Result<()> {
        self.advance();
        let number = self.count("a file number")?;
        let mut path = unquote(self.expect(Token::String, "a file name in quotes")?.text);
        if self.token == Token::String {
            path = std::path::Path::new(&path).join(unquote(self.advance().text)).display().to_string();
        }
        while self.eat(Token::Comma) {
            self.expect(Token::Number, "a number")?;
        }
        self.files.push((number, path));
        Ok(())
    }

    /// Sections hold DWARF, and `.loc` already says all that we use of it.
    fn skip_section(&mut self) -> Result<()> {
        self.advance();
        self.advance();
        self.expect(Token::OpenBrace, "`{`")?;
        while !matches!(self.token, Token::CloseBrace | Token::End | Token::UnclosedComment) {
            self.advance();
        }
        self.expect_end(Token::CloseBrace, "`}`")
    }

    fn definition(&mut self, module: &mut Module<'s>) -> Result<()> {
        let mut is_extern = false;
        while matches!(self.text(), ".visible" | ".extern" | ".weak" | ".common") {
            is_extern |= self.advance().text == ".extern";
        }
        if self.space().is_some() {
            module.variables.extend(self.declarations(is_extern)?);
            return Ok(());
        }
        let is_kernel = self.eat_word(".entry");
        if !is_kernel && !self.eat_word(".func") {
            let error = self.expected("a kernel, a function or a variable");
            return Err(error.suggesting(self.text(), DIRECTIVES));
        }
        let mut function = self.function_header(is_kernel)?;
        if self.token == Token::OpenBrace {
            function.body = Some(self.body(&mut drop)?);
        } else {
            self.expect_end(Token::Semicolon, "`{` or `;`")?;
        }
        module.functions.push(function);
        Ok(())
    }

    /// `[(RESULTS)] NAME [(PARAMETERS)] DIRECTIVES`
    pub(super) fn function_header(&mut self, is_kernel: bool) -> Result<Function<'s>> {
        self.skip_attribute()?;
        let results = if is_kernel { Vec::new() } else { self.parameters()? };
        let name = self.expect(Token::Name, "a name")?;
        let parameters = self.parameters()?;
        Ok(Function { name, is_kernel, results, parameters, tuning: self.tuning()?, body: None })
    }

    fn parameters(&mut self) -> Result<Vec<Variable<'s>>> {
        if !self.eat(Token::OpenParen) {
            return Ok(Vec::new());
        }
        self.list(Token::CloseParen, "`,` or `)`", Self::parameter)
    }

    fn tuning(&mut self) -> Result<Tuning> {
        let mut tuning = Tuning::default();
        while self.token == Token::Dotted {
            if self.text() == ".pragma" {
                self.pragma()?;
                continue;
            }
            let directive = self.advance();
            match directive.text {
                ".maxnreg" => tuning.max_registers = Some(self.count("a number of registers")?),
                ".maxntid" => tuning.max_threads = Some(self.extents()?),
                ".reqntid" => tuning.required_threads = Some(self.extents()?),
                ".minnctapersm" | ".maxnctapersm" => tuning.min_blocks_per_sm = Some(self.count("a number")?),
                ".reqnctapercluster" => tuning.required_cluster = Some(self.extents()?),
                ".explicitcluster" => tuning.is_explicit_cluster = true,
                ".maxclusterrank" => tuning.max_cluster_blocks = Some(self.count("a number")?),
                ".blocksareclusters" => tuning.blocks_are_clusters = true,
                ".abi_preserve" | ".abi_preserve_control" => self.count("a number").map(drop)?,
                ".noreturn" => {}
                text => {
                    let error =
                        Error::new(directive.span, "expected `{`, `;` or a directive such as `.maxntid`");
                    return Err(error.suggesting(text, TUNING));
                }
            }
        }
        Ok(tuning)
    }

    /// `X[, Y[, Z]]`
    fn extents(&mut self) -> Result<[u32; 3]> {
        let mut extents = [1; 3];
        for (axis, extent) in extents.iter_mut().enumerate() {
            if axis == 0 || self.eat(Token::Comma) {
                *extent = self.count("a size")?;
            }
        }
        Ok(extents)
    }
}

/// The text of a string token. Compilers write a path's bytes outside ASCII as octal escapes.
fn unquote(token: &str) -> String {
    let mut rest = &token[1..token.len() - 1];
    let mut bytes = Vec::new();
    while let Some((plain, escape)) = rest.split_once('\\') {
        bytes.extend(plain.bytes());
        let octal = escape.get(..3).and_then(|digits| u8::from_str_radix(digits, 8).ok());
        let (byte, length) = match (octal, escape.as_bytes().first()) {
            (Some(byte), _) => (byte, 3),
            (None, Some(&byte @ (b'\\' | b'"'))) => (byte, 1),
            (None, _) => (b'\\', 0),
        };
        bytes.push(byte);
        rest = &escape[length..];
    }
    bytes.extend(rest.bytes());
    String::from_utf8_lossy(&bytes).into_owned()
}

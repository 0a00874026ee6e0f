//! The commands, each with its spellings and its help.

use super::moves::{Direction::*, Stride};
use super::{Debugger, Stop};
use crate::interrupt::take_interrupt;
use crate::{Error, Result};

struct Command {
    /// The first is its name. Any start of one that no other command shares will do too.
    names: &'static [&'static str],
    operands: &'static str,
    /// The first line is for the list.
    help: &'static str,
    run: fn(&mut Debugger<'_>, &str) -> Result<String>,
}

macro_rules! commands {
    ($([$($name:literal),+] $operands:literal, $help:expr, $run:expr;)*) => {
        &[$(Command { names: &[$($name),+], operands: $operands, help: $help, run: $run }),*]
    };
}

const COMMANDS: &[Command] = commands! {
    ["break", "b"] "[LINE] [if CONDITION]",
    "Stop whenever a warp comes to a line\n\
     LINE is 12, kernel.cu:12, ptx:40, a kernel's name, or *7 for an instruction.\n\
     CONDITION compares block, thread, warp, lane, blockIdx.x, threadIdx.y and so on with numbers:\n  \
     break 12 if block == 1 && thread == 33\n  break 12 if threadIdx.x >= 16 || blockIdx == (1, 2)\n  break 12 block 1 thread 33",
    |debugger, text| debugger.set_breakpoint(text, false);
    ["tbreak", "tb"] "[LINE] [if CONDITION]", "The same, once", |debugger, text| debugger.set_breakpoint(text, true);
    ["watch", "wa"] "PLACE [if CONDITION]",
    "Stop whenever a thread is about to write a place in memory\n\
     PLACE is as for `x`. Shared memory is that of the block in focus, unless the condition names a block.",
    |debugger, text| debugger.set_watchpoint(text, (false, true));
    ["rwatch"] "PLACE [if CONDITION]", "The same, for reads", |debugger, text| debugger.set_watchpoint(text, (true, false));
    ["awatch"] "PLACE [if CONDITION]", "The same, for both", |debugger, text| debugger.set_watchpoint(text, (true, true));
    ["delete", "d", "clear"] "[N ...]", "Remove breakpoints and watchpoints, or all", |debugger, text| debugger.delete(text);
    ["run", "r"] "", "Go from the start to the first breakpoint", |debugger, text| debugger.restart(text, Stride::Breakpoint);
    ["start", "starti"] "", "Go to the first instruction", |debugger, text| debugger.restart(text, Stride::Instruction);
    ["continue", "c"] "[N]", "Go to the next breakpoint, fault or error of --check",
    |debugger, text| debugger.go(text, Forwards, Stride::Breakpoint);
    ["step", "s"] "[N]", "Take the warp in focus to its next line\nThe other warps go on meanwhile, and their breakpoints are passed.",
    |debugger, text| debugger.go(text, Forwards, Stride::Line);
    ["next", "n"] "[N]", "The same, without going into calls", |debugger, text| debugger.go(text, Forwards, Stride::OverCalls);
    ["stepi", "si", "nexti", "ni"] "[N]", "Take it to its next instruction",
    |debugger, text| debugger.go(text, Forwards, Stride::Instruction);
    ["cycle", "step-cycle"] "[N]", "Let N cycles pass", |debugger, text| debugger.go(text, Forwards, Stride::Cycle);
    ["reverse-continue", "rc"] "[N]", "Go back to the breakpoint or watchpoint before",
    |debugger, text| debugger.go(text, Backwards, Stride::Breakpoint);
    ["reverse-step", "rs"] "[N]", "Step back a line; `step back` will do", |debugger, text| debugger.go(text, Backwards, Stride::Line);
    ["reverse-next", "rn"] "[N]", "The same, without going into calls", |debugger, text| debugger.go(text, Backwards, Stride::OverCalls);
    ["reverse-stepi", "rsi", "reverse-nexti", "rni"] "[N]", "Step back an instruction",
    |debugger, text| debugger.go(text, Backwards, Stride::Instruction);
    ["reverse-cycle"] "[N]", "Go back N cycles", |debugger, text| debugger.go(text, Backwards, Stride::Cycle);
    ["back", "undo"] "[N]", "Undo the last move, whatever it was", |debugger, text| debugger.back(text);
    ["print", "p"] "[/FORMAT] WHAT",
    "Show a register in every lane, or memory\n\
     WHAT is a PTX register such as %f1, a machine register such as r4, %tid.x, or a place as for `x`.\n\
     FORMAT is d (signed), u (unsigned), x (hexadecimal) or f (floating point).",
    |debugger, text| debugger.print(text);
    ["x"] "[/NFS] PLACE",
    "Show N values in memory\n\
     PLACE is a buffer or a variable, as in arg0, arg0[5] or tile+8; an address; or a register that holds one.\n\
     F is a format as for `print`. S is the size: b, h, w or g for 1, 2, 4 or 8 bytes. For example: x/8f tile[32]",
    |debugger, text| debugger.examine(text, 8);
    ["info", "i"] "WHAT",
    "Show paths, warps, blocks, registers, buffers or breakpoints\n\
     info paths        the divergent paths of the warp in focus\n\
     info warps [SM]   each warp of an SM, and why it cannot issue now\n\
     info blocks       the blocks that are on the GPU\n\
     info registers    the live registers of the thread in focus\n\
     info buffers      the buffers and variables, with their addresses\n\
     info breakpoints  the breakpoints and watchpoints",
    |debugger, text| debugger.info(text);
    ["where", "backtrace", "bt", "frame", "f"] "", "Say where the warp in focus is", |debugger, _| debugger.describe();
    ["list", "l"] "[LINE]", "Show the lines around here, or more of them", |debugger, text| debugger.list(text);
    ["disassemble"] "", "Show the machine code around here", |debugger, _| debugger.disassemble();
    ["thread", "t"] "T", "Turn to another thread of the block, such as 33 or (1, 2)", |debugger, text| debugger.turn(&format!("thread {text}"));
    ["warp"] "W", "Turn to another warp of the block", |debugger, text| debugger.turn(&format!("warp {text}"));
    ["block"] "B [thread T]", "Turn to another block", |debugger, text| debugger.turn(&format!("block {text}"));
    ["lines"] "source|ptx", "Choose whose lines `break`, `step` and `list` mean", |debugger, text| debugger.choose_lines(text);
    ["help", "h", "?"] "[COMMAND]", "List the commands, or explain one", |_, text| help(text);
    ["quit", "q", "exit"] "", "Leave", |debugger, _| {
        debugger.has_quit = true;
        Ok(String::new())
    };
};

const TOPICS: [&str; 6] = ["paths", "warps", "blocks", "registers", "buffers", "breakpoints"];

impl Debugger<'_> {
    /// Carries out a line and gives what it prints. One that is refused changes nothing.
    pub(crate) fn execute(&mut self, line: &str) -> Result<String> {
        take_interrupt();
        let (word, operands) = split(line);
        if word.is_empty() {
            return Ok(String::new());
        }
        let command = find(word)?;
        let before = self.here.clone();
        (command.run)(self, operands).map_err(|error| {
            self.here = before;
            match operands.is_empty() && command.operands.starts_with(|c| c != '[') {
                true => {
                    Error::new(format!("usage: {} {}; see `help {0}`", command.names[0], command.operands))
                }
                false => error,
            }
        })
    }

    fn info(&mut self, text: &str) -> Result<String> {
        let (word, operands) = split(text);
        let topic = match word {
            "b" | "break" | "watchpoints" => Some("breakpoints"),
            "threads" | "sm" => Some("warps"),
            "locals" => Some("registers"),
            _ => TOPICS.into_iter().find(|topic| !word.is_empty() && topic.starts_with(word)),
        };
        match topic {
            Some("paths") => self.paths(),
            Some("warps") => self.warps(operands),
            Some("blocks") => self.blocks(),
            Some("registers") if operands.is_empty() => self.registers(),
            Some("registers") => self.print(operands),
            Some("buffers") => self.buffers(),
            Some(_) => Ok(self.list_breakpoints()),
            None => Err(Error::new(format!("there is no `info {word}`; {}", job::suggestion(word, TOPICS)))),
        }
    }

    fn restart(&mut self, text: &str, stride: Stride) -> Result<String> {
        if !text.is_empty() {
            return Err(Error::new("a kernel's arguments are given on the command line, with --arg"));
        }
        let before = std::mem::replace(&mut self.here, Stop::Start);
        let said = self.go("", Forwards, stride)?;
        self.trail.last_mut().into_iter().for_each(|start| *start = before.clone());
        Ok(said)
    }
}

/// The first word, and the rest without any comment.
fn split(line: &str) -> (&str, &str) {
    let line = line.split('#').next().unwrap_or_default().trim_start_matches('\u{feff}').trim();
    let end = line.char_indices().skip(1).find(|&(_, c)| c.is_whitespace() || c == '/');
    let (word, rest) = line.split_at(end.map_or(line.len(), |(end, _)| end));
    (word, rest.trim())
}

fn find(word: &str) -> Result<&'static Command> {
    let word = word.to_lowercase();
    let exact = COMMANDS.iter().find(|command| command.names.contains(&word.as_str()));
    let started: Vec<_> =
        COMMANDS.iter().filter(|command| command.names.iter().any(|name| name.starts_with(&word))).collect();
    let hint = match (exact, &started[..]) {
        (Some(command), _) | (None, &[command]) => return Ok(command),
        (None, []) if TOPICS.contains(&word.as_str()) => format!("did you mean `info {word}`?"),
        (None, []) => {
            let names = COMMANDS.iter().flat_map(|command| command.names).filter(|name| name.len() > 2);
            let near = isa::text::nearest(&word, names);
            near.map_or("`help` lists the commands".to_owned(), |name| format!("did you mean `{name}`?"))
        }
        (None, several) => format!(
            "it could be {}",
            several.iter().map(|command| command.names[0]).collect::<Vec<_>>().join(", ")
        ),
    };
    Err(Error::new(format!("`{:.40}` is not a command; {hint}", word.escape_debug().to_string())))
}

fn help(text: &str) -> Result<String> {
    let usage = |command: &Command| {
        format!("{} {}", command.names[..command.names.len().min(2)].join(", "), command.operands)
    };
    if let (word @ ("" | "all"), _) = split(text) {
        let line = |command: &Command| {
            let help =
                if word.is_empty() { command.help.lines().next().unwrap_or_default() } else { command.help };
            format!("{:<34}{help}\n", usage(command))
        };
        return Ok(COMMANDS.iter().map(line).collect::<String>()
            + "An empty line repeats a move. Ctrl-C stops one.\n");
    }
    let command = find(split(text).0)?;
    Ok(format!("{} {}\n{}\n", command.names.join(", "), command.operands, command.help))
}

/// Whether an empty line after this one does it again.
pub(crate) fn repeats(line: &str) -> bool {
    find(split(line).0).is_ok_and(|command| {
        command.operands == "[N]" || line.trim().starts_with("l") && split(line).1.is_empty()
    })
}

/// The words that could complete the last of `line`, and where that one starts.
pub(crate) fn completions(line: &str) -> (usize, Vec<String>) {
    let start = line.rfind(' ').map_or(0, |space| space + 1);
    let words = match line[..start].trim() {
        "" | "help" => COMMANDS.iter().map(|command| command.names[0]).collect(),
        "i" | "info" => TOPICS.to_vec(),
        _ => Vec::new(),
    };
    (start, words.into_iter().filter(|word| word.starts_with(&line[start..])).map(str::to_owned).collect())
}

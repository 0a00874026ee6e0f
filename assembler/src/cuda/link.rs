//! Links the PTX of files that nvcc compiled apart (`-rdc=true`) into one module.
//!
//! A module may already declare a name before it defines it. So the texts are laid end to end, with each weak
//! definition kept once, private names made distinct, and source files numbered through. This leans on how nvcc lays
//! out its output: each directive of the module starts a line, and so does the brace that opens a function.

use rustc_hash::{FxHashMap, FxHashSet};

const HEADER: [&str; 3] = [".version", ".target", ".address_size"];
/// What else can open an item.
const OPENINGS: [&str; 12] = [
    ".visible", ".extern", ".weak", ".common", ".global", ".const", ".shared", ".func", ".entry", ".alias",
    ".file", ".section",
];

/// A directive of the module, with all its lines.
struct Item<'a>(&'a str);

/// The modules as one.
pub fn link(modules: &[String]) -> String {
    let Some((first, others)) = modules.split_first() else { return String::new() };
    let (mut whole, mut files) = (first.clone(), last_file(first));
    let mut defined: FxHashSet<_> =
        items(first).filter(Item::is_definition).filter_map(|item| item.name()).collect();
    for (number, module) in others.iter().enumerate() {
        let private = items(module).filter(Item::is_private).filter_map(|item| item.name());
        let clashing: FxHashSet<_> = private.filter(|name| defined.contains(name)).collect();
        // Labels in the debugging sections are the module's own too.
        let clashes = |word: &str| clashing.contains(word) || word.starts_with("$L__");
        for item in items(module) {
            let is_known = item.name().is_some_and(|name| defined.contains(name));
            let is_repeat = item.0.starts_with(".weak") || item.0.starts_with(".extern");
            defined.extend(item.name().filter(|_| item.is_definition()));
            if !(is_known && is_repeat || HEADER.iter().any(|start| item.0.starts_with(start))) {
                item.0.trim_end().lines().for_each(|line| rewrite(line, files, number, clashes, &mut whole));
            }
        }
        files += last_file(module);
    }
    if others.is_empty() { whole } else { with_prototypes_resolved(&whole) }
}

/// ptxas wants a function's prototype to have its definition's linkage.
fn with_prototypes_resolved(module: &str) -> String {
    let definitions = items(module).filter(Item::is_definition);
    let linkages: FxHashMap<_, _> =
        definitions.filter_map(|item| Some((item.name()?, item.0.split(' ').next()?))).collect();
    let resolved = |item: Item| match item.name().and_then(|name| linkages.get(name)) {
        Some(linkage) if item.0.starts_with(".extern .func") => item.0.replacen(".extern", linkage, 1),
        _ => item.0.to_owned(),
    };
    items(module).map(resolved).collect()
}

fn items(module: &str) -> impl Iterator<Item = Item<'_>> {
    let (mut starts, mut at, mut depth) = (Vec::new(), 0, 0_usize);
    for line in module.split_inclusive('\n') {
        let directive = line.split_whitespace().next().unwrap_or_default();
        if depth == 0 && (HEADER.contains(&directive) || OPENINGS.contains(&directive)) {
            starts.push(at + line.len() - line.trim_start().len());
        }
        let code = line.split("//").next().and_then(|code| code.split('"').next()).unwrap_or_default();
        depth = (depth + code.matches('{').count()).saturating_sub(code.matches('}').count());
        at += line.len();
    }
    let ends: Vec<_> = starts.iter().skip(1).copied().chain([module.len()]).collect();
    starts.into_iter().zip(ends).map(|(start, end)| Item(&module[start..end]))
}

impl<'a> Item<'a> {
    /// The first word that is not a directive, a number or part of a list in brackets.
    fn name(&self) -> Option<&'a str> {
        let line = self.0.lines().next().filter(|line| !line.starts_with(".file"))?;
        let is_bracketed = |word: &str| word.starts_with('(') || word.ends_with(')') && !word.ends_with("()");
        let mut words =
            line.split_whitespace().filter(|word| !is_bracketed(word) && !word.starts_with("func_retval"));
        let word = words.find(|word| word.starts_with(|c: char| is_in_name(c) && !c.is_ascii_digit()))?;
        word.split(|c| !is_in_name(c)).next()
    }

    fn is_definition(&self) -> bool {
        let is_function =
            self.0.lines().next().is_some_and(|line| line.contains(".func") || line.contains(".entry"));
        !self.0.starts_with(".extern") && (!is_function || self.0.contains("\n{"))
    }

    fn is_private(&self) -> bool {
        [".global", ".const", ".shared", ".func"].iter().any(|start| self.0.starts_with(start))
    }
}

fn is_in_name(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || c == '$'
}

fn last_file(module: &str) -> u64 {
    let number = |line: &str| line.trim().strip_prefix(".file")?.split_whitespace().next()?.parse().ok();
    module.lines().filter_map(number).max().unwrap_or(0)
}

/// Adds a line of the module with this number, whose files come after so many others.
fn rewrite(line: &str, files: u64, module: usize, clashes: impl Fn(&str) -> bool, whole: &mut String) {
    let mut previous = "";
    *whole += "\n";
    for piece in line.split_inclusive(|c| !is_in_name(c) && c != '.') {
        let word = piece.trim_end_matches(|c| !is_in_name(c) && c != '.');
        *whole += &match word.parse::<u64>() {
            Ok(file) if [".file", ".loc", "inlined_at"].contains(&previous) => {
                file.saturating_add(files).to_string()
            }
            _ if clashes(word) => format!("{word}${module}$linked"),
            _ => word.to_owned(),
        };
        *whole += &piece[word.len()..];
        previous = if word.is_empty() { previous } else { word };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn weak_definitions_are_kept_once_and_private_names_and_files_apart() {
        // As in a fat binary, whose lines have lost their indentation.
        let module = |own: &str| {
            let weak =
                ".weak .func (.param .b32 func_retval0) twice(\n.param .b32 x\n)\n{\n.reg .b32 %r;\n}\n";
            format!(".version 9.0\n.global .align 1 .b8 $str[1] = {{0}};\n{weak}{own}.file 1 \"a.cu\"")
        };
        let (prototype, definition) =
            (".extern .func f\n(\n)\n;\n", ".visible .func f()\n{\n.loc 1 4 0\nmov.u64 %a, $str;\n}\n");
        let second = "\n.global .align 1 .b8 $str$0$linked[1] = {0};\n.visible .func f()\n{\n.loc 2 4 0\n\
                      mov.u64 %a, $str$0$linked;\n}\n.file 2 \"a.cu\"";
        assert_eq!(
            link(&[module(prototype), module(definition)]),
            module(".visible .func f\n(\n)\n;\n") + second
        );
    }
}

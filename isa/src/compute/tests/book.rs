//! Writes the book's table of compute instructions from their declarations.

use std::path::Path;

use strum::VariantArray;

use crate::compute::{Format, Opcode};

const INTRODUCTION: &str = "\
<!-- Written from the declarations in isa/src/compute by: WARPSIM_BLESS=1 cargo test -p warpsim-isa book -->
# Compute instructions

[The machine ISA](isa.md) has the notation, and the instructions for memory and control flow. In a mnemonic,
what is in braces may be left out, and parentheses offer a choice. Operands are written as results `=` sources.
`d` is a register and `p` a predicate; `:64` marks a pair, and a source in brackets may be left out. Where a type
can be chosen, the operands and the pipe are those of the example.
";

const FAMILIES: [(&str, &str); 8] = [
    ("integer", "Integer arithmetic"),
    ("bits", "Logic and bit fields"),
    ("compare", "Comparisons and predicates"),
    ("float", "Single and double precision"),
    ("special_function", "Special functions"),
    ("half", "Half precision"),
    ("convert", "Conversions"),
    ("warp", "Across the warp, and address spaces"),
];

fn row(opcode: Opcode) -> String {
    let declaration = opcode.declaration();
    let example = declaration.examples.first();
    let compute =
        example.map_or(opcode.forms()[0], |example| example.split(' ').next().unwrap().parse().unwrap());
    let size = |format: Format| if format.is_wide() { ":64" } else { "" };
    let results = declaration.results.iter().map(|format| match format(compute.mode) {
        Format::Predicate => "p".into(),
        format => format!("d{}", size(format)),
    });
    let sources = compute.parameters().map(|source| {
        let name = format!("{}{}", source.name, size((source.format)(compute.mode)));
        if source.default.is_some() { format!("[{name}]") } else { name }
    });
    let (results, sources): (Vec<_>, Vec<_>) = (results.collect(), sources.collect());
    let cells = [
        format!("`{}`", opcode.syntax()),
        format!("`{} = {}`", results.join(", "), sources.join(", ")),
        <&str>::from(compute.pipe()).into(),
        declaration.description.concat().trim().into(),
        example.map(|example| format!("`{example}`")).unwrap_or_default(),
    ];
    format!("| {} |\n", cells.map(|cell| cell.replace('|', "\\|")).join(" | "))
}

#[test]
fn the_book_lists_every_instruction() {
    let mut page = INTRODUCTION.to_owned();
    for family in Opcode::VARIANTS.chunk_by(|a, b| a.family() == b.family()) {
        let (_, title) =
            FAMILIES.iter().find(|(name, _)| *name == family[0].family()).expect("a family needs a title");
        page += &format!(
            "\n## {title}\n\n| Mnemonic | Operands | Pipe | Result | Example |\n|---|---|---|---|---|\n"
        );
        page.extend(family.iter().copied().map(row));
    }
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../book/src/instructions.md");
    if std::env::var_os("WARPSIM_BLESS").is_some() {
        std::fs::write(&path, &page).unwrap();
    }
    let current = std::fs::read_to_string(path).unwrap();
    assert!(current.lines().eq(page.lines()), "the table is out of date: run this test with WARPSIM_BLESS=1");
}

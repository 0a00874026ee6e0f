//! Any text gives a valid program, or a diagnostic that can be printed.

#![no_main]

use assembler::{Options, Source, assemble};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let source = Source::new("fuzz.ptx", String::from_utf8_lossy(bytes));
    match assemble(&source, &Options::new(isa::Target::SM_90)) {
        Ok(program) => program.validate().unwrap(),
        Err(diagnostic) => assert!(diagnostic.to_string().starts_with("error: ")),
    }
});

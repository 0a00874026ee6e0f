//! Any text gives an error that lies within it, or a program that survives a print and a parse.

#![no_main]

use isa::text::{parse, print};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let text = String::from_utf8_lossy(bytes);
    match parse(&text) {
        Ok(program) => {
            let printed = print(&program);
            let again = parse(&printed).unwrap_or_else(|error| panic!("{error} in\n{printed}"));
            assert_eq!(print(&again), printed);
        }
        Err(error) => assert!(text.get(error.span).is_some()),
    }
});

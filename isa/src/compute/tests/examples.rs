//! Runs each declaration's examples.

use strum::VariantArray;

use crate::compute::{Compute, Opcode};
use crate::text::parse_immediates;

#[test]
fn every_example_holds() {
    let mut wrong = Vec::new();
    for &opcode in Opcode::VARIANTS {
        let declaration = opcode.declaration();
        assert!(
            !declaration.examples.is_empty() || !Compute::new(opcode).is_pure(),
            "{opcode:?} needs an example"
        );
        for example in declaration.examples {
            let (mnemonic, operands) = example.split_once(' ').unwrap();
            let (sources, results) = operands.split_once("=>").unwrap();
            let compute: Compute = mnemonic.parse().unwrap();
            assert_eq!((compute.opcode, compute.to_string().as_str()), (opcode, mnemonic));

            let formats: Vec<_> = compute.parameters().map(|source| (source.format)(compute.mode)).collect();
            let sources = parse_immediates(sources, &formats).expect(example);
            let formats: Vec<_> = declaration.results.iter().map(|format| format(compute.mode)).collect();
            let expected: Vec<_> =
                parse_immediates(results, &formats).expect(example).iter().map(|r| r.0).collect();
            let actual = compute.evaluate(&sources).unwrap();
            if actual[..] != expected {
                wrong.push(format!("{example}: got {actual:x?}"));
            }
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn every_form_parses_as_it_prints() {
    for form in Opcode::VARIANTS.iter().flat_map(|opcode| opcode.forms()) {
        assert_eq!(form.to_string().parse(), Ok(form));
    }
    assert!(!Compute::new(Opcode::Move).with(crate::compute::Flags::FTZ).is_valid());
}

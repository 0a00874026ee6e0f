//! What each pass makes of one small function, and what the verifier refuses.

use isa::compute::{Comparison, Opcode as Arithmetic, Type};
use isa::{Access, Compute, Op, Space, SpecialRegister, Target, Width};

use super::budget::Budget;
use super::ir::{Builder, Condition, Function, Reg, Source, Terminator, Word};
use super::machine::schedule;
use super::optimise::{control_flow, dead_code, hoist, predicate, rules, simplify, unroll};
use super::{Unit, ssa, verify};

/// `for (i = 0; i < 8; i += 4) sum += shared[tid * 4 + i]; if (sum < 0) sum ^= tid; shared[0] = sum;`
fn example() -> Function {
    let mut b = Builder::new("example", 0);
    let [thread, i, sum, row, address, value] = [(); 6].map(|()| b.word());
    let (test, [top, end]) = (b.predicate(), [(); 2].map(|()| b.block()));
    let shared = Access::plain(Space::Shared, Width::B32);
    let less = Compute::new(Arithmetic::SetPredicate).comparison(Comparison::Lt).ty(Type::S32);
    b.emit(Op::ReadSpecial(SpecialRegister::ThreadX), &[&[thread]], []);
    b.copy(i, 0);
    b.copy(sum, 0);
    b.enter(top);
    b.emit(Arithmetic::Mul, &[&[row]], [thread.into(), 4.into()]);
    b.emit(Arithmetic::Add, &[&[address]], [row.into(), i.into()]);
    b.emit(Op::Load(shared), &[&[value]], [address.into(), 0.into(), Source::wide(0)]);
    b.emit(Arithmetic::Add, &[&[sum]], [sum.into(), value.into()]);
    b.emit(Arithmetic::Add, &[&[i]], [i.into(), 4.into()]);
    b.emit(less, &[&[test]], [i.into(), 8.into(), Word::TRUE.into()]);
    b.branch(Condition::new(test, false), top);
    b.emit(less, &[&[test]], [sum.into(), 0.into(), Word::TRUE.into()]);
    b.branch(Condition::new(test, true), end);
    b.emit(Arithmetic::Xor, &[&[sum]], [sum.into(), thread.into()]);
    b.enter(end);
    b.emit(Op::Store(shared), &[], [0.into(), 0.into(), Source::wide(0), sum.into()]);
    b.finish()
}

type Pass<'a> = &'a dyn Fn(&mut Function);

#[test]
fn each_pass_in_turn() {
    let budget = Budget::new(&Unit::default(), &Target::SM_90);
    let clean = |function: &mut Function, rules| {
        control_flow::tidy(function);
        simplify::run(function, rules);
        dead_code::run(function);
    };
    let passes: [(&str, Pass<'_>); 8] = [
        ("ssa", &ssa::construct),
        ("simplify", &|function| clean(function, rules::CANONICAL)),
        ("hoist", &|function| hoist::run(function, &budget)),
        ("unroll", &|function| unroll::run(function, true)),
        ("simplify again", &|function| clean(function, rules::CANONICAL)),
        ("predicate", &|function| assert!(predicate::run(function, true))),
        ("select", &|function| clean(function, rules::SELECTING)),
        ("schedule", &|function| _ = schedule::run(function, &budget, &Target::SM_90, 0)),
    ];
    let (mut function, mut text) = (example(), String::new());
    for (name, pass) in passes {
        pass(&mut function);
        assert_eq!(verify::check(&function), Ok(()), "after {name}");
        text += &format!("// after {name}\n{function}\n");
    }
    insta::assert_snapshot!(text);
}

#[test]
fn the_verifier_refuses_broken_code() {
    let complaint = |damage: fn(&mut Function)| {
        let mut function = example();
        ssa::construct(&mut function);
        damage(&mut function);
        verify::check(&function).unwrap_err()
    };
    assert!(
        complaint(|function| function.blocks[1].instructions[0].destinations[0][0] = Reg(0))
            .contains("twice")
    );
    assert!(
        complaint(|function| function.blocks[1].instructions.swap(0, 1)).contains("before it is assigned")
    );
    assert!(
        complaint(|function| _ = function.blocks[1].instructions[0].sources.pop())
            .contains("number of operands")
    );
    let no_arguments = |function: &mut Function| {
        function.blocks[0].terminator = Terminator::Jump(super::ir::BlockId(1).into());
    };
    assert!(complaint(no_arguments).contains("does not fit"));
}

use super::*;

#[test]
fn mnemonics_print_as_they_parse() {
    for mnemonic in [
        "mma.m16n8k16.f32.bf16.bf16",
        "mma.m8n8k16.s32.u8.s8.sat",
        "mma.m16n8k4.f64.f64.f64.rz",
        "wgmma.m64n256k16.f16.f16.f16.reg.neg_a.trans_b.commit",
        "ldmatrix.x4.trans",
        "stmatrix.x1",
        "movmatrix",
        "wgmma.wait",
    ] {
        assert_eq!(MatrixOp::parse(mnemonic).map(|op| op.to_string()).as_deref(), Some(mnemonic));
    }
}

#[test]
fn forms_that_no_hardware_has_are_refused() {
    for mnemonic in [
        "mma.m16n8k32.f32.f16.f16",
        "mma.m16n8k16.f16.bf16.bf16",
        "mma.m16n8k16.f32.f16.f16.sat",
        "mma.m16n8k16.f32.f16.f16.commit",
        "mma.m65535n65535k65535.f64.f64.f64",
        "wgmma.m64n264k16.f32.f16.f16",
        "wgmma.m64n40k32.s32.s8.s8",
        "wgmma.m64n8k8.f32.tf32.tf32.trans_b",
        "wgmma.m64n8k16.f32.f16.f16.reg.trans_a",
        "ldmatrix.x3",
    ] {
        assert_eq!(MatrixOp::parse(mnemonic), None, "{mnemonic}");
    }
}

#[test]
fn a_swizzle_spreads_a_column_of_pieces_over_the_banks() {
    for (mode, width) in [(1, 128), (2, 64), (3, 32)] {
        let descriptor = Descriptor::new(mode << 62 | (width / 2) << 32 | 0x40).unwrap();
        let pieces = SharedFactor { descriptor, is_transposed: false }.pieces(0..8).take(TILE_ROWS);
        assert_eq!(pieces.fold(0, |banks, piece| banks | 1 << (piece.address / 16 % 8)), 0xff, "{width}");
    }
}

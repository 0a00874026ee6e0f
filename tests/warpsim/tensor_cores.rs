//! What users meet of the tensor cores besides their results: refusals, faults, the checkers and the report.

use crate::{ENGINES, Folder, Outcome, kernel};

const REGISTERS: &str = ".reg .b32 %d<4>, %f<4>, %s;";
const MMA: &str = "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 \
                   {%d0,%d1,%d2,%d3}, {%f0,%f1,%f2,%f3}, {%t,%t}, {%d0,%d1,%d2,%d3};";
const WGMMA: &str =
    "wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%d0,%d1,%d2,%d3}, %a, %b, 0, 1, 1, 0, 0;";
const FINISH: &str = "wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;";
/// Both factors at the start of `tile`, with no swizzle: A takes its first 2 KiB, and B 256 bytes.
const DESCRIPTORS: &str = "mov.u64 %a, 0x1000080040; mov.u64 %b, %a; mov.u32 %s, tile;";

/// Runs a body that has the registers above and `tile`, from line 8, and then stores `%d0`.
fn run(body: &str, flags: &str) -> Outcome {
    let store = "mad.wide.u32 %out, %t, 4, %out; st.global.u32 [%out], %d0;";
    let (folder, body) = (Folder::new(), format!("{REGISTERS} {body}\n{store}"));
    let text = kernel(".shared .align 1024 .b8 tile[2048];", &body);
    folder.write("k.ptx", text.replace("7.0", "8.7").replace("sm_75", "sm_90a"));
    let block = if flags.contains("--block") { "" } else { "--block 128" };
    folder.run(&format!("run k.ptx --grid 1 --arg u32[256] {block} {flags}"))
}

#[test]
fn a_gpu_refuses_by_name_what_it_lacks() {
    run(MMA, "--config gtx1060").exits(2, &["mma.m16n8k16.f32.bf16.bf16", "line 8", "has no tensor cores"]);
    run(MMA, "--config v100").exits(2, &["mma.m16n8k16.f32.bf16.bf16", "`sm.tensor.bf16` is 0"]);
    run(MMA, "--config a100").succeeds();
    let fp8 = MMA.replace("k16", "k32").replace("bf16", "e4m3");
    run(&fp8, "--config a100").exits(2, &["mma.m16n8k32.f32.e4m3.e4m3", "`.e4m3`"]);
    run(&fp8, "--config rtx4090").succeeds();
    run(&format!("{DESCRIPTORS}{WGMMA}{FINISH}"), "--config a100")
        .exits(2, &["wgmma.m64n8k16", "only Hopper"]);
}

#[test]
fn a_form_that_does_not_exist_or_is_left_out_is_named() {
    run(&MMA.replace("k16", "k64"), "").exits(2, &["m16n8k64", "does not exist", "k.ptx:8"]);
    run(&MMA.replace("row.col", "col.col"), "").exits(2, &["`.row.col`"]);
    run(&MMA.replace("{%t,%t}", "{%t,%t,%t}"), "").exits(2, &["a vector of 2 elements"]);
    run(&MMA.replace("mma.sync", "mma.sp.sync"), "").exits(2, &["sparse"]);
    run(&WGMMA.replace("0, 1, 1,", "0, 2, 1,"), "").exits(2, &["the constant 1 or -1"]);
}

#[test]
fn a_malformed_descriptor_names_the_instruction_and_the_cause() {
    for engine in ENGINES {
        let with = |change: &str| {
            run(&format!("{DESCRIPTORS}{change}\n{WGMMA}{FINISH}"), &format!("{engine} --json"))
        };
        with("").succeeds();
        let outside =
            with("add.u64 %b, %b, 128;").exits(1, &["wgmma.m64n8k16", "for B", "reaches 0xc00", "k.ptx:9"]);
        assert_eq!(outside.json()["fault"]["kind"], "invalid_descriptor");
        with("or.b64 %a, %a, 0x4000;").exits(1, &["for A", "reserved bits 0x4000"]);
        with("or.b64 %a, %a, 0x2000000000000;").exits(1, &["base offset but no swizzle"]);
    }
}

#[test]
fn a_warp_group_must_be_whole() {
    for engine in ENGINES {
        let product = format!("{DESCRIPTORS}{WGMMA}{FINISH}");
        run(&product, &format!("--block 96 {engine}"))
            .exits(1, &["warp group of 128 threads", "block of 96"]);
        run(&format!("setp.ge.u32 %p, %t, 96; @%p ret; {product}"), engine)
            .exits(1, &["deadlock", "96 of the warp group's 128"]);
    }
}

#[test]
fn rows_of_tiles_are_checked_and_conflict_in_the_banks() {
    let load = |pitch: u32| {
        let address = format!("and.b32 %x, %t, 7; mov.u32 %s, tile; mad.lo.u32 %s, %x, {pitch}, %s;");
        run(
            &format!("{address} ldmatrix.sync.aligned.m8n8.x2.shared.b16 {{%d0,%d1}}, [%s];"),
            "--block 32 --json",
        )
    };
    let wavefronts = |pitch| {
        load(pitch).succeeds().json()["kernels"][0]["metrics"]["l1tex__data_pipe_lsu_wavefronts_mem_shared_op_ld.sum"].as_f64()
    };
    assert_eq!([16, 32, 128, 144].map(wavefronts), [2.0, 4.0, 16.0, 2.0].map(Some));
    load(8).exits(1, &["misaligned"]);
    load(512).exits(1, &["`tile`"]);
}

#[test]
fn an_unset_row_taints_only_its_own_sums() {
    // Each lane writes a word of rows 0 to 7 of A and of B. Rows 8 to 15 of A, and so `%d2`, stay unset.
    let fill = "mov.u32 %s, tile; and.b32 %x, %t, 31; mad.lo.u32 %x, %x, 4, %s; st.shared.u32 [%x], 0; \
                st.shared.u32 [%x+128], 0; bar.sync 0;";
    let load = "and.b32 %x, %t, 15; shr.u32 %f0, %x, 3; mad.lo.u32 %x, %x, 16, %s; mad.lo.u32 %x, %f0, 512, %x; \
                ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%f0,%f1}, [%x]; mov.b32 %f2, %f0; mov.b32 %f3, %f1; \
                mov.b32 %d0, 0; mov.b32 %d1, 0; mov.b32 %d2, 0; mov.b32 %d3, 0;";
    let group = format!("{DESCRIPTORS}{WGMMA}{FINISH} setp.ge.u32 %p, %t, 32; @%p ret;");
    for product in [format!("{load}{MMA}"), group] {
        run(&format!("{fill}{product}"), "--check uninit").succeeds();
        run(&format!("{fill}{product} mov.b32 %d0, %d2;"), "--check uninit").exits(1, &["`tile`"]);
    }
}

#[test]
fn an_endless_loop_of_products_is_a_hang() {
    for (engine, product) in ENGINES.into_iter().zip([MMA.to_owned(), format!("{WGMMA}{FINISH}")]) {
        let body = format!("{DESCRIPTORS} again: {product} setp.ne.u64 %p, %out, 0; @%p bra again;");
        run(&body, &format!("{engine} --max-cycles 30000000")).exits(1, &["hang"]);
    }
}

#[test]
fn products_run_in_the_background_and_can_bound_a_kernel() {
    let machine = |between: &str| {
        let product = "wgmma.m64n256k16.f32.f16.f16.reg.commit r8:135, r4:7, r2:3, r8:135;";
        let text = format!(
            ".machine 1\n.kernel k() {{\n.shared tile[256]\nmov.b64 r2:3, 0x80040;\nmov.u32 r0, 0;\n\
             again: wgmma.fence;\n{product}\n{between}wgmma.wait 0;\n\
             add.s32 r0, r0, 1;\nsetp.lt.s32 p0, r0, 200;\n@p0 bra again;\nexit;\n}}"
        );
        let folder = Folder::new();
        folder.write("k.asm", text);
        folder.run("run k.asm --grid 1 --block 256 --json").succeeds().json()["kernels"][0].take()
    };
    let (alone, beside) = (machine(""), machine(&"fma.f32 r1, r1, 2.0, r1;\n".repeat(16)));
    let cycles = |kernel: &serde_json::Value| kernel["cycles"].as_f64().unwrap();
    assert!(cycles(&alone) > 200.0 * 256.0 && cycles(&beside) < 1.02 * cycles(&alone), "{alone}\n{beside}");
    let metric = |name: &str| alone["metrics"][name].as_f64().unwrap();
    assert_eq!(metric("sm__inst_executed_pipe_tensor.sum"), 8.0 * 200.0);
    assert!(metric("sm__pipe_tensor_cycles_active.avg.pct_of_peak_sustained_active") > 90.0);
    assert!(metric("smsp__average_warps_issue_stalled_gmma_per_issue_active.ratio") > 10.0);
    assert_eq!(alone["bound"], "tensor");
}

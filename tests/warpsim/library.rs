//! The library of built-in workloads.

use std::fs;
use std::path::Path;
use std::process::Command;

use warpsim::job::{Parameters, Workload, parse_parameter};
use warpsim::sweep::{Point, Sweep};
use warpsim::{Options, Plan, load_config, workloads};

use crate::Folder;

/// Smaller sizes, by the start of a workload's name. The others are quick as they are. Full sizes are checked when
/// the workloads are validated.
const SMALL: &[(&str, &str)] = &[
    ("adam", "n=5000"),
    ("aes", "blocks=700"),
    ("attention", "heads=2 length=64"),
    ("back-projection", "side=24 views=10"),
    ("bank-conflicts", "blocks=4"),
    ("bfs", "n=3000"),
    ("bilateral-filter", "width=50 height=20"),
    ("binary-search", "count=5000 n=1000"),
    ("binomial-tree", "n=3"),
    ("biquad", "channels=64 samples=128"),
    ("bitonic-sort", "n=4096"),
    ("black-scholes", "n=5000"),
    ("block-dct", "width=256 height=16"),
    ("block-sparse", "nodes=200"),
    ("bloom-filter", "n=2000"),
    ("bond-yield", "n=300"),
    ("box-stencil", "nx=20 ny=10 nz=6"),
    ("cholesky", "batch=6"),
    ("cluster-histogram", "n=9000 blocks=8"),
    ("cluster-ring", "blocks=8 steps=3"),
    ("coalescing", "n=5000"),
    ("conjugate-gradient", "side=12"),
    ("conv-layer", "channels=3 filters=8 side=20"),
    ("convolution", "n=5000"),
    ("crc32", "n=256"),
    ("cub-argsort", "rows=3"),
    ("cub-moments", "batch=2 channels=5"),
    ("cub-run-length", "pages=3"),
    ("cub-scan", "rows=5 columns=2500"),
    ("cub-sort", "runs=5"),
    ("debug-blur", "width=40 height=20"),
    ("debug-cloth", "side=20"),
    ("debug-polygon", "n=300"),
    ("decision-forest", "n=300 trees=8"),
    ("demosaic", "width=60 height=20"),
    ("depthwise", "side=7"),
    ("divergence", "blocks=2"),
    ("dram-bandwidth", "blocks=3"),
    ("dram-rows", "mib=1"),
    ("dram-write", "blocks=3"),
    ("edit-distance", "words=150"),
    ("embedding-bag", "rows=500 bags=64"),
    ("fft", "batch=5"),
    ("floyd-warshall", "tiles=3"),
    ("fp32-peak", "blocks=2"),
    ("fp64-peak", "blocks=2"),
    ("game-of-life", "words=32 height=16"),
    ("gather", "n=8192"),
    ("gaussian-splats", "across=2 down=2"),
    ("graph-colouring", "n=700"),
    ("graph-relaxation", "vertices=2000 edges=9000"),
    ("hash-table", "n=3000 capacity=4999 lookups=4000"),
    ("heat-3d", "nx=64 ny=12 nz=6"),
    ("heston", "paths=200 steps=10"),
    ("histogram", "n=9000 blocks=4"),
    ("int4-linear", "rows=8 columns=512"),
    ("int8-gemv", "rows=64 columns=1024"),
    ("k-means", "n=2000"),
    ("keccak", "n=64"),
    ("l1-bandwidth", "blocks=2"),
    ("l2-bandwidth", "blocks=4 kib=64"),
    ("lattice-boltzmann", "width=150 height=10"),
    ("layout", "n=5000"),
    ("lennard-jones", "side=10"),
    ("list-ranking", "n=2000"),
    ("lstm-cell", "batch=4 hidden=300"),
    ("mandelbrot", "width=100 height=75"),
    ("matmul-mma", "n=128"),
    ("matmul-multicast", "n=256"),
    ("matmul-w", "n=128"),
    ("matmul", "n=64"),
    ("max-pool", "planes=2"),
    ("median-filter", "width=150 height=30"),
    ("merge-path", "n=2560"),
    ("min-hash", "documents=6"),
    ("nbody", "n=192"),
    ("occupancy", "blocks=8"),
    ("page-rank", "vertices=1024"),
    ("paged-attention", "sequences=2 pages=4"),
    ("particle-deposit", "n=5000 side=20"),
    ("polynomial", "n=5000"),
    ("radix-sort", "n=16384"),
    ("rasterise", "n=300 side=64"),
    ("ray-tracer", "width=64 height=48"),
    ("red-black", "nx=50 ny=20"),
    ("reduce", "n=5000"),
    ("resample", "n=1000"),
    ("rms-norm", "rows=32 columns=200"),
    ("rotate-image", "side=70"),
    ("scan", "n=5000"),
    ("seismic-wave", "nx=64 nz=48"),
    ("sequence-alignment", "pairs=4"),
    ("sha256", "nodes=200"),
    ("shallow-water", "nx=50 ny=20"),
    ("shared-bandwidth", "blocks=2"),
    ("sobel", "width=150 height=30"),
    ("softmax", "rows=32 columns=200"),
    ("sparse-coordinates", "entries=3000"),
    ("sparse-dense", "rows=100 columns=300"),
    ("spilling-inverse", "batch=150"),
    ("spilling-ode", "n=256"),
    ("spilling-product", "n=64"),
    ("spmv", "rows=500"),
    ("stencil", "width=150 height=30"),
    ("stereo-match", "width=70 height=6"),
    ("strided-store", "n=5000"),
    ("table-query", "rows=20000"),
    ("tail-wave", "blocks=8"),
    ("top-k", "tokens=70"),
    ("transpose", "rows=64 columns=96"),
    ("triangle-count", "vertices=500"),
    ("tridiagonal", "n=100"),
    ("uneven-loops", "blocks=4"),
    ("vector-add", "n=5000"),
    ("video-frame", "width=100 height=30"),
    ("viterbi", "frames=3"),
    ("volume-render", "side=32 width=40 height=30"),
    ("word-count", "n=9000 blocks=4"),
];

fn read(name: &str) -> Workload {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("workloads/{name}.ron"));
    Workload::parse(&path, &fs::read_to_string(&path).unwrap()).unwrap()
}

pub(crate) fn small_sizes(name: &str) -> Parameters {
    let sizes = SMALL.iter().find(|(start, _)| name.starts_with(start)).map_or("", |small| small.1);
    sizes.split_whitespace().map(|size| parse_parameter(size).unwrap()).collect()
}

#[test]
fn every_workload_checks_its_result_and_passes() {
    let names: Vec<_> = workloads().collect();
    let outcomes = Sweep::default().run(names.len(), |index| {
        let sizes = small_sizes(names[index]);
        let mut options = Options::default();
        options.functional = true;
        Point::new(|_| Plan::workload(names[index], &sizes), load_config("h100")?, options, &[])
    });
    for (name, outcome) in names.iter().zip(outcomes) {
        assert_eq!(outcome.err(), None, "{name}");
        assert!(!read(name).job(&Parameters::new()).unwrap().checks.is_empty(), "{name} checks nothing");
    }
}

#[test]
fn every_effect_has_something_to_be_compared_with() {
    let list = Folder::new().run("workloads").succeeds().stdout;
    for name in workloads() {
        let workload = read(name);
        assert!(list.contains(name));
        workload.series.iter().for_each(|point| drop(workload.job(point).unwrap()));
        let has_baseline =
            workload.baseline.as_ref().is_some_and(|baseline| workloads().any(|other| other == baseline));
        assert_eq!(has_baseline, workload.baseline.is_some(), "{name}");
        assert!(workload.effect.is_none() || has_baseline || workload.series.len() > 1, "{name}");
    }
}

#[test]
fn a_parameter_can_choose_the_kernel() {
    let folder = Folder::new();
    let run =
        |tile| folder.run(&format!("run matmul-tiled --param n=64 --param tile={tile} --functional --json"));
    assert_eq!(run(8).succeeds().json()["kernels"][0]["name"], "matmul_tiled_8");
    run(2).exits(2, &["no kernel named `matmul_tiled_2`"]);
    folder.write("open.ron", r#"(source: "scale.ptx", launches: [(kernel: "scale_{1", grid: 1, block: 1)])"#);
    folder.run("run open.ron").exits(2, &["open.ron:1", "expected `}`"]);
}

#[test]
fn a_python_kernel_is_copied_with_what_it_imports() {
    let folder = Folder::new();
    folder.run("workloads triton-rotary --out copy").succeeds();
    for name in ["triton_rotary.py", "triton_rotary.ptx", "to_ptx.py"] {
        assert!(folder.path(&format!("copy/kernels/{name}")).exists(), "{name}");
    }
}

#[test]
#[ignore = "needs nvcc 13.0"]
fn the_ptx_is_what_its_source_compiles_to_needs_nvcc() {
    let (kernels, folder) = (Path::new(env!("CARGO_MANIFEST_DIR")).join("workloads/kernels"), Folder::new());
    let names: Vec<_> = fs::read_dir(&kernels)
        .unwrap()
        .map(|entry| entry.unwrap().file_name().into_string().unwrap())
        .collect();
    let (built, sources): (Vec<_>, Vec<_>) = names.iter().partition(|name| name.ends_with(".ptx"));
    for name in sources {
        fs::copy(kernels.join(name), folder.path(name)).unwrap();
    }
    assert!(Command::new("bash").arg(folder.path("build.sh")).status().unwrap().success());
    // Comments and the debugger's sections, which come last, name the compiler's build. A hash in the names of
    // internal symbols depends on the source's folder.
    let code = |path: &Path| {
        let text = fs::read_to_string(path).unwrap();
        let lines = text.lines().take_while(|line| !line.trim_start().starts_with(".section"));
        let code = lines.filter(|line| !line.starts_with("//")).collect::<Vec<_>>().join("\n");
        let hash = code.split_once("_INTERNAL_").map(|(_, name)| &name[..8]);
        hash.map_or_else(|| code.clone(), |hash| code.replace(hash, ""))
    };
    let is_cuda = |name: &&String| kernels.join(name).with_extension("cu").exists();
    for name in built.into_iter().filter(is_cuda) {
        assert!(
            code(&kernels.join(name)) == code(&folder.path(name)),
            "run workloads/kernels/build.sh for {name}"
        );
    }
}

//! Runs a kernel on the classroom GPU, whose round numbers let a test say where each cycle goes.

use isa::{Dim3, Pc};
use warpsim_sim_core::policy::Policies;
use warpsim_sim_core::{
    Address, Config, ConfigError, ConfigFile, Engine, Event, EventKind, Gpu, Interests, Launch, LaunchError,
    Probe, Profile, Timing,
};

pub(crate) const PRESETS: [(&str, &str); 3] = [
    ("h100", include_str!("../../../configs/h100.ron")),
    ("h200", include_str!("../../../configs/h200.ron")),
    ("classroom", include_str!("../../../configs/classroom.ron")),
];
const BUFFER_WORDS: usize = 1 << 16;

pub(crate) fn parse(text: &str) -> Result<ConfigFile, ConfigError> {
    ConfigFile::parse(text, |base| Ok(preset(base)))
}

pub(crate) fn preset(name: &str) -> ConfigFile {
    parse(PRESETS.iter().find(|preset| preset.0 == name).unwrap().1).unwrap()
}

/// A kernel's body, which finds a zeroed buffer at `out`, and how to run it.
#[derive(Clone)]
pub(crate) struct Rig {
    pub body: String,
    pub config: Config,
    pub blocks: u32,
    pub threads: u32,
    pub engine: Engine,
    pub host_threads: usize,
    pub window: u64,
    pub policies: Policies,
}

#[derive(Debug, PartialEq)]
pub(crate) struct Run {
    pub profile: Profile,
    pub events: Vec<Event>,
    pub out: Vec<u32>,
}

pub(crate) struct Recorder(pub Vec<Event>);

impl Probe for Recorder {
    fn interests(&self) -> Interests {
        Interests::all()
    }

    fn event(&mut self, event: &Event) {
        self.0.push(event.clone());
    }
}

impl Rig {
    /// One warp.
    pub(crate) fn new(body: &str) -> Self {
        let config = preset("classroom").config;
        Self {
            body: body.to_owned(),
            config,
            blocks: 1,
            threads: 32,
            engine: Engine::Timed,
            host_threads: 1,
            window: u64::MAX,
            policies: Policies::default(),
        }
    }

    pub(crate) fn shape(self, blocks: u32, threads: u32) -> Self {
        Self { blocks, threads, ..self }
    }

    pub(crate) fn set(mut self, path: &str, value: impl ToString) -> Self {
        self.config.set(path, &value.to_string()).unwrap();
        self
    }

    pub(crate) fn load(&self) -> (Gpu, Launch, Address) {
        let text =
            format!(".machine 1\n.kernel k(.u64 out) {{\n.shared tile[4096];\n{}\nexit;\n}}", self.body);
        let mut gpu = Gpu::with_policies(self.config.clone(), self.policies.clone()).unwrap();
        gpu.set_threads(self.host_threads);
        gpu.set_window(self.window);
        let module = gpu.load(isa::text::parse(&text).unwrap()).unwrap();
        let out = gpu.memory_mut().allocate("out", 4 * BUFFER_WORDS as u64).unwrap();
        let (grid, block) = (Dim3::linear(self.blocks), Dim3::linear(self.threads));
        let mut launch = Launch::new(module, 0, grid, block, out.0.to_le_bytes().to_vec());
        (launch.engine, launch.max_cycles) = (self.engine, Some(1 << 40));
        (gpu, launch, out)
    }

    pub(crate) fn try_run(&self) -> Result<Run, LaunchError> {
        let ((mut gpu, launch, out), mut recorder) = (self.load(), Recorder(Vec::new()));
        let profile = gpu.run(launch, &mut recorder)?;
        Ok(Run { profile, events: recorder.0, out: words(&gpu, out) })
    }

    pub(crate) fn run(&self) -> Run {
        self.try_run().unwrap()
    }
}

pub(crate) fn words(gpu: &Gpu, buffer: Address) -> Vec<u32> {
    let mut words = vec![0u32; BUFFER_WORDS];
    gpu.memory().read(buffer, bytemuck::cast_slice_mut(&mut words)).unwrap();
    words
}

impl Run {
    pub(crate) fn timing(&self) -> &Timing {
        self.profile.timing.as_ref().unwrap()
    }

    /// The cycle, warp and instruction of every issue.
    pub(crate) fn issues(&self) -> Vec<(u64, u32, u32)> {
        let issue = |event: &Event| match event.kind {
            EventKind::Issue { pc: Pc(pc), .. } => Some((event.cycle.0, event.actor.warp, pc)),
            _ => None,
        };
        self.events.iter().filter_map(issue).collect()
    }

    /// The cycles from the first issue of one instruction to the last issue of another.
    pub(crate) fn between(&self, from: u32, to: u32) -> u64 {
        let issues = self.issues();
        issues.iter().rfind(|issue| issue.2 == to).unwrap().0
            - issues.iter().find(|issue| issue.2 == from).unwrap().0
    }
}

//! A program's device code. Libraries such as Thrust bring hundreds of kernels, so each is compiled when first used.
//!
//! Reports know one text and one list of kernels. So the files' PTX is laid end to end, and each kernel's program is
//! given the lines, the source files and the kernel number that it has in the whole.

use std::sync::Arc;

use assembler::{Diagnostic, Source};
use isa::{Kernel, Program, SourceFile};
use sim_core::{Address, Gpu, ModuleId};

use crate::{binary, fatbin};

/// A kernel that is added to each file, so that its variables can be compiled without any of its own.
const PLACEHOLDER: &str = "warpsim_placeholder";

/// The device code of one source file, or of several that were linked.
struct File {
    fatbins: Vec<Vec<u8>>,
    loaded: Option<Loaded>,
}

struct Loaded {
    source: Source,
    /// It holds the variables, and the placeholder.
    module: ModuleId,
    placeholder: Kernel,
    /// The lines of the whole that come before it.
    lines_before: u32,
    architecture: u32,
}

/// A kernel that is ready to launch.
#[derive(Clone)]
pub(crate) struct Compiled {
    pub module: ModuleId,
    pub program: Arc<Program>,
    pub number: usize,
    /// As in the source.
    pub name: Arc<str>,
    /// The compute capability that its PTX is for.
    pub architecture: u32,
}

impl Compiled {
    pub(crate) fn kernel(&self) -> &Kernel {
        &self.program.kernels[self.number]
    }
}

pub(crate) struct Catalogue {
    options: assembler::Options,
    files: Vec<File>,
    pub ptx: Source,
    /// The signatures of the kernels compiled so far, and their source files.
    pub kernels: Program,
}

impl Catalogue {
    pub(crate) fn new(name: &str, options: assembler::Options) -> Self {
        Self {
            options,
            files: Vec::new(),
            ptx: Source::new(format!("{name}.ptx"), ""),
            kernels: Program::default(),
        }
    }

    /// Adds a file, and gives its number.
    pub(crate) fn register(&mut self, fatbins: Vec<Vec<u8>>) -> usize {
        self.files.push(File { fatbins, loaded: None });
        self.files.len() - 1
    }

    /// The address and size of a variable.
    pub(crate) fn variable(
        &mut self,
        gpu: &mut Gpu,
        file: usize,
        name: &str,
    ) -> Result<Option<(Address, u64)>, Diagnostic> {
        let module = self.load(gpu, file, name)?.module;
        Ok(gpu.variable(module, name))
    }

    pub(crate) fn compile(&mut self, gpu: &mut Gpu, file: usize, name: &str) -> Result<Compiled, Diagnostic> {
        let (options, number) = (self.options_for(name), self.kernels.kernels.len());
        let loaded = self.load(gpu, file, name)?;
        let mut program = assembler::assemble(&loaded.source, &options)?;
        let Loaded { module: first, lines_before, architecture, .. } = *loaded;
        program.kernels.splice(..0, std::iter::repeat_n(loaded.placeholder.clone(), number));

        let files: Vec<_> = program.files.iter().map(|file| self.number_of(file)).collect();
        program.files.clone_from(&self.kernels.files);
        let kernel = &mut program.kernels[number];
        for origin in &mut kernel.origins {
            origin.line += if origin.line > 0 { lines_before } else { 0 };
            origin.source = origin.source.and_then(|source| {
                Some(isa::SourceLine { file: *files.get(source.file as usize)?, ..source })
            });
        }
        self.kernels.kernels.push(Kernel { signature: kernel.signature.clone(), ..Kernel::default() });
        let program = Arc::new(program);
        let module = gpu.load_beside(first, Arc::clone(&program)).map_err(refusal)?;
        Ok(Compiled { module, program, number, name: assembler::demangle(name).into(), architecture })
    }

    /// Gives every variable its initial value again.
    pub(crate) fn reset(&self, gpu: &mut Gpu) -> Result<(), Diagnostic> {
        let mut loaded = self.files.iter().filter_map(|file| file.loaded.as_ref());
        loaded.try_for_each(|loaded| gpu.initialise(loaded.module).map_err(refusal))
    }

    fn options_for(&self, kernel: &str) -> assembler::Options {
        assembler::Options { kernels: vec![kernel.to_owned()], ..self.options.clone() }
    }

    fn number_of(&mut self, file: &SourceFile) -> u32 {
        let files = &mut self.kernels.files;
        files.iter().position(|known| known == file).unwrap_or_else(|| {
            files.push(file.clone());
            files.len() - 1
        }) as u32
    }

    /// Places a file's variables if it has not been, for the sake of the kernel or variable `wanted`.
    fn load(&mut self, gpu: &mut Gpu, file: usize, wanted: &str) -> Result<&Loaded, Diagnostic> {
        let options = self.options_for(PLACEHOLDER);
        let file =
            self.files.get_mut(file).ok_or_else(|| Diagnostic::new("the program named no file's code"))?;
        let loaded = match file.loaded.take() {
            Some(loaded) => loaded,
            None => {
                let (text, architecture) = text(&file.fatbins, options.target.compute_capability, wanted)?;
                let source =
                    Source::new(&self.ptx.name, format!("{text}\n.entry {PLACEHOLDER}() {{ ret; }}\n"));
                let program = assembler::assemble(&source, &options)?;
                let placeholder = program.kernels[0].clone();
                let lines_before = self.ptx.text.lines().count() as u32;
                self.ptx.text += &source.text;
                Loaded {
                    module: gpu.load(program).map_err(refusal)?,
                    source,
                    placeholder,
                    lines_before,
                    architecture,
                }
            }
        };
        Ok(file.loaded.insert(loaded))
    }
}

/// The PTX of the fat binaries as one module, and the compute capability that it is for.
fn text(fatbins: &[Vec<u8>], compute_capability: u32, wanted: &str) -> Result<(String, u32), Diagnostic> {
    let chosen = fatbins.iter().filter_map(|fatbin| fatbin::ptx(fatbin, compute_capability).transpose());
    let chosen = chosen.collect::<Result<Vec<_>, _>>()?;
    let missing = || binary::lacks_ptx(&format!("the file that holds `{}`", assembler::demangle(wanted)));
    let architecture = chosen.iter().map(fatbin::Ptx::architecture).max().ok_or_else(missing)?;
    let texts = chosen.iter().map(fatbin::Ptx::text).collect::<Result<Vec<_>, _>>()?;
    Ok((assembler::cuda::link(&texts), architecture))
}

fn refusal(error: sim_core::LaunchError) -> Diagnostic {
    Diagnostic::new(error.to_string())
}

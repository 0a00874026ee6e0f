//! From a source file to a program, with the text that reports quote.

use std::path::{Path, PathBuf};
use std::time::Duration;

use assembler::{Source, cuda};
use isa::{Program, Target};
use report::{Listing, Text};

use crate::Result;
use crate::files::{Files, folder_of, has_extension};
use crate::shelf::Shelf;

/// Files that were copied or checked out together may differ in age by this much.
const SAME_AGE: Duration = Duration::from_secs(2);

/// PTX or machine code, ready for the assembler or for a GPU's driver.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Code {
    /// The text.
    pub source: Source,
    /// The compiler that made it, if it came from a `.cu` file.
    pub compiler: Option<String>,
    defines: Vec<String>,
    files: Files,
    folder: PathBuf,
}

impl Code {
    /// Code whose source files are on disk, perhaps in `folder`.
    pub(crate) fn new(source: Source, compiler: Option<String>, folder: &Path) -> Self {
        Self { source, compiler, defines: Vec::new(), files: Files::Disk, folder: folder.to_owned() }
    }

    fn load(files: Files, path: &Path, defines: Vec<String>, target: &Target) -> Result<Self> {
        let (source, compiler) = if has_extension(path, "cu") {
            let compute_capability = Some(target.compute_capability);
            let compiled = cuda::compile(
                path,
                &cuda::Options { defines: defines.clone(), compute_capability, ..Default::default() },
            )?;
            (compiled.ptx, Some(compiled.compiler))
        } else {
            (files.read(path)?, None)
        };
        Ok(Self { source, compiler, defines, files, folder: folder_of(path).to_owned() })
    }

    /// The text behind a program that was assembled from this code.
    pub(crate) fn listing(&self, program: &Program, assembled: Option<&assembler::Options>) -> Listing {
        Listing {
            assembled: Text::new(self.source.name.clone(), self.source.text.clone()),
            sources: program.files.iter().map(|file| self.find_source(&file.path)).collect(),
            compiler: self.compiler.clone(),
            defines: self.defines.clone(),
            max_registers: assembled.and_then(|options| options.max_registers),
            assembler: assembled.map(|options| options.assembler.to_string()),
            kernel_names: program
                .kernels
                .iter()
                .map(|kernel| assembler::demangle(&kernel.signature.name))
                .collect(),
        }
    }

    /// A warning if this is PTX whose `.cu` file was changed after it. A report would quote lines that did not run.
    pub(crate) fn staleness(&self) -> Option<String> {
        let ptx = Some(Path::new(&self.source.name)).filter(|path| {
            self.files == Files::Disk && self.compiler.is_none() && has_extension(path, "ptx")
        })?;
        let (cuda, changed) = (ptx.with_extension("cu"), |path: &Path| path.metadata().ok()?.modified().ok());
        (changed(&cuda)?.duration_since(changed(ptx)?).ok()? > SAME_AGE).then(|| {
            let (cuda, ptx) = (cuda.display(), ptx.display());
            format!("{cuda} is newer than {ptx}, which is what runs; name the .cu file instead, for a workload with --source")
        })
    }

    /// Looks where the PTX says, and then beside it, since the two may have been moved together.
    fn find_source(&self, recorded: &str) -> Option<Text> {
        let name = recorded.rsplit(['/', '\\']).next()?;
        // PTX may name any file, and only source code is read on its word.
        job::SOURCE_EXTENSIONS.iter().find(|extension| has_extension(Path::new(name), extension))?;
        let path = [self.folder.join(recorded), self.folder.join(name)]
            .into_iter()
            .find(|path| self.files.has(path))?;
        Some(Text::new(name.to_owned(), self.files.read(&path).ok()?.text))
    }
}

/// Code that many plans share, by its source, its macros and the compute capability that it is for.
pub(crate) type Sources = Shelf<(Files, PathBuf, Vec<String>, u32), Result<Code>>;

impl Sources {
    pub(crate) fn load(
        &self,
        files: Files,
        path: &Path,
        defines: Vec<String>,
        target: &Target,
    ) -> Result<Code> {
        let recipe = (files, path.to_owned(), defines.clone(), target.compute_capability);
        self.get(recipe, || Code::load(files, path, defines, target))
    }
}

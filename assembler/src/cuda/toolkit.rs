//! Finds NVIDIA's tools and clang where people install them.

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// Prints the folders in which pip puts packages.
const LIST_PACKAGE_FOLDERS: &str = "import sys; print(*sys.path, sep='\\n')";

/// Finds one of the CUDA toolkit's programs, such as `nvcc` or `ptxas`: on `PATH`, under `CUDA_HOME` or
/// `CUDA_PATH`, in `/usr/local/cuda`, or where pip puts it.
pub fn find_tool(name: &str) -> Option<PathBuf> {
    let mut folders = path_folders().chain(toolkits().map(|toolkit| toolkit.join("bin")));
    folders.find_map(|folder| program_in(&folder, name))
}

/// The folders that may hold a toolkit, or a part of one, with its `bin` and `lib`.
pub fn toolkits() -> impl Iterator<Item = PathBuf> {
    let homes = ["CUDA_HOME", "CUDA_PATH"].into_iter().filter_map(env::var_os).map(PathBuf::from);
    // Python is started only if all else fails.
    homes.chain(["/usr/local/cuda".into()]).chain(["python3", "python"].into_iter().flat_map(pip_folders))
}

/// The first clang that can emit PTX: on `PATH`, or where Homebrew or Debian keep LLVM.
pub(super) fn find_clang() -> Option<PathBuf> {
    let homebrew = ["/opt/homebrew/opt/llvm/bin", "/usr/local/opt/llvm/bin"].map(PathBuf::from);
    let debian = subfolders(Path::new("/usr/lib"), "llvm-").map(|llvm| llvm.join("bin"));
    let mut candidates =
        path_folders().chain(homebrew).chain(debian).filter_map(|folder| program_in(&folder, "clang"));
    candidates.find(|clang| output_of(clang, "--print-targets").contains("nvptx64"))
}

fn path_folders() -> impl Iterator<Item = PathBuf> {
    env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect::<Vec<_>>().into_iter()
}

fn program_in(folder: &Path, name: &str) -> Option<PathBuf> {
    Some(folder.join(format!("{name}{}", env::consts::EXE_SUFFIX))).filter(|path| path.is_file())
}

/// Each `site-packages/nvidia/cu*`.
fn pip_folders(python: &str) -> Vec<PathBuf> {
    let packages = stdout(Command::new(python).args(["-c", LIST_PACKAGE_FOLDERS]));
    let toolkits = packages
        .lines()
        .filter(|line| !line.is_empty())
        .flat_map(|line| subfolders(&Path::new(line).join("nvidia"), "cu"));
    toolkits.collect()
}

/// What is in `folder` with a name that starts with `prefix`, the last in alphabetical order first.
fn subfolders(folder: &Path, prefix: &str) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let mut paths: Vec<_> = entries
        .filter(|entry| entry.file_name().to_string_lossy().starts_with(prefix))
        .map(|entry| entry.path())
        .collect();
    paths.sort();
    paths.into_iter().rev()
}

/// What `program argument` prints, or nothing if it cannot be run.
pub(super) fn output_of(program: &Path, argument: &str) -> String {
    stdout(Command::new(program).arg(argument))
}

fn stdout(command: &mut Command) -> String {
    let output = command.stdin(Stdio::null()).output();
    output.map(|output| String::from_utf8_lossy(&output.stdout).into_owned()).unwrap_or_default()
}

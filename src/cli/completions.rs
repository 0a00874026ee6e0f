//! `warpsim completions`.

use clap::Args;
use clap_complete::Shell;

use super::{Verdict, command, print_with};
use crate::Result;

/// Print a script that lets a shell complete warpsim's commands and flags
#[derive(Args)]
#[command(after_help = "\
Examples:
  warpsim completions bash > ~/.local/share/bash-completion/completions/warpsim
  warpsim completions fish > ~/.config/fish/completions/warpsim.fish")]
pub(super) struct Completions {
    /// Which shell
    shell: Shell,
}

impl Completions {
    pub(super) fn execute(self) -> Result<Verdict> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut command(), "warpsim", &mut script);
        print_with(|out| out.write_all(&script)).map(|()| Verdict::Done)
    }
}

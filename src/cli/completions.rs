//! `tenon completions`.

use clap::{Args, Command};
use clap_complete::Shell;

use super::output;

const EXAMPLES: &str = "\
Examples:
  source <(tenon completions bash)
  tenon completions zsh > ~/.zfunc/_tenon
  tenon completions fish > ~/.config/fish/completions/tenon.fish";

/// Prints a script that completes Tenon's commands and flags in a shell
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct CompletionsArgs {
    shell: Shell,
}

impl CompletionsArgs {
    pub fn run(self, mut tenon: Command) -> anyhow::Result<()> {
        // The generator panics when a write fails, as one to a closed pipe does.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut tenon, "tenon", &mut script);
        Ok(output::print_data(|out| out.write_all(&script))?)
    }
}

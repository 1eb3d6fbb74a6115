//! The command's flags.

use clap::Args;

use super::{Report, edit, text};
use crate::cli::input::InputArgs;
use crate::cli::output::{self, Format};

const EXAMPLES: &str = "\
Examples:
  tenon plan                                    The live cluster
  tenon plan -f pool.yaml -f app.yaml           What these manifests would launch in an empty cluster
  helm template app . | tenon plan -f - -f pool.yaml
  tenon plan -f dump.yaml --catalog prices.csv  A saved cluster, at your prices
  tenon plan --live -f pool.yaml                Which nodes an edit would drift, and what it would cost";

/// Shows which nodes the controller would launch and remove now, and changes nothing
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct PlanArgs {
    /// How to print the plan
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
    #[command(flatten)]
    input: InputArgs,
}

impl PlanArgs {
    pub fn run(self) -> anyhow::Result<()> {
        let input = self.input.load()?;
        let mut report = Report::of(&input);
        report.edit = input.unedited.as_ref().map(|unedited| edit::effect(unedited, &input));
        match self.output {
            Format::Json => output::print_json(&report)?,
            Format::Text => output::print(|out| text::write(out, &report))?,
        }
        // Freeing a large cluster pod by pod would only keep the user waiting.
        std::mem::forget(input);
        Ok(())
    }
}

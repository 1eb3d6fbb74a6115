//! `tenon crds`: the CustomResourceDefinitions that this build serves.

use std::path::PathBuf;

use anyhow::Context;

use super::output;
use crate::api::DEFINITIONS;

/// Print the CustomResourceDefinitions
#[derive(clap::Args)]
#[command(after_help = "Example:\n  tenon crds | kubectl apply --server-side -f -")]
pub struct CrdsArgs {
    /// Write one file for each kind into this folder, instead of printing them
    #[arg(long, value_name = "FOLDER")]
    dir: Option<PathBuf>,
}

impl CrdsArgs {
    pub fn run(self) -> anyhow::Result<()> {
        for definition in DEFINITIONS {
            let yaml = definition.yaml()?;
            match &self.dir {
                Some(folder) => {
                    let path = folder.join(definition.file_name());
                    (std::fs::create_dir_all(folder).and_then(|()| std::fs::write(&path, yaml)))
                        .with_context(|| format!("cannot write {}", path.display()))?;
                }
                None => output::print(|out| write!(out, "---\n{yaml}"))?,
            }
        }
        Ok(())
    }
}

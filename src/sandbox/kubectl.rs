//! Applying manifests to the sandbox with kubectl, which reads and checks them as it would for any cluster.

use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, bail};
use tokio::process::Command;

use super::Program;
use super::control_plane::KUBECONFIG;
use super::directory::write_private;

pub struct Kubectl {
    pub(super) state: PathBuf,
}

impl Kubectl {
    /// A link in the state folder to the program.
    pub fn path(&self) -> PathBuf {
        self.state.join(Program::Kubectl.name())
    }

    /// A file, a folder or `-`.
    pub async fn apply(&self, path: &Path) -> anyhow::Result<()> {
        let mut kubectl = Command::new(self.path().read_link()?);
        kubectl.env("KUBECONFIG", self.state.join(KUBECONFIG)).env("KUBECACHEDIR", self.state.join("kubectl-cache"));
        // It reads `--filename` as a line of CSV, so a comma or a quote in a path must be quoted.
        let field = format!("\"{}\"", path.to_string_lossy().replace('"', "\"\""));
        kubectl.env("KUBERC", "off").args(["apply", "--recursive", "--filename", &field]);
        kubectl.stdin(Stdio::inherit()).stdout(Stdio::null()).stderr(Stdio::piped()).kill_on_drop(true);
        let output = kubectl.spawn().context("cannot start kubectl")?.wait_with_output().await?;
        let complaint = String::from_utf8_lossy(&output.stderr);
        if !output.status.success() {
            bail!("cannot apply {}: {}", path.display(), complaint.trim());
        }
        eprint!("{complaint}");
        Ok(())
    }

    pub async fn apply_text(&self, manifests: &str) -> anyhow::Result<()> {
        let path = self.state.join("manifests.yaml");
        write_private(&path, manifests)?;
        self.apply(&path).await
    }
}

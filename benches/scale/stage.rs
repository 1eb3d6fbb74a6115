//! A sandbox in which only etcd and the API server run.

use std::fs;

use nix::unistd::Pid;
use serde_json::json;
use tokio::runtime::Runtime;

use crate::etcd::Etcd;
use crate::fleet::Sink;
use crate::harness::{Controller, Sandbox, Signal, tenon};
use crate::objects::CREATED;

pub struct Stage {
    pub client: kube::Client,
    pub runtime: Runtime,
    pub sandbox: Sandbox,
}

impl Stage {
    /// The kubelets, kube-scheduler and kube-controller-manager are frozen. Each would keep its own copy of the
    /// cluster, and want a lease renewed for every node.
    pub fn start() -> anyhow::Result<Self> {
        #[allow(deprecated, reason = "ring is what kube is built with")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let (sandbox, runtime) = (Sandbox::builder().no_controller().start(), Runtime::new()?);
        let stage = Self { client: runtime.block_on(sandbox.client()), runtime, sandbox };
        stage.sandbox.process.signal(Signal::SIGSTOP);
        for thread in fs::read_dir(format!("/proc/{}/task", stage.sandbox.process.id()))? {
            for child in fs::read_to_string(thread?.path().join("children"))?.split_whitespace() {
                let program = fs::read_link(format!("/proc/{child}/exe"))?;
                if program.ends_with("kube-scheduler") || program.ends_with("kube-controller-manager") {
                    nix::sys::signal::kill(Pid::from_raw(child.parse()?), Signal::SIGSTOP)?;
                }
            }
        }
        Ok(stage)
    }

    /// Stores the class that the pools name, and whatever `write` adds.
    pub fn load(&self, write: impl FnOnce(&mut Etcd) -> anyhow::Result<()>) -> anyhow::Result<()> {
        let mut etcd = Etcd::connect(&self.runtime, self.sandbox.dir())?;
        let metadata = json!({"name": "default", "uid": "uid-of-the-class", "creationTimestamp": CREATED});
        etcd.write(
            &json!({"apiVersion": "karpenter.azure.com/v1beta1", "kind": "AKSNodeClass", "metadata": metadata, "spec": {}}),
        )?;
        write(&mut etcd)?;
        etcd.flush()
    }

    /// With default settings and the built-in catalogue.
    pub fn controller(&self) -> Controller {
        self.sandbox.spawn_controller(tenon().args(["run", "--provider", "simulated"]))
    }
}

impl Drop for Stage {
    /// A frozen sandbox would not answer SIGTERM.
    fn drop(&mut self) {
        self.sandbox.process.kill();
    }
}

//! Two replicas of the controller, kept running as a Deployment would keep them.

use crate::harness::*;

const FLAGS: &[&str] = &[
    "--leader-election-duration=6s",
    "--failure-backoff=1s",
    "--garbage-collection-interval=10s",
    // While kube-scheduler waits for the API server, a pod that it leaves pending is no sign of a lack of room.
    "--nomination-timeout=1h",
];

pub struct Replicas<'a> {
    sandbox: &'a Sandbox,
    running: Vec<Controller>,
}

impl<'a> Replicas<'a> {
    pub fn start(sandbox: &'a Sandbox) -> Self {
        let mut replicas = Self { sandbox, running: Vec::new() };
        replicas.keep(2);
        replicas
    }

    /// Starts as many as are missing. One ends by itself if the API server is down at its start.
    pub fn keep(&mut self, count: usize) {
        self.running.retain_mut(|replica| replica.process.exit_status().is_none());
        while self.running.len() < count {
            let mut command = tenon();
            command.args(["run", "--provider", "simulated", "--catalog"]).arg(self.sandbox.catalog());
            self.running.push(self.sandbox.spawn_controller(command.args(quick(FLAGS))));
        }
    }

    /// Waits for a replica that leads and has read the cluster, and takes it out of the set.
    pub fn take_leader(&mut self) -> Controller {
        let count = self.running.len();
        let place = wait_for("a replica acts", || {
            self.keep(count);
            self.running.iter().position(|replica| gauge(replica, "karpenter_cluster_state_synced") == Some(1.0))
        });
        self.running.remove(place)
    }

    pub fn put_back(&mut self, replica: Controller) {
        self.running.push(replica);
    }

    pub fn kill_all(&mut self) {
        self.running.clear();
    }
}

/// `None` while the replica does not answer.
pub fn gauge(replica: &Controller, name: &str) -> Option<f64> {
    http_get(replica.metrics_port, "/metrics").map(|metrics| metric(&metrics, name))
}

/// Of all replicas that there have been.
pub fn logs(sandbox: &Sandbox) -> String {
    let read = |number| std::fs::read_to_string(sandbox.dir().join(format!("logs/controller-{number}.log"))).ok();
    (1..).map_while(read).collect()
}

/// How often a leader has found that another has its lease.
pub fn depositions(sandbox: &Sandbox) -> usize {
    logs(sandbox).matches("another replica has the lease").count()
}

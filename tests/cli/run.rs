//! `tenon run`'s flags, as far as they show without a cluster.

use crate::harness::*;

#[test]
fn karpenters_flags_are_taken_in_gos_spelling() {
    let flags = "--disable-leader-election=false --disable-cluster-state-observability --enable-profiling=true \
                 --memory-limit -1 --log-output-paths stdout --batch-idle-duration 1.5s --leader-election-namespace=";
    assert_contains(&Scenario::new("").run(&format!("run --provider simulated {flags}")).error(), "set KUBECONFIG");
}

#[test]
fn a_value_that_would_stall_or_spin_the_controller_is_a_usage_error() {
    for flag in ["--kube-client-qps=0", "--garbage-collection-interval=0s", "--launch-timeout=soon", "--dry-run=maybe"]
    {
        let output = Scenario::new("").command(&format!("run --provider simulated {flag}")).output().unwrap();
        assert_eq!(output.status.code(), Some(2), "{flag}");
        assert_contains(&String::from_utf8_lossy(&output.stderr), flag.split('=').next().unwrap());
    }
}

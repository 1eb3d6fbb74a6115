//! The sandbox itself: its processes, its folder and its simulated kubelets.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use crate::harness::*;

fn machine(name: &str, capacity_type: &str, resources: &str) -> String {
    let spec = format!(
        "spec: {{nodeClaim: {name}, providerID: 'simulated:///{name}', maxVolumes: 3, \
         labels: {{kubernetes.io/arch: amd64, karpenter.sh/capacity-type: {capacity_type}}}, \
         capacity: {{pods: '10', {resources}}}, allocatable: {{pods: '10', {resources}}}}}"
    );
    object("tenon.dev/v1alpha1", "SimulatedMachine", name, &spec)
}

/// The live processes that work in a folder, by name.
fn processes_in(folder: &Path) -> Vec<(String, i32)> {
    let entries = std::fs::read_dir("/proc").unwrap().flatten();
    let inside = entries.filter(|entry| entry.path().join("cwd").read_link().is_ok_and(|cwd| cwd.starts_with(folder)));
    let describe = |entry: std::fs::DirEntry| {
        let name = std::fs::read_to_string(entry.path().join("comm")).ok()?;
        Some((name.trim().to_owned(), entry.file_name().to_str()?.parse().ok()?))
    };
    inside.filter_map(describe).collect()
}

#[test]
fn kubelets_run_pods_to_ready_complete_jobs_and_finish_deletions() {
    let sandbox = Sandbox::builder().no_controller().start();
    let slow = "metadata: {annotations: {tenon.dev/simulated-ready-after: Never, tenon.dev/simulated-stop-after: 1h}}";
    let job = pod_template(
        "job",
        "",
        "metadata: {annotations: {tenon.dev/simulated-run-time: 1s}}, spec: {restartPolicy: Never}",
    );
    sandbox.apply(
        &(plain_node("plain", "cpu: 4, memory: 8Gi", "")
            + &deployment("web", 3, "cpu: 1", "")
            + &pod("slow", "", slow)
            + &object("batch/v1", "Job", "job", &format!("spec: {{completions: 2, template: {job}}}"))),
    );
    sandbox.wait_for_pods("web", 3);
    eventually("the Job completes", || is_true(&sandbox.get("job/job"), "Complete"));
    let slow = sandbox.get("pod/slow");
    assert_eq!((text(&slow["status"]["phase"]), is_true(&slow, "Ready")), ("Running", false));
    assert_eq!(sandbox.get("lease/plain -n kube-node-lease")["spec"]["holderIdentity"], "plain");

    sandbox.restart_api_server();
    sandbox.kubectl("delete pod/slow --grace-period=3600 --wait=false");
    sandbox.kubectl("delete deployment/web");
    eventually("the web pods are gone", || sandbox.list("pods -l app=web").is_empty());
    assert!(!sandbox.get("pod/slow").is_null(), "a pod takes its time to stop");
    sandbox.kubectl("delete pod/slow --grace-period=1 --timeout=180s");
}

#[test]
fn machines_register_once_publish_devices_and_suffer_faults() {
    let sandbox = Sandbox::builder().no_controller().start();
    let plugin =
        "metadata: {annotations: {tenon.dev/simulated-device-plugin: 'true'}}, spec: {nodeSelector: {gpu: here}}";
    sandbox.apply(&(daemon_set("plugin", "", plugin) + &object("storage.k8s.io/v1", "CSIDriver", "disks", "spec: {}")));
    sandbox.fault("late", "type: NeverJoins, node: late");
    sandbox.fault("short", "type: LessAllocatable, node: spot, percent: 25");
    sandbox.apply(
        &(machine("late", "on-demand", "cpu: '2'")
            + &machine("gpu", "on-demand", "cpu: '2', nvidia.com/gpu: '2'")
            + &machine("spot", "spot", "cpu: '2'")),
    );
    eventually_eq("the nodes", ["gpu", "spot"], || sandbox.names("nodes"));
    assert_eq!(label(&sandbox.get("node/gpu"), "beta.kubernetes.io/arch"), "amd64");
    assert_eq!(sandbox.get("node/spot")["status"]["allocatable"]["cpu"], "1500m");
    eventually_eq("the attach limit", 3, || {
        sandbox.get("csinode/gpu")["spec"]["drivers"][0]["allocatable"]["count"].clone()
    });

    let gpus = || sandbox.get("node/gpu")["status"]["allocatable"]["nvidia.com/gpu"].clone();
    consistently("no GPU shows without its plugin", 2, || gpus().is_null());
    sandbox.kubectl("label node/gpu gpu=here");
    eventually_eq("the GPU count", "2", gpus);

    sandbox.apply(&pod("greedy", "cpu: 3", "spec: {nodeName: gpu}"));
    eventually_eq("the pod's fate", "OutOfcpu", || sandbox.get("pod/greedy")["status"]["reason"].clone());

    let readiness = |node: &str| condition(&sandbox.get(node), "Ready")["status"].clone();
    sandbox.fault("sick", "type: NotReady, node: gpu");
    eventually_eq("Ready", "False", || readiness("node/gpu"));
    sandbox.kubectl("delete simulatedfault/sick");
    eventually_eq("Ready", "True", || readiness("node/gpu"));

    sandbox.kubectl("delete node/gpu");
    sandbox.fault("evict", "type: SpotEviction, duration: 3s");
    eventually("the notice comes", || is_true(&sandbox.get("node/spot"), "PreemptionScheduled"));
    eventually_eq("Ready", "Unknown", || readiness("node/spot"));
    assert_eq!(sandbox.names("simulatedmachines"), ["gpu", "late"]);
    assert_eq!(sandbox.names("nodes"), ["spot"], "a deleted Node is not registered again");
}

#[test]
#[cfg(target_os = "linux")]
fn leaves_no_process_however_it_ends_and_reuses_its_folder() {
    let _slot = Slot::take();
    let folder = tempfile::tempdir().unwrap();
    let (dir, manifest) = (folder.path().join("a, b"), folder.path().join("it's, here.yaml"));
    std::fs::write(&manifest, object("v1", "ConfigMap", "applied", "")).unwrap();
    let start = |log: &str| {
        let mut command = tenon();
        command.args(["sandbox", "--no-controller", "--dir"]).arg(&dir).arg("-f").arg(&manifest);
        Process::start(&mut command, &folder.path().join(log))
    };
    let ready = |mut sandbox: Process| {
        eventually_that(
            "it is ready",
            || sandbox.log(),
            |log| log.contains("export KUBECONFIG") || log.contains("error"),
        );
        assert!(sandbox.exit_status().is_none() && dir.join("kubeconfig").exists(), "{}", sandbox.log());
        assert_eq!(processes_in(&dir).len(), 4);
        sandbox
    };

    let mut sandbox = ready(start("killed.log"));
    for private in ["kubeconfig", "controller.kubeconfig", "state"] {
        assert_eq!(dir.join(private).metadata().unwrap().permissions().mode() & 0o077, 0, "{private}");
    }
    let mut kubectl = std::process::Command::new(program("kubectl"));
    kubectl.env_clear().env("HOME", folder.path()).env("KUBECONFIG", dir.join("kubeconfig"));
    assert!(kubectl.args(["get", "configmap/applied"]).output().unwrap().status.success());
    let mut second = start("second.log");
    assert_eq!(second.wait().code(), Some(1));
    assert!(second.log().contains("another sandbox is running there"), "{}", second.log());
    sandbox.kill();
    eventually_that("no process is left", || processes_in(&dir), Vec::is_empty);

    let mut sandbox = ready(start("crashed.log"));
    let (_, scheduler) = processes_in(&dir).into_iter().find(|(name, _)| name == "kube-scheduler").unwrap();
    nix::sys::signal::kill(nix::unistd::Pid::from_raw(scheduler), Signal::SIGKILL).unwrap();
    assert_eq!(sandbox.wait().code(), Some(1));
    assert!(sandbox.log().contains("kube-scheduler stopped") && sandbox.log().contains("kube-scheduler.log"));
    assert_eq!(processes_in(&dir), []);

    let mut sandbox = ready(start("interrupted.log"));
    sandbox.signal(Signal::SIGINT);
    assert!(sandbox.wait().success());
    assert_eq!(processes_in(&dir), []);
    assert!(!dir.join("kubeconfig").exists());
}

#[test]
fn never_overwrites_a_kubeconfig_that_it_did_not_write() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("kubeconfig"), "mine").unwrap();
    let output = tenon().args(["sandbox", "--dir"]).arg(folder.path()).output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&output.stderr).contains("name another --dir"));
    assert_eq!(std::fs::read_to_string(folder.path().join("kubeconfig")).unwrap(), "mine");
}

#[test]
fn bad_input_is_refused_by_name_and_nothing_is_left_running() {
    let _slot = Slot::take();
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("catalog.csv"), "name,cpu,memory,price\nsmall,two,8Gi,0.1\n").unwrap();
    std::fs::write(folder.path().join("fault.yaml"), fault("typo", "type: NoStok")).unwrap();
    for (flag, file, cause) in
        [("--catalog", "catalog.csv", "two"), ("-f", "absent.yaml", "cannot read"), ("-f", "fault.yaml", "spec.type")]
    {
        let mut command = tenon();
        let output = command.current_dir(&folder).args(["sandbox", "--dir", "dir", flag, file]).output().unwrap();
        let complaint = String::from_utf8_lossy(&output.stderr);
        assert_eq!(output.status.code(), Some(1));
        assert!(complaint.contains(file) && complaint.contains(cause), "{complaint}");
        assert!(!folder.path().join("dir/kubeconfig").exists());
    }
    assert_eq!(processes_in(folder.path()), []);
}

#[test]
fn the_demo_shows_the_cost_rise_and_fall_and_then_exits() {
    let (_slot, folder) = (Slot::take(), tempfile::tempdir().unwrap());
    let mut command = tenon();
    command.args(["sandbox", "--demo", "--boot-time", "500ms", "--steering", "bind", "--dir"]).arg(folder.path());
    let output = command.arg("--").args(quick(&[])).output().unwrap();
    let story = String::from_utf8(output.stdout).unwrap();
    assert!(output.status.success(), "{story}{}", String::from_utf8_lossy(&output.stderr));
    let summary = story.lines().last().unwrap();
    let costs: Vec<f64> = summary.split([' ', ',']).filter_map(|word| word.strip_prefix('$')?.parse().ok()).collect();
    assert!(summary.starts_with("34 pods") && costs[0] > 2.0 * costs[1] && costs[1] > 0.0, "{story}");
    assert_eq!(processes_in(folder.path()), []);
}

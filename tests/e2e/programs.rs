//! How the sandbox gets its programs: from PATH, its cache, a conda tool or a mirror of their releases.
#![cfg(target_os = "linux")]

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Output, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use sha2::{Digest, Sha256};
use tempfile::TempDir;

use crate::harness::{LocalServer, tenon};

const NAMES: [&str; 5] = ["etcd", "kube-apiserver", "kube-scheduler", "kube-controller-manager", "kubectl"];

/// A computer with nothing on PATH, beside a mirror whose programs hold only their own names.
struct Computer {
    home: TempDir,
    mirror: LocalServer,
    requests: Arc<AtomicUsize>,
}

fn etcd_archive(release: &str) -> Vec<u8> {
    let mut archive = tar::Builder::new(flate2::write::GzEncoder::new(Vec::new(), Default::default()));
    for name in ["etcdctl", "etcd"] {
        let mut header = tar::Header::new_gnu();
        header.set_size(name.len() as u64);
        archive.append_data(&mut header, format!("{release}/{name}"), name.as_bytes()).unwrap();
    }
    archive.into_inner().unwrap().finish().unwrap()
}

fn release_file(path: &str) -> Vec<u8> {
    let sum = |bytes: &[u8]| Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect::<String>();
    let mut parts = path.rsplit('/');
    let (name, folder) = (parts.next().unwrap(), parts.next().unwrap());
    if name == "SHA256SUMS" {
        let releases =
            ["darwin-arm64", "linux-amd64", "linux-arm64"].map(|platform| format!("etcd-{folder}-{platform}"));
        releases.map(|release| format!("{}  {release}.tar.gz\n", sum(&etcd_archive(&release)))).concat().into()
    } else if let Some(release) = name.strip_suffix(".tar.gz") {
        etcd_archive(release)
    } else {
        name.strip_suffix(".sha256").map_or(name.into(), |program| sum(program.as_bytes()).into())
    }
}

impl Computer {
    /// The mirror damages the file whose name ends in `damaged`.
    fn new(damaged: Option<&'static str>) -> Self {
        let requests = Arc::new(AtomicUsize::new(0));
        let counter = requests.clone();
        let mirror = LocalServer::start(axum::Router::new().fallback(async move |uri: http::Uri| {
            counter.fetch_add(1, Ordering::Relaxed);
            let mut file = release_file(uri.path());
            file.extend(damaged.filter(|name| uri.path().ends_with(name)).map(|_| b'!'));
            file
        }));
        let home = tempfile::tempdir().unwrap();
        fs::create_dir(home.path().join("bin")).unwrap();
        Self { home, mirror, requests }
    }

    fn put_on_path(&self, name: &str, script: &str) {
        let path = self.home.path().join("bin").join(name);
        fs::write(&path, format!("#!/bin/sh\nPATH=/usr/bin:/bin\n{script}\n")).unwrap();
        fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
    }

    fn start_install(&self) -> std::process::Child {
        let mut command = tenon();
        command.args(["sandbox", "--install"]).env("PATH", self.home.path().join("bin"));
        command.env("TENON_CACHE_DIR", self.home.path().join("cache"));
        command.env("TENON_KUBERNETES_MIRROR", self.mirror.url()).env("TENON_ETCD_MIRROR", self.mirror.url());
        command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
    }

    fn install(&self) -> Output {
        self.start_install().wait_with_output().unwrap()
    }
}

/// What each program that it printed holds.
fn contents(output: &Output) -> Vec<String> {
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let read = |path: &str| {
        assert_ne!(Path::new(path).metadata().unwrap().permissions().mode() & 0o100, 0, "{path} can be run");
        fs::read_to_string(path).unwrap()
    };
    String::from_utf8_lossy(&output.stdout).lines().map(read).collect()
}

#[test]
fn sandboxes_that_start_together_download_once_and_later_ones_use_the_cache() {
    let computer = Computer::new(None);
    for install in [(); 3].map(|()| computer.start_install()) {
        assert_eq!(contents(&install.wait_with_output().unwrap()), NAMES);
    }
    computer.put_on_path("kubectl", "# my own");
    assert!(contents(&computer.install())[4].contains("my own"), "PATH comes before the cache");
    assert_eq!(computer.requests.load(Ordering::Relaxed), 2 * NAMES.len());
}

#[test]
fn a_download_with_the_wrong_checksum_is_never_used() {
    for damaged in ["kubectl", ".tar.gz"] {
        let computer = Computer::new(Some(damaged));
        for _ in 0..2 {
            let output = computer.install();
            let complaint = String::from_utf8_lossy(&output.stderr);
            assert_eq!(output.status.code(), Some(1));
            assert!(complaint.contains(&format!("{damaged} has the checksum")), "{complaint}");
        }
    }
}

#[test]
fn a_conda_tool_comes_before_downloads_unless_it_fails() {
    let computer = Computer::new(None);
    let script = format!(
        "while [ \"$1\" != --prefix ]; do shift; done; mkdir -p \"$2/bin\"; cd \"$2/bin\"\n\
         for name in {}; do printf conda > $name; chmod +x $name; done",
        NAMES.join(" ")
    );
    computer.put_on_path("micromamba", &script);
    assert_eq!(contents(&computer.install()), ["conda"; 5]);
    assert_eq!(computer.requests.load(Ordering::Relaxed), 0);

    let computer = Computer::new(None);
    computer.put_on_path("conda", &(script + "; exit 1"));
    assert_eq!(contents(&computer.install()), NAMES);
}

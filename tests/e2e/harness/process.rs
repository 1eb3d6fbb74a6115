//! A `tenon` process that a test has started.

use std::fs::{self, File};
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};

pub use nix::sys::signal::Signal;
use nix::unistd::Pid;

use super::wait_for;

/// The binary under test, cut off from the kubeconfig and the cluster of whoever runs the tests.
pub fn tenon() -> Command {
    let mut command = Command::new(std::env::var_os("TENON_BIN").unwrap_or_else(|| env!("CARGO_BIN_EXE_tenon").into()));
    command.env("KUBECONFIG", "/dev/null").env("NO_COLOR", "1");
    for variable in ["KUBERNETES_SERVICE_HOST", "HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy"] {
        command.env_remove(variable);
    }
    command
}

/// The whole number in a variable that sizes or seeds a test.
pub fn setting<T: std::str::FromStr>(variable: &str, default: T) -> T {
    let parse = |text: String| text.parse().unwrap_or_else(|_| panic!("{variable} must be a whole number"));
    std::env::var(variable).map_or(default, parse)
}

/// A port below those that the sandbox and the system hand out, and not handed out before.
pub fn free_port() -> u16 {
    static TAKEN: AtomicU32 = AtomicU32::new(0);
    let next = || 2_000 + (std::process::id().wrapping_mul(97) + TAKEN.fetch_add(1, Ordering::Relaxed)) % 10_000;
    let mut ports = std::iter::repeat_with(|| next() as u16);
    ports.find(|port| TcpListener::bind((Ipv4Addr::LOCALHOST, *port)).is_ok()).unwrap()
}

/// It is killed when this is dropped, and when the test program itself is killed.
pub struct Process {
    child: Child,
    watchdog: Child,
    log: PathBuf,
}

impl Process {
    pub fn start(command: &mut Command, log: &Path) -> Self {
        let mut watchdog = Command::new("/bin/sh");
        watchdog.args(["-c", "read _; kill -s KILL 0"]).process_group(0).stdin(Stdio::piped()).stdout(Stdio::null());
        let watchdog = watchdog.stderr(Stdio::null()).spawn().unwrap();
        let output = File::create(log).unwrap();
        command.process_group(watchdog.id().cast_signed()).stdin(Stdio::null());
        let child = command.stdout(output.try_clone().unwrap()).stderr(output).spawn().unwrap();
        Self { child, watchdog, log: log.to_owned() }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn signal(&self, signal: Signal) {
        nix::sys::signal::kill(Pid::from_raw(self.id().cast_signed()), signal).unwrap();
    }

    /// Ends it as `kill -9` does.
    pub fn kill(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }

    /// Sends SIGTERM and waits.
    pub fn terminate(&mut self) -> ExitStatus {
        if self.exit_status().is_none() {
            self.signal(Signal::SIGTERM);
        }
        self.wait()
    }

    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().unwrap()
    }

    #[track_caller]
    pub fn wait(&mut self) -> ExitStatus {
        wait_for("the process ends", || self.exit_status())
    }

    /// All that it has written to standard output and standard error.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default()).into_owned()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        // Waiting closes its standard input.
        self.watchdog.wait().unwrap();
    }
}

/// A controller that runs beside a sandbox, so that a test can kill, freeze or replace it.
pub struct Controller {
    pub process: Process,
    pub metrics_port: u16,
    pub health_port: u16,
}

impl Controller {
    #[track_caller]
    pub fn ready(mut self) -> Self {
        wait_for("the controller is ready", || {
            assert!(self.process.exit_status().is_none(), "the controller stopped:\n{}", self.process.log());
            http_get(self.health_port, "/readyz")
        });
        self
    }

    pub fn metrics(&self) -> String {
        http_get(self.metrics_port, "/metrics").expect("the controller serves metrics")
    }
}

/// The sum of the series whose name and labels start with this text.
pub fn metric(metrics: &str, start: &str) -> f64 {
    let series = metrics.lines().filter(|line| line.starts_with(start));
    series.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).sum()
}

/// The body, if the loopback port answers 200.
pub fn http_get(port: u16, path: &str) -> Option<String> {
    use std::io::{Read, Write};
    let mut stream = std::net::TcpStream::connect((Ipv4Addr::LOCALHOST, port)).ok()?;
    stream.set_read_timeout(Some(super::PATIENCE)).ok()?;
    stream.write_all(format!("GET {path} HTTP/1.0\r\nHost: localhost\r\n\r\n").as_bytes()).ok()?;
    let mut answer = String::new();
    stream.read_to_string(&mut answer).ok()?;
    let (head, body) = answer.split_once("\r\n\r\n")?;
    (head.split(' ').nth(1) == Some("200")).then(|| body.to_owned())
}

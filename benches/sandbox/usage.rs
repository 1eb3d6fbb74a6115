//! What a process has used so far, by Linux's own count.

use std::process::Command;
use std::time::{Duration, Instant};

pub struct Usage {
    #[allow(dead_code, reason = "the plan benchmark reports wall time only")]
    pub cpu_seconds: f64,
    pub peak_mebibytes: u64,
}

impl Usage {
    pub fn of(process: u32) -> Option<Self> {
        // Linux reports CPU time in hundredths of a second on every architecture that Kubernetes runs on.
        const TICKS_PER_SECOND: f64 = 100.0;
        let read = |file| std::fs::read_to_string(format!("/proc/{process}/{file}")).ok();
        let (stat, status) = (read("stat")?, read("status")?);
        // User and system time are the 12th and 13th fields after the program's name: see proc_pid_stat(5).
        let ticks = stat.rsplit_once(')')?.1.split_whitespace().skip(11).take(2).map(|ticks| ticks.parse::<f64>().ok());
        let peak: u64 = status.split_once("VmHWM:")?.1.split_whitespace().next()?.parse().ok()?;
        Some(Self { cpu_seconds: ticks.sum::<Option<f64>>()? / TICKS_PER_SECOND, peak_mebibytes: peak / 1024 })
    }

    /// Runs a command to its end, and gives its wall time in seconds too.
    #[allow(dead_code, reason = "the sandbox benchmark measures a process that it does not wait for")]
    pub fn of_run(command: &mut Command) -> anyhow::Result<(f64, Self)> {
        let (began, mut child) = (Instant::now(), command.spawn()?);
        let mut usage = Self { cpu_seconds: 0.0, peak_mebibytes: 0 };
        loop {
            // Linux keeps the peak, so the last look before the end has it.
            usage = Self::of(child.id()).unwrap_or(usage);
            match child.try_wait()? {
                Some(status) if status.success() => return Ok((began.elapsed().as_secs_f64(), usage)),
                Some(status) => anyhow::bail!("{command:?} ended with {status}"),
                None => std::thread::sleep(Duration::from_millis(2)),
            }
        }
    }
}

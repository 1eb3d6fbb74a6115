//! Programs that only tests need.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;

/// The program on `PATH`, or else from this conda-forge package, which is installed once under `target/`.
pub fn tool(name: &str, package: &str) -> PathBuf {
    static INSTALLING: Mutex<()> = Mutex::new(());
    which::which(name).unwrap_or_else(|_| {
        let _alone = INSTALLING.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
        let prefix = Path::new(env!("CARGO_TARGET_TMPDIR")).join(package);
        let program = prefix.join("bin").join(name);
        if !program.exists() {
            let conda = ["micromamba", "mamba", "conda"].iter().find_map(|conda| which::which(conda).ok());
            let mut install = Command::new(conda.unwrap_or_else(|| panic!("put {name} or micromamba on PATH")));
            install.args(["create", "--yes", "--override-channels", "--channel", "conda-forge", package, "--prefix"]);
            succeed(install.arg(&prefix));
        }
        program
    })
}

/// Its standard output.
#[track_caller]
pub fn succeed(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let (out, errors) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    assert!(output.status.success(), "{:?} failed:\n{out}{errors}", command.get_program());
    out.into_owned()
}

//! The folder that holds one sandbox's credentials, data and logs.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use tempfile::{NamedTempFile, TempDir};

/// Marks the folder as a sandbox's, and is locked while one runs there.
const LOCK: &str = "sandbox.lock";
const KUBECONFIG: &str = "kubeconfig";
const CONTROLLER_KUBECONFIG: &str = "controller.kubeconfig";
const STATE: &str = "state";

pub struct Directory {
    path: PathBuf,
    temporary: Option<TempDir>,
    _lock: File,
}

impl Directory {
    /// Takes the given folder, or a temporary one, and clears what an earlier sandbox left in it.
    pub fn open(given: Option<&Path>) -> anyhow::Result<Self> {
        let (path, temporary) = match given {
            Some(path) => (std::path::absolute(path)?, None),
            None => {
                let made = tempfile::Builder::new().prefix("tenon-sandbox-").tempdir();
                let made = made.context("cannot make a temporary folder; name one with --dir")?;
                (made.path().to_owned(), Some(made))
            }
        };
        let lock = claim(&path).with_context(|| format!("cannot use {} for the sandbox", path.display()))?;
        let directory = Self { path, temporary, _lock: lock };
        directory.clear()?;
        for folder in [directory.state(), directory.logs()] {
            private_folder(&folder).with_context(|| format!("cannot make {}", folder.display()))?;
        }
        Ok(directory)
    }

    pub fn kubeconfig(&self) -> PathBuf {
        self.path.join(KUBECONFIG)
    }

    pub fn controller_kubeconfig(&self) -> PathBuf {
        self.path.join(CONTROLLER_KUBECONFIG)
    }

    /// Keys, sockets and etcd's data, which only the owner can reach.
    pub fn state(&self) -> PathBuf {
        self.path.join(STATE)
    }

    pub fn logs(&self) -> PathBuf {
        self.path.join("logs")
    }

    /// Keeps even a temporary folder, so that the logs of a failure can be read.
    pub fn keep(&mut self) {
        if let Some(temporary) = &mut self.temporary {
            temporary.disable_cleanup(true);
        }
    }

    /// Removes all but the logs.
    fn clear(&self) -> anyhow::Result<()> {
        for path in [self.kubeconfig(), self.controller_kubeconfig(), self.state()] {
            match if path.is_dir() { fs::remove_dir_all(&path) } else { fs::remove_file(&path) } {
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                other => other.with_context(|| format!("cannot remove {}", path.display()))?,
            }
        }
        Ok(())
    }
}

impl Drop for Directory {
    /// A kubeconfig that stayed would tell a script that the next sandbox is ready.
    fn drop(&mut self) {
        if let Err(error) = self.clear() {
            tracing::warn!("{error:#}");
        }
    }
}

fn claim(path: &Path) -> anyhow::Result<File> {
    private_folder(path)?;
    if !path.join(LOCK).exists()
        && let Some(name) = [KUBECONFIG, CONTROLLER_KUBECONFIG, STATE].iter().find(|name| path.join(name).exists())
    {
        bail!("it holds a `{name}` that no sandbox made and that would be overwritten; name another --dir");
    }
    let lock = File::options().create(true).append(true).open(path.join(LOCK))?;
    match lock.try_lock() {
        Ok(()) => Ok(lock),
        Err(TryLockError::WouldBlock) => bail!("another sandbox is running there; stop it, or name another --dir"),
        Err(TryLockError::Error(error)) => Err(error.into()),
    }
}

fn private_folder(path: &Path) -> std::io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Writes a file that only its owner can read, and that nobody sees half written.
pub fn write_private(path: &Path, contents: &str) -> anyhow::Result<()> {
    let write = || -> std::io::Result<()> {
        let mut file = NamedTempFile::new_in(path.parent().unwrap_or(Path::new(".")))?;
        file.write_all(contents.as_bytes())?;
        file.persist(path).map(drop).map_err(|failure| failure.error)
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

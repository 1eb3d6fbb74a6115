//! The signals that stop a command that runs until it is stopped.

use tokio::signal::unix::{SignalKind, signal};

/// Resolves on SIGINT or SIGTERM, also on one that came before it was first awaited.
pub fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}

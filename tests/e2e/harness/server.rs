//! An HTTP server on loopback, for a test to stand in for a service.

use std::net::{Ipv4Addr, SocketAddr};

use tokio::runtime::Runtime;

/// It stops when dropped.
pub struct LocalServer {
    address: SocketAddr,
    pub runtime: Runtime,
}

impl LocalServer {
    pub fn start(router: axum::Router) -> Self {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let listener = runtime.block_on(tokio::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0))).unwrap();
        let address = listener.local_addr().unwrap();
        runtime.spawn(async { axum::serve(listener, router).await });
        Self { address, runtime }
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }
}

//! Where tokens come from, and where they may go.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, TcpListener};
use std::sync::Arc;

use rustls::pki_types::PrivateKeyDer;
use serde_json::json;

use super::catalog::{complaint, export};
use super::double::{Double, TOKEN};

/// Answers one request for a token over TLS, which `azure_identity` insists on. Returns that request.
fn hand_out_token(listener: &TcpListener, identity: &rcgen::CertifiedKey<rcgen::KeyPair>) -> String {
    let key = PrivateKeyDer::try_from(identity.signing_key.serialize_der()).unwrap();
    #[allow(deprecated, reason = "it takes the one provider that rustls is built with")]
    let config =
        rustls::ServerConfig::builder().with_no_client_auth().with_single_cert(vec![identity.cert.der().clone()], key);
    let connection = rustls::ServerConnection::new(Arc::new(config.unwrap())).unwrap();
    let mut stream = BufReader::new(rustls::StreamOwned::new(connection, listener.accept().unwrap().0));
    let head: Vec<String> = stream.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
    let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")).unwrap();
    let mut form = vec![0; length.parse().unwrap()];
    stream.read_exact(&mut form).unwrap();
    let token =
        json!({"access_token": TOKEN, "expires_in": 3600, "ext_expires_in": 3600, "token_type": "Bearer"}).to_string();
    write!(stream.get_mut(), "HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n{token}", token.len()).unwrap();
    stream.get_mut().flush().unwrap();
    format!("{} {}", head[0], String::from_utf8(form).unwrap())
}

#[test]
#[cfg(target_os = "linux")]
fn workload_identity_trades_the_pods_token_once_and_logs_neither() {
    let (double, folder) = (Double::start(), tempfile::tempdir().unwrap());
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    std::fs::write(folder.path().join("authority.pem"), identity.cert.pem()).unwrap();
    std::fs::write(folder.path().join("token"), "token-of-the-pod").unwrap();
    let mut command = double.tenon(&["catalog", "--azure-credential", "workload-identity"]);
    command.env("AZURE_AUTHORITY_HOST", format!("https://{}", listener.local_addr().unwrap()));
    assert!(complaint(&mut command).contains("AZURE_FEDERATED_TOKEN_FILE"));

    command.env("AZURE_TENANT_ID", "tenant").env("AZURE_CLIENT_ID", "client").env("PATH", "").env("RUST_LOG", "trace");
    command.env("AZURE_FEDERATED_TOKEN_FILE", folder.path().join("token"));
    command.env("SSL_CERT_FILE", folder.path().join("authority.pem"));
    let authority = std::thread::spawn(move || hand_out_token(&listener, &identity));
    let (rows, log) = export(&mut command);
    assert!(rows.contains_key("Standard_D2s_v5"));
    let asked = authority.join().unwrap();
    assert!(
        asked.starts_with("POST /tenant/oauth2/v2.0/token") && asked.contains("client_assertion=token-of-the-pod"),
        "{asked}"
    );
    assert!(log.contains("TRACE") && !log.contains(TOKEN) && !log.contains("token-of-the-pod"));
}

#[test]
fn a_link_to_another_server_is_not_followed() {
    let (double, other) = (Double::start(), Double::start());
    double.azure().link_base = other.url();
    let complaint = complaint(&mut double.tenon(&["catalog"]));
    assert!(complaint.contains(&format!("links to {}", other.url())), "{complaint}");
    assert!(other.azure().requests.is_empty());
}

#[test]
fn a_missing_azure_cli_is_named() {
    let (double, empty) = (Double::start(), tempfile::tempdir().unwrap());
    let complaint = complaint(double.tenon(&["catalog"]).env("PATH", empty.path()));
    assert!(complaint.contains("cannot sign in to Azure") && complaint.contains("az not found"), "{complaint}");
}

//! The secret that the operator and all pods of one broker share. It is read anew each time, so that replacing it
//! needs no restart.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use http::header::{AUTHORIZATION, HOST};
use http::{HeaderMap, Request};
use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use rustls::pki_types::ServerName;
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use weir_client::http::Cause;
use weir_config::{KeyPair, Secret};
use weir_session::security::same_secret;

use super::tls;

/// A folder with `tls.crt`, `tls.key` and `token`.
#[derive(Clone, Debug)]
pub(crate) struct ControlSecret(pub Arc<PathBuf>);

impl ControlSecret {
    pub(crate) fn server(&self) -> Result<Arc<rustls::ServerConfig>, String> {
        tls::server(&KeyPair { certificate: self.read("tls.crt")?, key: Secret::new(self.read("tls.key")?) }, None)
    }

    pub(crate) fn token(&self) -> Result<Secret, String> {
        Ok(Secret::new(self.read("token")?.trim()))
    }

    pub(crate) fn accepts(&self, given: &[u8]) -> Result<bool, String> {
        let token = self.token()?;
        Ok(!token.expose().is_empty() && same_secret(given, token.expose().as_bytes()))
    }

    /// Starts TLS with another pod, which must hold the key of the same certificate.
    pub(crate) async fn secure(&self, stream: TcpStream) -> io::Result<TlsStream<TcpStream>> {
        let client = self.read("tls.crt").and_then(|pem| tls::pinned_client(&pem)).map_err(io::Error::other)?;
        let name = ServerName::from(stream.peer_addr()?.ip());
        TlsConnector::from(client).connect(name, stream).await
    }

    /// Connects to another pod's control port, and has the connection switched to `protocol`.
    pub(crate) async fn upgrade(
        &self,
        address: &str,
        path: &str,
        headers: HeaderMap,
        protocol: &'static str,
    ) -> Result<(HeaderMap, TokioIo<Upgraded>), Cause> {
        let stream = TcpStream::connect(address).await?;
        stream.set_nodelay(true)?;
        let authorization = format!("Bearer {}", self.token()?.expose());
        let mut request = Request::get(path).header(HOST, address).header(AUTHORIZATION, authorization);
        for (name, value) in &headers {
            request = request.header(name, value);
        }
        weir_client::http::upgrade(self.secure(stream).await?, request, protocol).await
    }

    fn read(&self, name: &str) -> Result<String, String> {
        let path = self.0.join(name);
        std::fs::read_to_string(&path).map_err(|error| format!("cannot read {}: {error}", path.display()))
    }
}

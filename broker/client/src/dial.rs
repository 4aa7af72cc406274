//! TCP and TLS toward a URL's host.

use std::fmt::Display;
use std::sync::{Arc, LazyLock};

use http::Uri;
use rustls::pki_types::ServerName;
use rustls::{ClientConfig, RootCertStore};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use weir_config::ClientTls;

use crate::Error;

static SYSTEM_AUTHORITIES: LazyLock<Arc<RootCertStore>> = LazyLock::new(|| {
    let mut store = RootCertStore::empty();
    store.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    Arc::new(store)
});

pub trait Socket: AsyncRead + AsyncWrite + Unpin + Send + Sync {}

impl<T: AsyncRead + AsyncWrite + Unpin + Send + Sync> Socket for T {}

/// Opens sockets to one server.
#[derive(Clone)]
pub struct Dialer {
    url: Uri,
    host: String,
    port: u16,
    tls: Option<(Arc<ClientConfig>, ServerName<'static>)>,
}

impl Dialer {
    /// Takes an `amqp`, `amqps`, `http` or `https` URL.
    pub fn new(url: &str, tls: &ClientTls) -> Result<Self, Error> {
        let url: Uri = url.parse().map_err(|error| unusable("the URL", error))?;
        let (secure, port) = match url.scheme_str() {
            Some("amqp") => (false, 5672),
            Some("amqps") => (true, 5671),
            Some("http") => (false, 80),
            Some("https") => (true, 443),
            _ => return Err(unusable("the URL", "its scheme is unknown")),
        };
        let host = url.host().unwrap_or_default().trim_matches(['[', ']']).to_owned();
        let tls = if secure {
            let name = ServerName::try_from(tls.server_name.as_ref().unwrap_or(&host).clone());
            Some((Arc::new(tls_settings(tls)?), name.map_err(|error| unusable("the TLS server name", error))?))
        } else {
            None
        };
        Ok(Self { port: url.port_u16().unwrap_or(port), url, host, tls })
    }

    /// Names an application protocol in the TLS handshake, by which the server can tell what is to come.
    pub fn announcing(mut self, protocol: &str) -> Self {
        if let Some((settings, _)) = &mut self.tls {
            Arc::make_mut(settings).alpn_protocols = vec![protocol.into()];
        }
        self
    }

    pub fn url(&self) -> &Uri {
        &self.url
    }

    pub fn host(&self) -> &str {
        &self.host
    }

    /// The caller limits how long this takes.
    pub async fn dial(&self) -> Result<Box<dyn Socket>, Error> {
        let socket = TcpStream::connect((self.host.as_str(), self.port)).await?;
        socket.set_nodelay(true)?;
        Ok(match &self.tls {
            Some((settings, name)) => {
                Box::new(TlsConnector::from(settings.clone()).connect(name.clone(), socket).await.map_err(Error::Tls)?)
            }
            None => Box::new(socket),
        })
    }
}

pub(crate) fn tls_settings(tls: &ClientTls) -> Result<ClientConfig, Error> {
    let certificates =
        |pem: &str, what| weir_tls::certificates(pem).ok_or_else(|| unusable(what, "it holds no PEM certificate"));
    let authorities = match &tls.authority {
        Some(pem) => {
            let store = weir_tls::trust_store(certificates(pem, "ca.crt")?);
            Arc::new(store.map_err(|error| unusable("ca.crt", error))?)
        }
        None => SYSTEM_AUTHORITIES.clone(),
    };
    let builder =
        weir_tls::client_builder().map_err(|error| unusable("TLS", error))?.with_root_certificates(authorities);
    let settings = match &tls.key_pair {
        Some(pair) => {
            let key = weir_tls::private_key(pair.key.expose())
                .ok_or_else(|| unusable("tls.key", "it holds no PEM private key"))?;
            let chain = certificates(&pair.certificate, "tls.crt")?;
            builder.with_client_auth_cert(chain, key).map_err(|error| unusable("tls.key", error))?
        }
        None => builder.with_no_client_auth(),
    };
    Ok(settings)
}

fn unusable(what: &str, why: impl Display) -> Error {
    Error::Settings(format!("{what} cannot be used: {why}"))
}

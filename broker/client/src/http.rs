//! HTTP toward buckets and OpenID providers, and the upgrades by which brokers reach each other.

use http::header::{CONNECTION, UPGRADE};
use http::{HeaderMap, StatusCode};
use http_body_util::{BodyExt, Empty, Limited};
use hyper::body::{Body, Bytes};
use hyper::upgrade::Upgraded;
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::{self, connect::HttpConnector};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncWrite};
use weir_config::ClientTls;

use crate::Error;

const ERROR_BYTES_MAX: usize = 4096;

pub type Client<B> = legacy::Client<HttpsConnector<HttpConnector>, B>;
pub type Cause = Box<dyn std::error::Error + Send + Sync>;

/// A client that keeps connections for further requests. It trusts the PEM `authority`, or else the system's.
pub fn client<B: Body<Data: Send> + Send>(authority: Option<&str>) -> Result<Client<B>, Error> {
    let tls = crate::dial::tls_settings(&ClientTls { authority: authority.map(Into::into), ..ClientTls::default() })?;
    let connector = HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http().enable_http1().build();
    Ok(legacy::Client::builder(TokioExecutor::new()).pool_timer(TokioTimer::new()).build(connector))
}

/// The innermost cause of an error, since those around it say little more than "connect".
pub fn root_cause(mut error: &dyn std::error::Error) -> String {
    while let Some(source) = error.source() {
        error = source;
    }
    error.to_string()
}

/// Asks a broker to switch the connection to `protocol`, and returns it with the answer's headers. A refusal's error has
/// the broker's own words. The caller limits how long this takes.
pub async fn upgrade(
    socket: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    request: http::request::Builder,
    protocol: &'static str,
) -> Result<(HeaderMap, TokioIo<Upgraded>), Cause> {
    let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(socket)).await?;
    let request = request.header(CONNECTION, "upgrade").header(UPGRADE, protocol).body(Empty::<Bytes>::new())?;
    let exchange = async move {
        let response = sender.send_request(request).await?;
        let status = response.status();
        if status != StatusCode::SWITCHING_PROTOCOLS {
            let body = Limited::new(response.into_body(), ERROR_BYTES_MAX).collect().await?.to_bytes();
            let said: serde_json::Value = serde_json::from_slice(&body).unwrap_or_default();
            return Err(said["error"].as_str().map_or(status.to_string(), String::from).into());
        }
        Ok((response.headers().clone(), TokioIo::new(hyper::upgrade::on(response).await?)))
    };
    tokio::join!(exchange, connection.with_upgrades()).0
}

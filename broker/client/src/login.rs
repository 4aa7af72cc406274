//! From a socket to an open connection.

use std::time::Duration;

use percent_encoding::percent_decode_str;
use tokio::time::timeout;
use weir_amqp::codec::Encoded;
use weir_amqp::frame::{Open, Sasl, SaslCode};
use weir_config::{Remote, ResourceId};

use crate::{Client, Dialer, Error, Host};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);

impl Client {
    /// Connects to the broker that a resource runs in.
    pub async fn local(host: &dyn Host, resource: &ResourceId, container: &str) -> Result<Self, Error> {
        Self::new(Box::new(host.connect(resource)?)).open(&Remote::default(), container, None).await
    }

    /// Connects over a socket whose other end already knows who we are.
    pub async fn over(socket: Box<dyn crate::Socket>, container: &str) -> Result<Self, Error> {
        Self::new(socket).open(&Remote::default(), container, None).await
    }

    pub async fn remote(remote: &Remote, container: &str) -> Result<Self, Error> {
        let dialer = Dialer::new(&remote.url, &remote.tls)?;
        // This is how RabbitMQ is told a virtual host.
        let hostname = match dialer.url().path().trim_start_matches('/') {
            "" => dialer.host().to_owned(),
            name => format!("vhost:{}", percent_decode_str(name).decode_utf8_lossy()),
        };
        let connect = async { Self::new(dialer.dial().await?).open(remote, container, Some(hostname)).await };
        timeout(CONNECT_TIMEOUT, connect).await.map_err(|_| Error::Silent("an attempt to connect"))?
    }

    async fn open(mut self, remote: &Remote, container: &str, hostname: Option<String>) -> Result<Self, Error> {
        self.log_in(remote).await?;
        let properties = [("product", "WeirClient"), ("version", env!("CARGO_PKG_VERSION"))];
        self.amqp.open(Open {
            container_id: container.into(),
            hostname,
            properties: properties.into_iter().map(|(key, value)| (key, Encoded::string(value))).collect(),
            ..Open::default()
        });
        // A broker that refuses says so in its open, and why in the close that follows.
        let refused = |client: &Self| client.peer.properties.get("amqp:connection-establishment-failed").is_some();
        self.until(|client| (client.opened && !refused(client)).then_some(())).await?;
        Ok(self)
    }

    async fn log_in(&mut self, remote: &Remote) -> Result<(), Error> {
        let Sasl::Mechanisms(offered) = self.until(|client| client.sasl.pop_front()).await? else {
            return Err(Error::Login("it offered no SASL mechanisms".into()));
        };
        let offers = |name: &str| offered.iter().any(|mechanism| mechanism == name);
        let (mechanism, response) = match &remote.credentials {
            Some(login) => ("PLAIN", format!("\0{}\0{}", login.username, login.password.expose())),
            None if remote.tls.key_pair.is_some() && offers("EXTERNAL") => ("EXTERNAL", String::new()),
            None => ("ANONYMOUS", String::new()),
        };
        if !offers(mechanism) {
            let offered: String = offered.join(", ").chars().take(200).collect();
            return Err(Error::Login(format!("it does not offer SASL {mechanism}, only: {offered}")));
        }
        let init = Sasl::Init { mechanism: mechanism.into(), response: Some(response.into_bytes()), hostname: None };
        self.amqp.send_sasl(&init);
        match self.until(|client| client.sasl.pop_front()).await? {
            Sasl::Outcome { code: SaslCode::Ok, .. } => Ok(()),
            _ => Err(Error::Login(format!("it refused the login by SASL {mechanism}"))),
        }
    }
}

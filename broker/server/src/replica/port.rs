//! The peer port. A connection starts with one byte that says what it is for, then TLS with the control secret's
//! certificate, and then that secret's token.

use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use futures::future::BoxFuture;
use rustix::net::sockopt;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream, lookup_host};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{sleep, timeout};
use tokio_rustls::{TlsAcceptor, client, server};
use weir_replica::{Dial, Replica, Socket};

use crate::format::{CLIENT, RAFT};
use crate::security::ControlSecret;

/// How many connections may be accepted that have not shown the token yet. More wait in the listen queue.
const UNAUTHENTICATED_MAX: usize = 1024;
const GREETING_TIME_MAX: Duration = Duration::from_secs(3);
/// If a lookup takes longer than this, the address that the name last had is tried, so that a failover does not
/// depend on DNS.
const LOOKUP_PATIENCE: Duration = Duration::from_millis(200);

#[derive(Default)]
struct Contact {
    addresses: Vec<SocketAddr>,
    failing: bool,
}

pub(super) struct Dialer {
    pub secret: ControlSecret,
    peers: Vec<(String, Mutex<Contact>)>,
}

impl Dialer {
    pub(super) fn new(peers: Vec<String>, secret: ControlSecret) -> Self {
        Self { secret, peers: peers.into_iter().map(|name| (name, Mutex::default())).collect() }
    }

    pub(super) async fn connect(&self, ordinal: u8, purpose: u8) -> io::Result<client::TlsStream<TcpStream>> {
        let unlisted = || io::Error::other(format!("--peers has no address for replica {ordinal}"));
        let (name, contact) = self.peers.get(usize::from(ordinal)).ok_or_else(unlisted)?;
        let contact = || contact.lock().unwrap_or_else(PoisonError::into_inner);
        let known = contact().addresses.clone();
        let connecting = async {
            let addresses = tokio::select! {
                found = lookup_host(name) => match found {
                    Err(_) if !known.is_empty() => known,
                    found => found?.collect(),
                },
                () = sleep(LOOKUP_PATIENCE), if !known.is_empty() => known,
            };
            contact().addresses.clone_from(&addresses);
            let mut stream = TcpStream::connect(&addresses[..]).await?;
            tune(&stream)?;
            stream.write_all(&[purpose]).await?;
            let mut stream = self.secret.secure(stream).await?;
            write_short(&mut stream, self.secret.token().map_err(io::Error::other)?.expose().as_bytes()).await?;
            io::Result::Ok(stream)
        };
        let connected = connecting.await;
        // Only the first failure of a run is logged, because a replica that is away is dialled many times a second.
        let was_failing = std::mem::replace(&mut contact().failing, connected.is_err());
        if !was_failing && let Err(error) = &connected {
            tracing::warn!(replica = ordinal, address = name, %error, "cannot reach a replica");
        }
        connected
    }
}

impl Dial for Dialer {
    fn dial(&self, ordinal: u8) -> BoxFuture<'_, io::Result<Box<dyn Socket>>> {
        Box::pin(async move { Ok(Box::new(self.connect(ordinal, RAFT).await?) as Box<dyn Socket>) })
    }
}

/// A peer that has vanished is noticed within half a minute, even on a connection with nothing to say.
fn tune(stream: &TcpStream) -> io::Result<()> {
    sockopt::set_socket_keepalive(stream, true)?;
    sockopt::set_tcp_keepidle(stream, Duration::from_secs(10))?;
    sockopt::set_tcp_keepintvl(stream, Duration::from_secs(5))?;
    sockopt::set_tcp_keepcnt(stream, 3)?;
    stream.set_nodelay(true)
}

/// Writes up to 65,535 bytes, after their length.
pub(super) async fn write_short(stream: &mut (impl AsyncWrite + Unpin), bytes: &[u8]) -> io::Result<()> {
    let length = u16::try_from(bytes.len()).map_err(io::Error::other)?;
    stream.write_all(&[&length.to_le_bytes(), bytes].concat()).await?;
    stream.flush().await
}

pub(super) async fn read_short(stream: &mut (impl AsyncRead + Unpin)) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; stream.read_u16_le().await?.into()];
    stream.read_exact(&mut bytes).await?;
    Ok(bytes)
}

/// A connection that has said what it is for, and nothing else yet.
pub(super) struct Unauthenticated {
    stream: std::net::TcpStream,
    _permit: OwnedSemaphorePermit,
}

impl Unauthenticated {
    pub(super) async fn admit(self, secret: &ControlSecret) -> io::Result<server::TlsStream<TcpStream>> {
        let greeting = async {
            let (stream, tls) = (TcpStream::from_std(self.stream)?, secret.server().map_err(io::Error::other)?);
            let mut stream = TlsAcceptor::from(tls).accept(stream).await?;
            let admitted = secret.accepts(&read_short(&mut stream).await?).map_err(io::Error::other)?;
            if admitted { Ok(stream) } else { Err(io::Error::other("the token is wrong")) }
        };
        let admitted = timeout(GREETING_TIME_MAX, greeting).await?;
        if let Err(error) = &admitted {
            tracing::debug!(%error, "refused a connection to the peer port");
        }
        admitted
    }
}

/// Answers Raft's connections, and gives those that carry a client to `on_client`.
pub(super) async fn serve(
    listener: std::net::TcpListener,
    replica: &Replica,
    secret: &ControlSecret,
    on_client: impl Fn(Unauthenticated) + Clone + Send + 'static,
) {
    let listener = TcpListener::from_std(listener).expect("a listening socket can be watched");
    let permits = Arc::new(Semaphore::new(UNAUTHENTICATED_MAX));
    while let Ok(permit) = permits.clone().acquire_owned().await {
        let Ok((mut stream, _)) = listener.accept().await else {
            sleep(Duration::from_millis(100)).await;
            continue;
        };
        let (replica, secret, on_client) = (replica.clone(), secret.clone(), on_client.clone());
        tokio::spawn(async move {
            tune(&stream)?;
            let purpose = timeout(GREETING_TIME_MAX, stream.read_u8()).await??;
            let unauthenticated = Unauthenticated { stream: stream.into_std()?, _permit: permit };
            match purpose {
                RAFT => replica.answer(Box::new(unauthenticated.admit(&secret).await?)).await,
                CLIENT => on_client(unauthenticated),
                _ => {}
            }
            io::Result::Ok(())
        });
    }
}

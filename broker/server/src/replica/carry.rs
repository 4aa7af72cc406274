//! Carries a client's bytes, untouched, between the replica that it reached and the leader.
//!
//! The leader does the client's TLS and login, and is told its address. A carried connection ends with that leader.
//! The carrier closes its TLS session with the leader in good order only when the client has hung up. That is how the
//! leader tells a client that failed from a carrier that did.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt, copy, copy_bidirectional_with_sizes, sink};
use tokio::net::{TcpStream, UnixStream};
use tokio::runtime;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, watch};
use tokio::time::{sleep, timeout};
use weir_replica::{Route, Socket};

use super::port::{Dialer, Unauthenticated, read_short, write_short};
use crate::core::Transport;
use crate::format::{CLIENT, Label, PortKind};
use crate::system::connections_max;
use crate::{Handle, http};

/// How many connections one replica may carry, or one leader have carried to it. Each takes up to three open files.
const CARRIED_MAX: usize = 10_000;
const BUFFER_BYTES: usize = 16 << 10;
/// A new client waits this long for there to be a leader, which covers an election.
const HOLD_TIME_MAX: Duration = Duration::from_secs(5);
const ATTEMPT_TIME_MAX: Duration = Duration::from_secs(2);
const RETRY_PAUSE: Duration = Duration::from_millis(100);
/// Once the leader is gone, what it sent last may still be on its way to the client.
const LINGER: Duration = Duration::from_millis(100);

enum Job {
    /// Carry a client that has come to this replica to the leader.
    Send(std::net::TcpStream, PortKind, SocketAddr),
    /// Take a client that another replica carries to this one.
    Receive(Unauthenticated),
}

/// Hands connections to the thread that carries them.
#[derive(Clone)]
pub(crate) struct Carrier {
    jobs: mpsc::UnboundedSender<(Job, OwnedSemaphorePermit)>,
    permits: Arc<Semaphore>,
}

/// That thread's end of the [`Carrier`].
pub(super) struct CarryQueue {
    dialer: Arc<Dialer>,
    ordinal: u8,
    jobs: mpsc::UnboundedReceiver<(Job, OwnedSemaphorePermit)>,
}

impl Carrier {
    pub(super) fn new(dialer: Arc<Dialer>, ordinal: u8) -> (Self, CarryQueue) {
        let (sender, jobs) = mpsc::unbounded_channel();
        let permits = Arc::new(Semaphore::new(CARRIED_MAX.min(connections_max() / 4)));
        (Self { jobs: sender, permits }, CarryQueue { dialer, ordinal, jobs })
    }

    /// Returns false if it carries as many as it may.
    pub(crate) fn send(&self, stream: std::net::TcpStream, port: PortKind, client: SocketAddr) -> bool {
        self.enqueue(Job::Send(stream, port, client))
    }

    pub(super) fn receive(&self, unauthenticated: Unauthenticated) {
        self.enqueue(Job::Receive(unauthenticated));
    }

    fn enqueue(&self, job: Job) -> bool {
        let Ok(permit) = self.permits.clone().try_acquire_owned() else { return false };
        self.jobs.send((job, permit)).is_ok()
    }
}

/// What the task for one carried connection needs.
#[derive(Clone)]
struct Relay {
    dialer: Arc<Dialer>,
    ordinal: u8,
    handle: Handle,
    route: watch::Receiver<Route>,
    services: runtime::Handle,
}

impl CarryQueue {
    pub(super) async fn run(mut self, handle: Handle, route: watch::Receiver<Route>, services: runtime::Handle) {
        let relay = Relay { dialer: self.dialer, ordinal: self.ordinal, handle, route, services };
        while let Some((job, permit)) = self.jobs.recv().await {
            let relay = relay.clone();
            tokio::spawn(async move {
                _ = match job {
                    Job::Send(stream, port, client) => relay.send(stream, port, client).await,
                    Job::Receive(unauthenticated) => relay.receive(unauthenticated).await,
                };
                drop(permit);
            });
        }
    }
}

impl Relay {
    async fn send(mut self, stream: std::net::TcpStream, port: PortKind, client: SocketAddr) -> io::Result<()> {
        stream.set_nodelay(true)?;
        let Some((leader, mut far)) = timeout(HOLD_TIME_MAX, self.reach_leader(port, client)).await? else {
            return self.hand_to_broker(port, client, Arrival::Direct(stream)).await;
        };
        let gone = self.route.wait_for(|route| route.leader != Some(leader));
        let relayed = copy_until(&mut TcpStream::from_std(stream)?, &mut far, async { drop(gone.await) }).await;
        if relayed == Relayed::Broken {
            // The client may have reset its socket. The leader must still see an orderly close, and dropping a socket
            // with unread bytes would reset it, so it is read to its end.
            let hang_up = async {
                far.shutdown().await?;
                copy(&mut far, &mut sink()).await
            };
            timeout(ATTEMPT_TIME_MAX, hang_up).await??;
        }
        Ok(())
    }

    /// Gives the leader and a connection that it has taken, or nothing if the leader is this replica.
    async fn reach_leader(&mut self, port: PortKind, client: SocketAddr) -> Option<((u8, u64), impl Socket + use<>)> {
        loop {
            let Route { group, leader, .. } = *self.route.borrow_and_update();
            let label = Label { group, carrier: self.ordinal, port, client };
            let attempt = async |(ordinal, _)| {
                let mut far = self.dialer.connect(ordinal, CLIENT).await?;
                write_short(&mut far, &serde_json::to_vec(&label)?).await?;
                far.read_u8().await?;
                io::Result::Ok(far)
            };
            match leader {
                Some((ordinal, _)) if ordinal == self.ordinal => return None,
                Some(leader) => tokio::select! {
                    reached = timeout(ATTEMPT_TIME_MAX, attempt(leader)) => if let Ok(Ok(far)) = reached {
                        return Some((leader, far));
                    },
                    _ = self.route.changed() => continue,
                },
                None => {}
            }
            tokio::select! { () = sleep(RETRY_PAUSE) => {}, _ = self.route.changed() => {} }
        }
    }

    async fn receive(mut self, unauthenticated: Unauthenticated) -> io::Result<()> {
        let mut far = unauthenticated.admit(&self.dialer.secret).await?;
        let label: Label = serde_json::from_slice(&timeout(ATTEMPT_TIME_MAX, read_short(&mut far)).await??)?;
        // A carrier that has fallen silent must not keep its clients' messages, transactions and ids.
        let is_carrier_alive = move |route: &Route| route.group == label.group && route.hears(label.carrier);
        if !is_carrier_alive(&self.route.borrow()) {
            return Ok(());
        }
        let (mut near, inner) = UnixStream::pair()?;
        let carrier_lost = Arc::new(AtomicBool::new(false));
        self.hand_to_broker(label.port, label.client, Arrival::Carried(inner.into_std()?, carrier_lost.clone()))
            .await?;
        far.write_all(&[1]).await?;
        far.flush().await?;
        let unheard = async { drop(self.route.wait_for(|route| !is_carrier_alive(route)).await) };
        let relayed = copy_until(&mut near, &mut far, unheard).await;
        // The broker learns of the end when `near` is dropped, which is after this.
        carrier_lost.store(relayed != Relayed::Finished, Ordering::Release);
        Ok(())
    }

    /// Gives a client to this broker, if it serves.
    async fn hand_to_broker(&self, port: PortKind, client: SocketAddr, arrival: Arrival) -> io::Result<()> {
        let handle = self.handle.while_serving().map_err(io::Error::other)?;
        if port == PortKind::Admin {
            let stream: Box<dyn Socket> = match arrival {
                Arrival::Direct(stream) => Box::new(TcpStream::from_std(stream)?),
                Arrival::Carried(stream, _) => Box::new(UnixStream::from_std(stream)?),
            };
            self.services.spawn(http::serve_carried_admin(handle, stream, client));
            return Ok(());
        }
        let transport = match arrival {
            Arrival::Direct(stream) => Transport::tcp(mio::net::TcpStream::from_std(stream))?,
            Arrival::Carried(stream, lost) => Transport::carried(mio::net::UnixStream::from_std(stream), lost),
        };
        handle.call(move |core| core.add_client(transport, port, client)).await.map_err(io::Error::other)?
    }
}

enum Arrival {
    Direct(std::net::TcpStream),
    /// With the flag that says its carrier has been lost.
    Carried(std::os::unix::net::UnixStream, Arc<AtomicBool>),
}

#[derive(PartialEq, Eq)]
enum Relayed {
    /// Both sides have closed in good order.
    Finished,
    Broken,
    Cut,
}

/// Copies both ways, until both sides have closed or `cut` is ready.
async fn copy_until(near: &mut impl Socket, far: &mut impl Socket, cut: impl Future<Output = ()>) -> Relayed {
    tokio::select! {
        copied = copy_bidirectional_with_sizes(near, far, BUFFER_BYTES, BUFFER_BYTES) => {
            if copied.is_ok() { Relayed::Finished } else { Relayed::Broken }
        }
        () = async { cut.await; sleep(LINGER).await } => Relayed::Cut,
    }
}

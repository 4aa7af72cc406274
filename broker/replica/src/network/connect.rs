//! Opens connections, and makes sure of who is at the other end.

use std::io;
use std::time::Duration;

use futures::future::join_all;
use tokio::time::timeout;
use weir_format::FIRST_FORMAT_VERSION;

use super::frames::Frames;
use crate::context::Context;
use crate::format::{GroupId, Hello, Introduction, Purpose, ReplicaId};
use crate::identity::ordinal;
use crate::{Dial, Settings, Socket};

const HANDSHAKE_TIME_MAX: Duration = Duration::from_secs(2);

pub(super) type Connection = Frames<Box<dyn Socket>>;

async fn handshake(dial: &dyn Dial, ordinal: u8, hello: Hello) -> io::Result<(Connection, Introduction)> {
    let exchange = async {
        let mut connection = Frames::new(dial.dial(ordinal).await?);
        connection.send(hello).await?;
        let introduction = connection.receive().await?;
        Ok((connection, introduction))
    };
    timeout(HANDSHAKE_TIME_MAX, exchange).await?
}

/// Asks the replicas at `ordinals` to introduce themselves, and returns the answers that arrive in time.
pub(crate) async fn probe_peers(
    dial: &dyn Dial,
    settings: &Settings,
    group: Option<GroupId>,
    ordinals: impl Iterator<Item = u8>,
) -> Vec<Introduction> {
    let ask = async |asked: u8| {
        let hello = Hello { version: FIRST_FORMAT_VERSION, group, purpose: Purpose::Introduction };
        let (_, peer) = handshake(dial, asked, hello).await.ok()?;
        // The address may have passed to a pod of another member, which shares the secret. Such a pod must not be drawn
        // into this group.
        let belongs = (group.is_some() && peer.group == group) || peer.address == settings.peers[usize::from(asked)];
        if belongs && ordinal(peer.id) == asked { Some(peer) } else { None }
    };
    join_all(ordinals.map(ask)).await.into_iter().flatten().collect()
}

pub(super) async fn connect(context: &Context, to: ReplicaId, purpose: Purpose) -> io::Result<Connection> {
    let (group, version) = (context.state().identity.group, context.volume.format());
    let error = match handshake(&*context.host, ordinal(to), Hello { version, group, purpose }).await {
        Ok((_, peer)) if peer.id == to && peer.version < version => {
            let fault = format!(
                "replica {} runs a release that reads only up to format {}, and the group is on format {version}",
                ordinal(to),
                peer.version
            );
            context.note_fault(fault.clone());
            io::Error::other(fault)
        }
        Ok((connection, peer)) if (peer.id, peer.group) == (to, group) => return Ok(connection),
        Ok((_, peer)) => {
            if peer.group.is_some() && peer.group != group {
                context.met_other_group.notify_one();
            }
            io::Error::other("another replica has its address, or it has not joined yet")
        }
        Err(error) => error,
    };
    context.state().heard.remove(&to);
    Err(error)
}

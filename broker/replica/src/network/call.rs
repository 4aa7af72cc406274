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

const CALL_TIME_MAX: Duration = Duration::from_secs(2);

pub(super) type Connection = Frames<Box<dyn Socket>>;

async fn greet(dial: &dyn Dial, ordinal: u8, hello: Hello) -> io::Result<(Connection, Introduction)> {
    let greeting = async {
        let mut connection = Frames::new(dial.dial(ordinal).await?);
        connection.send(hello).await?;
        let introduction = connection.receive().await?;
        Ok((connection, introduction))
    };
    timeout(CALL_TIME_MAX, greeting).await?
}

/// Asks these ordinals who they are, and gives the answers that came.
pub(crate) async fn survey(
    dial: &dyn Dial,
    settings: &Settings,
    group: Option<GroupId>,
    ordinals: impl Iterator<Item = u8>,
) -> Vec<Introduction> {
    let ask = async |asked: u8| {
        let hello = Hello { version: FIRST_FORMAT_VERSION, group, purpose: Purpose::Introduction };
        let (_, found) = greet(dial, asked, hello).await.ok()?;
        // An address that has passed to a pod of another member, which shares the secret, must not draw that pod in.
        let belongs = (group.is_some() && found.group == group) || found.address == settings.peers[usize::from(asked)];
        (belongs && ordinal(found.id) == asked).then_some(found)
    };
    join_all(ordinals.map(ask)).await.into_iter().flatten().collect()
}

pub(super) async fn call(context: &Context, to: ReplicaId, purpose: Purpose) -> io::Result<Connection> {
    let (group, version) = (context.state().identity.group, context.volume.format());
    let called = match greet(&*context.host, ordinal(to), Hello { version, group, purpose }).await {
        Ok((_, found)) if found.id == to && found.version < version => {
            let fault = format!(
                "replica {} runs a release that reads only up to format {}, and the group is on format {version}",
                ordinal(to),
                found.version
            );
            context.note_fault(fault.clone());
            io::Error::other(fault)
        }
        Ok((connection, found)) if (found.id, found.group) == (to, group) => return Ok(connection),
        Ok((_, found)) => {
            if found.group.is_some() && found.group != group {
                context.met_stranger.notify_one();
            }
            io::Error::other("another replica has its address, or it has not joined yet")
        }
        Err(error) => error,
    };
    context.state().heard.remove(&to);
    Err(called)
}

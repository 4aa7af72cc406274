//! How a store founds, joins or leaves a group. Most of this happens at startup, before the engine opens the store. An
//! empty store joins later, when a leader connects.

use std::io;
use std::time::Duration;

use tokio::time::sleep;
use weir_store::{Coverage, EntryKind, Import, Log, LoggedEntry, StartupMark, StoreError, Volume};

use crate::context::Context;
use crate::format::{Ballot, Identity, Roster};
use crate::identity::ordinal;
use crate::network::probe_peers;
use crate::{Dial, Settings};

const PROBE_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Debug, thiserror::Error)]
pub enum FoundingError {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("this data folder belongs to replica {found}, not {wanted}")]
    Ordinal { found: u8, wanted: u8 },
    #[error(
        "this data folder is from a broker without replicas, which can only become replica 0; \
         empty it, or run `weir-broker recover` to found a group on it"
    )]
    NotFirst,
    #[error(
        "this data folder is from a broker without replicas, but replica {0} already votes in a group; \
         empty the folders that are out of date, or run `weir-broker recover` to found a new group on this one"
    )]
    GroupExists(u8),
    #[error(
        "this data folder is one of several replicas and may lack messages that the others have; \
         start it with --peers, or run `weir-broker recover` if the others are lost"
    )]
    Shared,
    #[error("this data folder is marked for recovery, but holds nothing; remove the file `recover` from it")]
    NothingToRecover,
}

/// Readies a volume for a replica. A store that has run alone, or is marked for recovery, founds a group of its own.
/// It blocks on the disk. `seed` must be unpredictable.
pub async fn prepare(
    volume: &Volume,
    settings: &Settings,
    dial: &dyn Dial,
    seed: u64,
) -> Result<Identity, FoundingError> {
    volume.empty_if_discarded()?;
    let mut random = fastrand::Rng::with_seed(seed);
    let (mut recovering, blank) = (volume.is_marked(StartupMark::Recover)?, volume.is_blank()?);
    let stored = volume.identity::<Identity>().or_else(|error| if recovering { Ok(None) } else { Err(error) })?;
    let group = stored.and_then(|stored| stored.group);
    if recovering && group.is_some() {
        let others = probe_peers(dial, settings, group, settings.others()).await;
        if others.iter().any(|peer| peer.group == group && peer.leads()) {
            tracing::warn!("this replica was marked for recovery, but its group has a leader, so it rejoins that");
            volume.unmark(StartupMark::Recover)?;
            recovering = false;
        }
    }
    let fresh = Identity::new(settings.ordinal, &mut random);
    // An identity whose store is blank is not reused, because it may have acknowledged entries that are now gone.
    match stored.filter(|stored| stored.group.is_some() && !blank) {
        _ if recovering && blank => return Err(FoundingError::NothingToRecover),
        _ if recovering => tracing::warn!("founding a new group on this replica's messages, as its mark asks"),
        Some(stored) if ordinal(stored.id) == settings.ordinal => return Ok(stored),
        Some(stored) => return Err(FoundingError::Ordinal { found: ordinal(stored.id), wanted: settings.ordinal }),
        None if blank => {
            // Keep the stored id, because a leader may already have added it to the roster.
            let identity = stored
                .filter(|stored| stored.group.is_none() && ordinal(stored.id) == settings.ordinal)
                .unwrap_or(fresh);
            volume.save_identity(&identity)?;
            return Ok(identity);
        }
        None if settings.ordinal != 0 => return Err(FoundingError::NotFirst),
        None => {
            if let Some(voter) =
                probe_peers(dial, settings, None, settings.others()).await.iter().find(|peer| peer.votes)
            {
                return Err(FoundingError::GroupExists(ordinal(voter.id)));
            }
        }
    }
    // Until the group is saved and the mark is gone, a start after a crash does all of this again.
    let term = weir_engine::set_membership(volume, random.u64(..), Roster::sole(fresh.id).encode())?;
    // A founder that has not stood for election yet was left by such a crash. The group to supersede is then the one
    // that this founder superseded, not its own.
    let is_unused =
        |stored: &Identity| stored.ballot == Some(Ballot { term: term - 1, candidate: stored.id, elected: false });
    let supersedes = stored.filter(is_unused).and_then(|unused| unused.supersedes).or(group);
    let founder = Identity { supersedes, ..fresh.founder(term, &mut random) };
    volume.save_identity(&founder)?;
    volume.unmark(StartupMark::Superseded)?;
    volume.unmark(StartupMark::Recover)?;
    Ok(founder)
}

/// Lets a store run without Raft. The entries that it then writes belong to no elected leader, so the store must never
/// rejoin its old group. `covers` must reach the end of the store's log.
pub fn leave_group(volume: &Volume, covers: &Coverage) -> Result<(), FoundingError> {
    let grouped = || Ok::<_, StoreError>(volume.identity::<Identity>()?.filter(|identity| identity.group.is_some()));
    let roster = covers.membership.as_ref().and_then(|entry| Roster::decode(&entry.payload).ok());
    let is_sole = |identity: Identity| roster.is_some_and(|roster| roster.all_voters() == [identity.id].into());
    if volume.is_marked(StartupMark::Discarded)?
        || !(volume.is_marked(StartupMark::Recover)?
            || (grouped()?.is_none_or(is_sole) && !volume.is_marked(StartupMark::Superseded)?))
    {
        return Err(FoundingError::Shared);
    }
    volume.forget_identity()?;
    volume.unmark(StartupMark::Superseded)?;
    Ok(volume.unmark(StartupMark::Recover)?)
}

/// Whether messages may be dropped from the store by hand, which would make a replica differ from the rest of its group.
pub fn may_salvage(volume: &Volume) -> bool {
    volume.is_marked(StartupMark::Recover).is_ok_and(|marked| marked)
        || volume.identity::<Identity>().is_ok_and(|identity| identity.is_none_or(|identity| identity.group.is_none()))
}

/// An empty replica waits for a leader to connect. Replica 0 founds a group instead, once all the others say they are
/// empty.
pub(crate) async fn join(context: &Context, log: &mut Log, seed: u64) -> io::Result<()> {
    let (settings, mut random, empty) = (&context.settings, fastrand::Rng::with_seed(seed), context.state().identity);
    let all_are_empty = async {
        loop {
            let others = probe_peers(&*context.host, settings, None, settings.others()).await;
            if others.iter().filter(|peer| peer.group.is_none()).count() == settings.peers.len() - 1 {
                break;
            }
            sleep(PROBE_INTERVAL).await;
        }
    };
    let mut invited_group = context.invited_group.subscribe();
    let invited = tokio::select! {
        group = invited_group.wait_for(Option::is_some) => *group.map_err(io::Error::other)?,
        () = all_are_empty, if settings.ordinal == 0 => None,
    };
    let identity = if invited.is_some() { Identity { group: invited, ..empty } } else { empty.founder(1, &mut random) };
    if invited.is_none() {
        let mut covers = Coverage::default();
        let payload = Roster::sole(identity.id).encode().into();
        covers.advance(&LoggedEntry { kind: EntryKind::Membership, term: 1, index: 1, payload });
        context.host.install(Import::empty(&context.volume, random.u128(..), covers)).await?;
        log.skip_to(1).map_err(io::Error::other)?;
    }
    context.on_disk(move |volume| volume.save_identity(&identity)).await?.map_err(io::Error::other)?;
    context.state().identity = identity;
    Ok(())
}

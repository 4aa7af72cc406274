//! Which members of a broker restore, and from which backup.
//!
//! The members of one backup agree on the messages that were moving between them. So all must take the same backup, and
//! only together: one that restored later, beside members that had gone on, would double or drop messages.

use weir_api::BrokerStatus;
use weir_config::{HOME_MEMBER, Restore, site::RestoreStatus};

/// What member 0 has said of its restore. `None` is a member 0 that has not answered yet.
pub type HomeRestore = Option<Option<RestoreStatus>>;

#[derive(Debug, PartialEq, Eq)]
pub enum Decision {
    Pass(Option<Restore>),
    /// Member 0 has yet to choose a backup and find it sound.
    Wait,
}

/// Decides for one of several members, whose store has the id `store_id`.
pub fn decide(
    wanted: &Restore,
    (index, store_id): (u32, &str),
    status: Option<&BrokerStatus>,
    home: &HomeRestore,
) -> Decision {
    let is_done = status.and_then(|status| status.restore.as_ref()).is_some_and(|restore| restore.done);
    let known = status.and_then(|status| status.members.get(index as usize)?.store_id.as_deref());
    let has_lost_its_store = known.is_some_and(|known| known != store_id);
    match home {
        _ if is_done || has_lost_its_store => Decision::Pass(None),
        _ if index == HOME_MEMBER => Decision::Pass(Some(wanted.clone())),
        Some(None) => Decision::Pass(None),
        Some(Some(RestoreStatus { done: true, backup, .. })) => {
            Decision::Pass(Some(Restore { backup: backup.clone(), ..wanted.clone() }))
        }
        None | Some(Some(_)) => Decision::Wait,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn members_take_the_backup_of_member_0_and_none_restores_alone_later() {
        let (newest, backup) = (Restore::default(), Some("b".to_owned()));
        let home = |done| Some(Some(RestoreStatus { backup: backup.clone(), done, ..RestoreStatus::default() }));
        assert_eq!(decide(&newest, (0, "s"), None, &None), Decision::Pass(Some(newest.clone())));
        assert_eq!(decide(&newest, (1, "s"), None, &home(false)), Decision::Wait);
        let named = Restore { backup: backup.clone(), ..newest.clone() };
        assert_eq!(decide(&newest, (1, "s"), None, &home(true)), Decision::Pass(Some(named)));
        assert_eq!(decide(&newest, (1, "s"), None, &Some(None)), Decision::Pass(None));

        let done = serde_json::from_value(json!({"restore": {"done": true}})).unwrap();
        assert_eq!(decide(&newest, (2, "s"), Some(&done), &home(true)), Decision::Pass(None));
        let earlier = serde_json::from_value(json!({"members": [{"storeId": "lost"}]})).unwrap();
        assert_eq!(decide(&newest, (0, "s"), Some(&earlier), &None), Decision::Pass(None));
    }
}

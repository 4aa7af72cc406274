//! Decides the leader's next step towards the voters that its settings ask for.

use std::collections::BTreeSet;

use crate::format::{ReplicaId, Roster};
use crate::identity::ordinal;

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum RosterChange {
    AddLearner(ReplicaId),
    RemoveLearner(ReplicaId),
    SetVoters(BTreeSet<ReplicaId>),
    /// Transfer leadership to this replica, because the leader is not among those that should vote.
    HandOver(ReplicaId),
}

/// What the leader knows of its group when it chooses the next change.
pub(crate) struct GroupState {
    pub own: ReplicaId,
    pub replicas: u8,
    pub roster: Roster,
    /// Replicas that answer at a wanted ordinal, and are empty or of this group.
    pub present: BTreeSet<ReplicaId>,
    /// The replicas that answer and keep up, including the leader.
    pub in_sync: BTreeSet<ReplicaId>,
    /// The replicas that answer but do not have the current roster yet.
    pub uninformed: BTreeSet<ReplicaId>,
}

impl GroupState {
    pub(crate) fn next_change(&self) -> Option<RosterChange> {
        if let [_, new] = &self.roster.voters[..] {
            return Some(RosterChange::SetVoters(new.clone()));
        }
        let (voters, learners) = (self.roster.all_voters(), &self.roster.learners);
        let is_replaced =
            |id: ReplicaId| self.present.iter().any(|other| ordinal(*other) == ordinal(id) && *other != id);
        // A replica is removed only after it has learnt that it no longer votes, so that it does not go on asking for
        // votes.
        let has_left = |id: ReplicaId| ordinal(id) >= self.replicas && !self.uninformed.contains(&id);
        if let Some(id) = learners.iter().copied().find(|id| is_replaced(*id) || has_left(*id)) {
            return Some(RosterChange::RemoveLearner(id));
        }
        if let Some(id) = self.present.iter().find(|id| !voters.contains(id) && !learners.contains(id)) {
            return Some(RosterChange::AddLearner(*id));
        }
        let wanted: BTreeSet<ReplicaId> = if ordinal(self.own) >= self.replicas {
            let mut successors = self.in_sync.iter().copied().filter(|id| ordinal(*id) < self.replicas);
            if let Some(successor) = successors.clone().find(|id| voters.contains(id)) {
                return Some(RosterChange::HandOver(successor));
            }
            // A rebuilt replica must become a voter before it can take over.
            let successor = successors.next()?;
            voters.iter().copied().filter(|id| ordinal(*id) != ordinal(successor)).chain([successor]).collect()
        } else {
            // The voters change only to a complete set, because two voters tolerate no more failures than one and fail
            // twice as often.
            let at = |wanted: u8| self.in_sync.iter().chain(&voters).copied().find(|id| ordinal(*id) == wanted);
            (0..self.replicas).map(at).collect::<Option<_>>()?
        };
        let has_majority = 2 * wanted.intersection(&self.in_sync).count() > wanted.len();
        if wanted != voters && has_majority { Some(RosterChange::SetVoters(wanted)) } else { None }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Replica 1 after it has lost its volume.
    const REBUILT: ReplicaId = 0x101;

    fn step(replicas: u8, voters: &[u64], learners: &[u64], present: &[u64], in_sync: &[u64]) -> Option<RosterChange> {
        let set = |ids: &[u64]| ids.iter().copied().collect::<BTreeSet<_>>();
        let roster = Roster { voters: vec![set(voters)], learners: set(learners) };
        let (present, uninformed) = (set(present), BTreeSet::new());
        GroupState { own: in_sync[0], replicas, roster, present, in_sync: set(in_sync), uninformed }.next_change()
    }

    #[test]
    fn one_grows_to_three_only_when_both_others_have_caught_up() {
        assert_eq!(step(3, &[0], &[], &[1], &[0]), Some(RosterChange::AddLearner(1)));
        assert_eq!(step(3, &[0], &[1, 2], &[1, 2], &[0, 1]), None);
        assert_eq!(step(3, &[0], &[1, 2], &[1, 2], &[0, 1, 2]), Some(RosterChange::SetVoters([0, 1, 2].into())));
    }

    #[test]
    fn replica_that_lost_its_volume_votes_only_after_it_has_caught_up() {
        assert_eq!(step(3, &[0, 1, 2], &[], &[REBUILT, 2], &[0, 2]), Some(RosterChange::AddLearner(REBUILT)));
        assert_eq!(step(3, &[0, 1, 2], &[REBUILT], &[REBUILT, 2], &[0, 2]), None);
        let promoted = Some(RosterChange::SetVoters([0, REBUILT, 2].into()));
        assert_eq!(step(3, &[0, 1, 2], &[REBUILT], &[REBUILT, 2], &[0, REBUILT, 2]), promoted);
        assert_eq!(
            step(3, &[0, REBUILT, 2], &[1], &[REBUILT, 2], &[0, REBUILT, 2]),
            Some(RosterChange::RemoveLearner(1))
        );
    }

    #[test]
    fn rebuilt_replica_gets_its_vote_from_a_leader_that_is_to_leave() {
        const ONLY: ReplicaId = 0x100;
        assert_eq!(step(1, &[0, 1, 2], &[ONLY], &[ONLY], &[1, 2]), None);
        assert_eq!(
            step(1, &[0, 1, 2], &[ONLY], &[ONLY], &[1, 2, ONLY]),
            Some(RosterChange::SetVoters([ONLY, 1, 2].into()))
        );
        assert_eq!(step(1, &[1], &[ONLY], &[ONLY], &[1, ONLY]), Some(RosterChange::SetVoters([ONLY, 1].into())));
        assert_eq!(step(1, &[ONLY, 1], &[], &[ONLY], &[1, ONLY]), Some(RosterChange::HandOver(ONLY)));
    }

    #[test]
    fn absent_voter_keeps_its_place() {
        assert_eq!(step(3, &[0, 1, 2], &[], &[2], &[0, 2]), None);
    }

    #[test]
    fn shrinking_needs_a_leader_and_a_majority_among_those_who_stay() {
        assert_eq!(step(3, &[0, 1, 2, 3, 4], &[], &[0, 1, 2], &[4, 1, 2]), Some(RosterChange::HandOver(1)));
        assert_eq!(step(1, &[0, 1, 2], &[], &[0], &[1, 2]), None);
        assert_eq!(step(3, &[0, 1, 2, 3, 4], &[], &[], &[0, 3, 4]), None);
        assert_eq!(step(3, &[0, 1, 2, 3, 4], &[], &[1], &[0, 1, 4]), Some(RosterChange::SetVoters([0, 1, 2].into())));
        assert_eq!(step(1, &[0], &[1, 2], &[], &[0]), Some(RosterChange::RemoveLearner(1)));
    }
}

//! The steps against a model of Kubernetes and of the replicas, which fails on any step that costs a majority.

use weir_config::replica::{ReplicaStatus, Role};

use super::*;

const BOUND: Claim = Claim { bound: true, restored: false, deleting: false };

struct World {
    member: Member,
    release: u32,
    leader: u8,
    voters: u8,
}

impl World {
    fn new(replicas: u8) -> Self {
        let shape = Shape::of(replicas, Stage::Serving);
        let member = Member { index: 0, name: "m".into(), shape, revision: None, replicas: Vec::new() };
        let mut world = Self { member, release: 1, leader: 0, voters: replicas };
        world.settle();
        world
    }

    /// Lets Kubernetes make and remove pods, and the leader change the voters.
    fn settle(&mut self) {
        let (shape, replicas) = (self.member.shape, &mut self.member.replicas);
        let revision = format!("{}/{}/{}", self.release, shape.pods, shape.voters);
        let blank = |ordinal| Replica { ordinal, name: format!("m-{ordinal}"), pod: None, claim: None, report: None };
        replicas.extend((replicas.len() as u8..shape.volumes).map(blank));
        replicas.truncate(shape.volumes.into());
        for replica in replicas.iter_mut() {
            if replica.ordinal >= shape.pods {
                assert!(replica.ordinal >= self.voters, "a voter was removed");
                replica.pod = None;
            } else if replica.pod.is_none() {
                let (address, voters) = ([10, 0, 0, 1].into(), (shape.pods > 1).then_some(shape.voters));
                let (uid, revision) = (String::new(), revision.clone());
                let (address, running) = (Ok(address), Some(address));
                replica.pod =
                    Some(Pod { uid, address, running, stopping: false, revision, voters, serving: true, restarts: 0 });
                replica.claim = Some(BOUND);
            }
        }
        let asked = replicas[usize::from(self.leader)].pod.as_ref().unwrap().voters;
        assert!(asked.is_some() || self.voters == 1, "a replica of a group was started alone");
        self.voters = asked.unwrap_or(1).min(shape.pods);
        self.leader = self.leader.min(self.voters - 1);
        for replica in replicas {
            let role = match replica.ordinal {
                ordinal if ordinal == self.leader => Role::Leader,
                ordinal if ordinal < self.voters => Role::Follower,
                _ => Role::Learner,
            };
            let (voters, in_sync) = ((0..self.voters).collect(), (0..self.voters).collect());
            replica.report =
                replica.pod.as_ref().map(|_| ReplicaStatus { role, voters, in_sync, ..Default::default() });
        }
        self.member.revision = Some(revision);
    }

    fn plan(&self, replicas: u8) -> StepPlan {
        plan(std::slice::from_ref(&self.member), &[], Wanted { replicas, members: 1 })
    }

    fn action(&self, replicas: u8) -> Option<Action> {
        self.plan(replicas).actions.first().map(|(_, action)| *action)
    }

    /// Takes steps until none is left, or `most` have been taken.
    fn run(&mut self, replicas: u8, most: usize) -> String {
        let mut log = Vec::new();
        for _ in 0..most {
            let Some(action) = self.action(replicas) else { break };
            log.push(self.take(action));
        }
        log.join(" ")
    }

    fn take(&mut self, action: Action) -> String {
        let entry = match action {
            Action::Reshape(shape) => {
                self.member.shape = shape;
                format!("{}{}{}", shape.pods, shape.voters, shape.volumes)
            }
            Action::Restart(ordinal) => {
                self.replica(ordinal).pod = None;
                self.leader = if ordinal == self.leader { (ordinal + 1) % self.voters } else { self.leader };
                format!("restart-{ordinal}")
            }
            Action::DeleteClaim(ordinal) => {
                assert!(ordinal >= self.voters && self.replica(ordinal).pod.is_none());
                self.replica(ordinal).claim = None;
                format!("delete-{ordinal}")
            }
            Action::Remove => panic!("no member leaves"),
        };
        self.settle();
        entry
    }

    fn replica(&mut self, ordinal: u8) -> &mut Replica {
        &mut self.member.replicas[usize::from(ordinal)]
    }

    fn upgrade(mut self) -> Self {
        self.release += 1;
        self.settle();
        self
    }

    fn crash(&mut self, ordinal: u8) {
        let replica = self.replica(ordinal);
        let pod = replica.pod.as_mut().unwrap();
        pod.address = Err("keeps stopping".into());
        pod.running = None;
        replica.report = None;
    }

    fn leaders_report(&mut self) -> &mut ReplicaStatus {
        self.replica(self.leader).report.as_mut().unwrap()
    }

    fn waits_for(&self, replicas: u8) -> String {
        let plan = self.plan(replicas);
        assert_eq!(plan.actions, []);
        plan.work.unwrap().message
    }
}

#[test]
fn growing_restarts_the_old_pods_and_shrinking_deletes_volumes_last() {
    let mut world = World::new(1);
    assert_eq!(world.run(3, 99), "333 restart-0");
    assert_eq!(world.run(5, 99), "555 restart-2 restart-1 restart-0");
    assert_eq!(
        world.run(1, 99),
        "515 restart-4 restart-3 restart-2 restart-0 restart-1 115 delete-1 delete-2 delete-3 delete-4 111 restart-0"
    );
    assert_eq!(world.plan(1), StepPlan::default());
}

#[test]
fn change_of_mind_at_any_step_ends_as_wanted_and_removes_no_voter() {
    for (from, first, second) in
        (0..27).map(|n| (REPLICA_COUNTS[n / 9], REPLICA_COUNTS[n / 3 % 3], REPLICA_COUNTS[n % 3]))
    {
        for (steps, leader) in (0..16).flat_map(|steps| (0..from).map(move |leader| (steps, leader))) {
            let mut world = World { leader, ..World::new(from) }.upgrade();
            world.run(first, steps);
            world.run(second, 99);
            let outcome = (world.member.shape, world.voters, world.plan(second));
            assert_eq!(
                outcome,
                (Shape::of(second, Stage::Serving), second, StepPlan::default()),
                "{from} {first} {steps}"
            );
        }
    }
}

#[test]
fn several_members_reach_any_number_of_replicas_even_after_a_change_of_mind() {
    for (from, first, second) in
        (0..27).map(|n| (REPLICA_COUNTS[n / 9], REPLICA_COUNTS[n / 3 % 3], REPLICA_COUNTS[n % 3]))
    {
        for steps in 0..30 {
            let mut worlds = [(); 3].map(|()| World::new(from));
            for replicas in std::iter::repeat_n(first, steps).chain([second; 60]) {
                let all: Vec<_> = (0..).zip(&worlds).map(|(index, it)| Member { index, ..it.member.clone() }).collect();
                let actions = plan(&all, &[], Wanted { replicas, members: 3 }).actions;
                for (index, action) in actions {
                    worlds[index as usize].take(action);
                }
            }
            for world in worlds {
                assert_eq!((world.voters, world.plan(second)), (second, StepPlan::default()), "{from} {first} {steps}");
            }
        }
    }
}

#[test]
fn upgrade_takes_followers_first_and_the_leader_last() {
    assert_eq!(World { leader: 2, ..World::new(3) }.upgrade().run(3, 99), "restart-1 restart-0 restart-2");
}

#[test]
fn replica_that_the_leader_has_yet_to_miss_is_not_counted_as_in_sync() {
    let mut world = World::new(5);
    assert_eq!(world.member.in_sync(), [0, 1, 2, 3, 4]);
    world.crash(2);
    world.replica(3).pod.as_mut().unwrap().address = Err(Pod::STARTING.into());
    assert_eq!(world.member.in_sync(), [0, 1, 4]);
    world.leaders_report().in_sync = vec![0, 1, 2, 3];
    assert_eq!(world.member.in_sync(), [0, 1]);
    world.crash(0);
    assert!(world.member.in_sync().is_empty());
}

#[test]
fn next_restart_waits_until_both_sides_say_that_the_last_is_in_sync() {
    let restarted = || {
        let mut world = World::new(3).upgrade();
        assert_eq!(world.run(3, 1), "restart-2");
        world
    };
    let mut world = restarted();
    world.leaders_report().in_sync = vec![0, 1];
    assert_eq!(world.waits_for(3), "pod m-1 is replaced next, but pod m-2 is catching up");
    let mut world = restarted();
    world.crash(2);
    assert_eq!(world.waits_for(3), "pod m-1 is replaced next, but pod m-2 keeps stopping");
    // It is being rebuilt, so the leader does not count it among the voters.
    let mut world = restarted();
    world.leaders_report().voters = vec![0, 1];
    world.leaders_report().in_sync = vec![0, 1];
    assert!(world.waits_for(3).contains("m-2"));
}

#[test]
fn bad_release_is_taken_back_from_the_pod_that_it_stopped() {
    let mut world = World::new(3).upgrade();
    world.run(3, 2);
    let mut world = world.upgrade();
    world.crash(1);
    assert_eq!(world.action(3), Some(Action::Restart(1)));
}

#[test]
fn running_voters_are_left_alone_while_there_is_no_leader() {
    let mut world = World::new(3).upgrade();
    world.leaders_report().role = Role::Follower;
    assert!(world.waits_for(3).ends_with("there is no leader"));
}

#[test]
fn old_pod_is_not_given_up_for_new_ones_that_do_not_start_and_the_growth_can_be_taken_back() {
    let mut world = World::new(1);
    world.run(3, 1);
    world.crash(2);
    assert_eq!(world.waits_for(3), "pod m-0 is replaced next, but pod m-2 keeps stopping");
    assert_eq!(world.run(1, 99), "313 restart-0 113 delete-1 delete-2 111 restart-0");
}

#[test]
fn deleted_claim_is_released_only_while_the_others_have_its_messages() {
    let deleting = Some(Claim { deleting: true, ..BOUND });
    let mut world = World::new(3);
    for replica in &mut world.member.replicas {
        replica.claim = deleting;
    }
    assert_eq!(world.run(3, 1), "restart-2");
    world.crash(2);
    assert!(world.waits_for(3).contains("m-2 keeps stopping"));

    let mut world = World::new(1);
    world.replica(0).claim = deleting;
    assert_eq!(world.plan(1), StepPlan::default());
    assert_eq!(world.run(3, 99), "333");
    assert!(world.waits_for(3).contains("too few others"));
}

#[test]
fn other_copies_stay_while_the_claim_of_the_one_that_is_left_is_being_deleted() {
    for steps in [4, 5] {
        let mut world = World::new(3);
        world.run(1, steps);
        assert_eq!((world.voters, world.member.shape.volumes), (1, 3));
        world.replica(0).claim = Some(Claim { deleting: true, ..BOUND });
        assert!(world.waits_for(1).contains("is being deleted"));
    }
}

#[test]
fn outdated_pods_that_run_and_cannot_replicate_are_replaced_with_a_leader_or_without() {
    let mut world = World::new(5).upgrade();
    for ordinal in [2, 3] {
        world.replica(ordinal).pod.as_mut().unwrap().address = Err("is starting".into());
    }
    world.leaders_report().in_sync = vec![0, 1, 4];
    assert_eq!(world.action(5), Some(Action::Restart(3)));
    world.leaders_report().role = Role::Follower;
    assert_eq!(world.action(5), Some(Action::Restart(3)));
}

#[test]
fn surplus_replica_that_stays_away_holds_up_a_shrink_only_if_the_majority_needs_it() {
    for (from, next) in [(5, Some(Action::Restart(3))), (3, None)] {
        let mut world = World::new(from);
        world.run(1, 2);
        world.crash(from - 1);
        assert_eq!(world.action(1), next);
        world.replica(from - 1).pod.as_mut().unwrap().address = Err(Pod::STARTING.into());
        assert_eq!(world.action(1), None);
    }
}

#[test]
fn pod_that_waits_for_a_claim_that_is_gone_is_replaced() {
    let mut world = World::new(3);
    world.crash(1);
    assert_eq!(world.action(3), None);
    world.replica(1).claim = None;
    assert_eq!(world.action(3), Some(Action::Restart(1)));
}

#[test]
fn group_that_never_began_can_be_made_smaller() {
    let mut world = World::new(3);
    world.member.shape.voters = 1;
    world.replica(0).report = Some(ReplicaStatus { role: Role::Learner, ..ReplicaStatus::default() });
    for ordinal in [1, 2] {
        world.crash(ordinal);
    }
    assert_eq!(world.action(1), None);
    world.replica(1).report = world.replica(0).report.clone();
    world.replica(2).claim = Some(Claim { bound: false, ..BOUND });
    assert_eq!(world.action(1), Some(Action::Reshape(Shape { volumes: 3, ..Shape::of(1, Stage::Serving) })));

    // Neither a snapshot that waits for its pod nor a survivor that is reading its log is empty.
    world.replica(2).claim = Some(Claim { bound: false, restored: true, ..BOUND });
    assert_eq!(world.action(1), None);
    world.replica(2).claim = Some(Claim { bound: false, ..BOUND });
    world.replica(1).report.as_mut().unwrap().term = 2;
    assert_eq!(world.action(1), None);
}

fn members(stages: &[Stage]) -> Vec<Member> {
    let member = |(index, stage): (u32, &Stage)| Member { index, shape: Shape::of(1, *stage), ..World::new(1).member };
    (0..).zip(stages).map(member).collect()
}

fn actions(members: &[Member], confirmations: &[Confirmation], wanted: u32) -> Vec<(u32, Action)> {
    plan(members, confirmations, Wanted { replicas: 1, members: wanted }).actions
}

#[test]
fn member_gets_clients_once_it_is_configured() {
    let all = members(&[Stage::Serving, Stage::Joining]);
    assert_eq!(actions(&all, &[Confirmation::Configured, Confirmation::Nothing], 2), []);
    assert_eq!(actions(&all, &[Confirmation::Configured; 2], 2), [(1, Action::Reshape(Shape::of(1, Stage::Serving)))]);
}

#[test]
fn only_the_last_member_is_removed_and_only_once_it_has_drained() {
    let leave = Action::Reshape(Shape::of(1, Stage::Leaving));
    assert_eq!(actions(&members(&[Stage::Serving; 3]), &[], 1), [(1, leave), (2, leave)]);
    let mut all = members(&[Stage::Serving, Stage::Leaving, Stage::Leaving]);
    assert_eq!(actions(&all, &[Confirmation::Configured, Confirmation::Drained, Confirmation::Configured], 1), []);
    let (drained, retired) = (
        [Confirmation::Configured, Confirmation::Drained, Confirmation::Drained],
        Shape { pods: 0, voters: 0, ..all[2].shape },
    );
    assert_eq!(actions(&all, &drained, 1), [(2, Action::Reshape(retired))]);
    assert_eq!(actions(&all, &drained, 3)[1], (2, Action::Reshape(Shape::of(1, Stage::Serving))));

    // From here on it goes, even if it is wanted again.
    all[1].shape.stage = Stage::Serving;
    all[2].shape = retired;
    assert_eq!(actions(&all, &[], 3), []);
    all[2].replicas[0].pod = None;
    assert_eq!(actions(&all, &[], 3), [(2, Action::DeleteClaim(0))]);
    all[2].replicas[0].claim = None;
    assert_eq!(actions(&all, &[], 3), [(2, Action::Remove)]);
}

#[test]
fn members_are_restarted_one_at_a_time_and_a_bad_release_stops_at_the_first() {
    let mut all = members(&[Stage::Serving; 3]);
    for member in &mut all {
        member.revision = Some("new".into());
    }
    assert_eq!(actions(&all, &[], 3), [(0, Action::Restart(0))]);
    let mut first = World::new(1);
    first.crash(0);
    for index in [0, 1] {
        let mut all = all.clone();
        all[index as usize] = Member { index, ..first.member.clone() };
        assert_eq!(actions(&all, &[], 3), []);
    }
}

#[test]
fn members_that_each_have_a_stuck_replica_both_replace_it() {
    let mut world = World::new(3);
    world.leaders_report().in_sync = vec![0, 1];
    world.replica(2).claim = Some(Claim { deleting: true, ..BOUND });
    let all = [0, 1].map(|index| Member { index, ..world.member.clone() });
    let planned = plan(&all, &[], Wanted { replicas: 3, members: 2 });
    assert_eq!(planned.actions, [(0, Action::Restart(2)), (1, Action::Restart(2))]);
}

#[test]
fn member_that_could_only_partly_start_is_taken_back_once_it_is_known_to_be_empty() {
    let mut joiner = World::new(3);
    joiner.member.shape.stage = Stage::Joining;
    for ordinal in 1..3 {
        joiner.crash(ordinal);
    }
    joiner.replica(0).report = Some(ReplicaStatus { role: Role::Learner, ..ReplicaStatus::default() });
    joiner.replica(2).claim = Some(Claim { bound: false, ..BOUND });
    let planned = |joiner: &World| {
        let all = [World::new(3).upgrade().member, Member { index: 1, ..joiner.member.clone() }];
        plan(&all, &[], Wanted { replicas: 3, members: 1 }).actions
    };
    assert_eq!(planned(&joiner), [(0, Action::Restart(2))]);
    joiner.replica(1).report = joiner.replica(0).report.clone();
    assert_eq!(
        planned(&joiner)[1],
        (1, Action::Reshape(Shape { pods: 0, voters: 0, volumes: 3, stage: Stage::Leaving }))
    );
}

#[test]
fn claims_that_were_left_behind_come_back_before_anything_shrinks() {
    let wanted = Wanted { replicas: 1, members: 1 };
    assert_eq!(first_shape(0, &[Some(BOUND), Some(BOUND), None], wanted), Some(Shape::of(3, Stage::Serving)));
    assert_eq!(first_shape(1, &[Some(BOUND)], wanted), Some(Shape::of(1, Stage::Leaving)));
    assert_eq!(first_shape(1, &[None], wanted), None);
}

#[test]
fn shape_that_the_operator_cannot_have_written_is_not_believed() {
    let read = |pods, voters, volumes, stage| {
        Shape::read(&serde_json::json!(Shape { pods, voters, volumes, stage }).to_string())
    };
    assert!(read(3, 1, 5, Stage::Serving).is_some() && read(0, 0, 3, Stage::Leaving).is_some());
    assert_eq!(
        [read(3, 5, 5, Stage::Serving), read(0, 0, 3, Stage::Serving), read(1, 1, 9, Stage::Serving)],
        [None; 3]
    );
}

#[test]
fn replica_with_the_newest_log_is_the_one_to_recover_from() {
    let report = |role, term, applied, (log_term, log_index)| {
        Some(ReplicaStatus { role, term, applied, log_term, log_index, ..ReplicaStatus::default() })
    };
    let mut world = World::new(3);
    world.replica(0).report = report(Role::Follower, 5, 40, (5, 90));
    world.replica(1).report = None;
    for (case, other, best) in [
        ("emptied", report(Role::Learner, 6, 0, (0, 0)), "m-0"),
        ("rebuilt, with no vote yet", report(Role::Learner, 5, 40, (5, 90)), "m-0"),
        ("has applied more of less", report(Role::Follower, 5, 80, (5, 80)), "m-0"),
        ("stood for election", report(Role::Follower, 6, 40, (5, 80)), "m-0"),
        ("has more from a deposed leader", report(Role::Follower, 5, 40, (4, 99)), "m-0"),
        ("has more", report(Role::Learner, 5, 10, (5, 91)), "m-2"),
    ] {
        world.replica(2).report = other;
        assert_eq!(world.member.most_up_to_date(), Some(best), "{case}");
    }
}

#[test]
fn upgrade_becomes_final_only_once_every_pod_has_served_on_the_new_release_for_long_enough() {
    let obstacle = |edit: fn(&mut Replica)| {
        let mut members = [World::new(1).member, World::new(3).member];
        for report in members.iter_mut().flat_map(|it| &mut it.replicas).flat_map(|it| &mut it.report) {
            report.newest_format = weir_format::FORMAT_VERSION;
            report.uptime_ms = 1000;
        }
        edit(&mut members[1].replicas[2]);
        upgrade::obstacle(&members, 1000)
    };
    assert_eq!(obstacle(|_| {}), None);
    assert!(obstacle(|it| it.report.as_mut().unwrap().uptime_ms = 999).unwrap().contains("finalizeUpgradeAfter"));
    let older = obstacle(|it| it.report.as_mut().unwrap().newest_format = 1).unwrap();
    assert_eq!(older, "pod m-2 runs a release that reads only format 1");
    assert_eq!(obstacle(|it| it.report = None).unwrap(), "pod m-2 does not answer");
    assert_eq!(obstacle(|it| it.report.as_mut().unwrap().role = Role::Learner).unwrap(), "pod m-2 does not vote yet");
}

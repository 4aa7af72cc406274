use super::*;

const ID: TransactionId = TransactionId(7);
const FIRST: Association = Association { connection: 1, session: 1 };
const SECOND: Association = Association { connection: 2, session: 1 };

fn key(number: usize, login: &str) -> BranchKey {
    let owner = BranchOwner { namespace: "shop".into(), login: Some(login.into()) };
    BranchKey { xid: format!("1:{number:08x}:").parse().unwrap(), owner }
}

fn opened() -> (Branches, Timers) {
    let (mut branches, mut timers) = (Branches::default(), Timers::default());
    branches.open(ID, key(0, "ann"), "app".into(), 1000, &mut timers);
    branches.associate(ID, FIRST, &BranchStart::Join).unwrap();
    (branches, timers)
}

#[test]
fn branch_is_idle_only_once_every_session_has_ended_its_work() {
    let (mut branches, _) = opened();
    branches.associate(ID, SECOND, &BranchStart::Join).unwrap();
    branches.dissociate(ID, FIRST, BranchEnd::Success).unwrap();
    branches.dissociate(ID, SECOND, BranchEnd::Suspend).unwrap();
    assert_eq!(branches.phase(ID), Some(Phase::Active));
    assert_eq!(branches.associate(ID, SECOND, &BranchStart::Join), Err(BranchAnswer::WrongAssociation));
    assert_eq!(branches.associate(ID, FIRST, &BranchStart::Resume), Err(BranchAnswer::WrongAssociation));
    branches.dissociate(ID, SECOND, BranchEnd::Success).unwrap();
    assert_eq!(branches.phase(ID), Some(Phase::Idle));
}

#[test]
fn prepared_branch_has_no_timer_and_belongs_to_no_connection() {
    let (mut branches, mut timers) = opened();
    assert_eq!(timers.next_ms(), Some(1000 + REMEMBER_MS));
    assert_eq!(branches.prepare(ID, Prepared::new(Work::default(), 5), &mut timers), "app");
    assert_eq!((timers.next_ms(), branches.remove_connection(FIRST.connection)), (None, Vec::new()));
    branches.complete(ID, Some(Heuristic::Committed), &mut timers);
    assert_eq!(branches.phase(ID), Some(Phase::Heuristic(Heuristic::Committed)));
    branches.complete(ID, None, &mut timers);
    assert_eq!((branches.find(&key(0, "ann")), branches.counts.len()), (None, 0));
}

#[test]
fn each_user_has_its_own_xids_and_its_own_limit() {
    let (mut branches, mut timers) = opened();
    for number in 1..BRANCHES_MAX {
        branches.open(TransactionId(100 + number as u64), key(number, "ann"), String::new(), 1000, &mut timers);
    }
    assert_eq!(branches.check_new(&key(0, "ann")), Err(BranchAnswer::Duplicate));
    assert_eq!(branches.check_new(&key(BRANCHES_MAX, "ann")), Err(BranchAnswer::TooMany));
    assert_eq!(branches.check_new(&key(0, "bob")), Ok(()));
    branches.discard(ID, &mut timers);
    assert_eq!(branches.check_new(&key(BRANCHES_MAX, "ann")), Ok(()));
}

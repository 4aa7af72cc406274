//! `weir-simulation SECONDS [FIRST_SEED [PART]]` tries one seed after another for that long.
//! `weir-simulation sample FOLDER` writes the sample stores there and in `FOLDER-replica`, `FOLDER-member`,
//! `FOLDER-branches` and `FOLDER-routing`, as the fixtures of a new format version.

use std::time::{Duration, Instant};

use weir_simulation::{
    Tally, sample, simulate, simulate_amqp, simulate_branches, simulate_members, simulate_replicas, simulate_routing,
};

type Part = (&'static str, fn(u64, &mut Tally));

const USAGE: &str = "usage: SECONDS [FIRST_SEED [alone|amqp|members|branches|routing|replicas]]";
const PARTS: [Part; 6] = [
    ("alone", |seed, tally| simulate(seed, 6000, tally)),
    ("amqp", |seed, tally| simulate_amqp(seed, 4000, tally)),
    ("members", |seed, tally| simulate_members(seed, 20_000, tally)),
    ("branches", |seed, tally| simulate_branches(seed, 20_000, tally)),
    ("routing", |seed, tally| simulate_routing(seed, 20_000, tally)),
    ("replicas", |seed, tally| simulate_replicas(seed, 14, tally)),
];

fn main() {
    if let [command, folder] = &std::env::args().skip(1).collect::<Vec<_>>()[..]
        && command == "sample"
    {
        let disk = sample::write();
        sample::save(&disk, folder.as_ref()).expect("the folder can be written");
        for (suffix, other) in [
            ("member", sample::write_member()),
            ("branches", sample::write_branches()),
            ("routing", sample::write_routing()),
        ] {
            sample::save(&other, format!("{folder}-{suffix}").as_ref()).expect("the folder can be written");
        }
        sample::make_replica(&disk);
        return sample::save(&disk, format!("{folder}-replica").as_ref()).expect("the folder can be written");
    }
    let number = |position| std::env::args().nth(position).map(|text| text.parse::<u64>().expect(USAGE));
    let (seconds, first) = (number(1).unwrap_or(600), number(2).unwrap_or_else(|| fastrand::u32(..).into()));
    let only = std::env::args().nth(3);
    let parts: Vec<_> = PARTS.iter().filter(|(name, _)| only.as_ref().is_none_or(|only| only == name)).collect();
    assert!(!parts.is_empty(), "{USAGE}");
    let (end, mut tally, mut seed) = (Instant::now() + Duration::from_secs(seconds), Tally::default(), first);
    while seed == first || Instant::now() < end {
        parts.iter().for_each(|(_, run)| run(seed, &mut tally));
        seed += 1;
    }
    println!("seeds {first} to {} passed", seed - 1);
    let counts = tally
        .counts()
        .into_iter()
        .chain(tally.amqp_counts())
        .chain(tally.member_counts())
        .chain(tally.branch_counts())
        .chain(tally.routing_counts())
        .chain(tally.replica_counts());
    counts.filter(|(_, count)| *count > 0).for_each(|(name, count)| println!("{count:>12} {name}"));
}

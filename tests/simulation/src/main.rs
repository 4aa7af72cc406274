//! `weir-simulation SECONDS [FIRST_SEED]` tries one seed after another for that long.
//! `weir-simulation sample FOLDER` writes the sample store, as the fixture of a new format version.

use std::time::{Duration, Instant};

use weir_simulation::{Tally, sample, simulate};

const STEPS: u32 = 6000;

fn main() {
    if let [command, folder] = &std::env::args().skip(1).collect::<Vec<_>>()[..]
        && command == "sample"
    {
        return sample::save(&sample::write(), folder.as_ref()).expect("the folder can be written");
    }
    let number =
        |position| std::env::args().nth(position).map(|text| text.parse::<u64>().expect("usage: SECONDS [FIRST_SEED]"));
    let (seconds, first) = (number(1).unwrap_or(600), number(2).unwrap_or_else(|| fastrand::u32(..).into()));
    let (end, mut tally, mut seed) = (Instant::now() + Duration::from_secs(seconds), Tally::default(), first);
    while seed == first || Instant::now() < end {
        simulate(seed, STEPS, &mut tally);
        seed += 1;
    }
    println!("seeds {first} to {} passed", seed - 1);
    tally.counts().iter().for_each(|(name, count)| println!("{count:>12} {name}"));
}

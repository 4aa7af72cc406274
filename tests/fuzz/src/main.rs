//! Runs the target that `WEIR_FUZZ_TARGET` names under libFuzzer. Without that variable, it lists the targets.

#![no_main]

use std::sync::LazyLock;

use weir_fuzz::{TARGETS, Target};

static CHOSEN: LazyLock<&Target> = LazyLock::new(|| {
    let Ok(name) = std::env::var("WEIR_FUZZ_TARGET") else {
        for target in TARGETS {
            println!("{}", target.name);
        }
        std::process::exit(0);
    };
    let target = Target::named(&name).expect("WEIR_FUZZ_TARGET names a target");
    // The argument is a file instead, when one input is being replayed.
    if let Some(corpus) = std::env::args().nth(1) {
        _ = std::fs::write(format!("{corpus}/example"), (target.example)());
    }
    target
});

libfuzzer_sys::fuzz_target!(init: LazyLock::force(&CHOSEN), |input: &[u8]| CHOSEN.check(input));

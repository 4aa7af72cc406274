//! Runs the target that `WEIR_FUZZ_TARGET` names under libFuzzer.

#![no_main]

use std::sync::LazyLock;

use weir_fuzz::{TARGETS, Target};

static CHOSEN: LazyLock<&Target> = LazyLock::new(|| {
    let name = std::env::var("WEIR_FUZZ_TARGET").unwrap_or_default();
    let target = TARGETS.iter().find(|target| target.name == name).expect("WEIR_FUZZ_TARGET names a target");
    std::env::args().nth(1).map(|corpus| std::fs::write(format!("{corpus}/example"), (target.example)()));
    target
});

libfuzzer_sys::fuzz_target!(init: LazyLock::force(&CHOSEN), |input: &[u8]| (CHOSEN.run)(input));

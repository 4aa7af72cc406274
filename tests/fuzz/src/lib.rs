//! Fuzz targets. Each must take any bytes without a panic, a hang or an allocation that the bytes only ask for.

mod store;
mod wire;

pub struct Target {
    pub name: &'static str,
    pub run: fn(&[u8]),
    /// A good input, to start from.
    pub example: fn() -> Vec<u8>,
}

pub const TARGETS: [Target; 5] = [
    Target { name: "frames", run: wire::frames, example: wire::example_frames },
    Target { name: "message", run: wire::message, example: wire::example_message },
    Target { name: "selector", run: wire::selector, example: || wire::EXAMPLE_SELECTOR.into() },
    Target { name: "files", run: store::files, example: || vec![0, 0, 40, 1, 1, 0, 90, 2, 2, 0, 50, 4] },
    Target { name: "entry", run: store::entry, example: store::example_entry },
];

#[cfg(test)]
mod tests {
    #[test]
    fn every_target_survives_seeded_damage_to_its_example() {
        let mut random = fastrand::Rng::with_seed(1);
        for target in super::TARGETS {
            let example = (target.example)();
            (target.run)(&example);
            for _ in 0..300 {
                let mut input = example.clone();
                (0..random.u8(1..4)).for_each(|_| input[random.usize(..example.len())] = random.u8(..));
                (target.run)(&input);
            }
        }
    }
}

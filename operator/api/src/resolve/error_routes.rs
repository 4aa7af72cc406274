//! Finds cycles of error destinations and of expiry destinations, and blames the edits that closed them.

use super::{Fault, claims::Claims, destination::Resolved, is_paused};
use crate::DestinationSettings;

/// The most addresses that a fault lists.
const LISTED_MAX: usize = 8;

/// One of the two ways in which a destination passes messages on.
struct Route {
    of: fn(&DestinationSettings) -> Option<&str>,
    word: &'static str,
    reason: &'static str,
    field: &'static str,
}

const ROUTES: [Route; 2] = [
    Route {
        of: |it| it.error_destination.as_deref(),
        word: "error",
        reason: "ErrorDestinationCycle",
        field: "spec.errorDestination",
    },
    Route {
        of: |it| it.expiry_destination.as_deref(),
        word: "expiry",
        reason: "ExpiryDestinationCycle",
        field: "spec.expiryDestination",
    },
];

/// Turns the result of each destination that closes a cycle into a fault. `results` is parallel to `claims.declared`.
pub(super) fn refuse_cycles(claims: &Claims, results: &mut [Resolved]) {
    for route in &ROUTES {
        refuse_cycles_of(route, claims, results);
    }
}

fn refuse_cycles_of(route: &Route, claims: &Claims, results: &mut [Resolved]) {
    // A faulty destination stays as the broker has it, so the route that its status shows still counts.
    let in_force = |index: usize| {
        let effective = claims.declared[index].status?.effective.as_ref()?;
        claims.position((route.of)(&effective.settings)?)
    };
    let editable =
        |results: &[Resolved], index: usize| results[index].is_ok() && !is_paused(claims.declared[index].metadata);
    let mut routes: Vec<Option<usize>> = (0..results.len())
        .map(|index| match &results[index] {
            Ok((_, it)) if editable(results, index) => (route.of)(&it.settings).and_then(|to| claims.position(to)),
            _ => in_force(index),
        })
        .collect();

    // Each round ends a route or puts one back to what is in force, so there are at most two for each destination.
    loop {
        let cycles = cycles(&routes);
        if cycles.is_empty() {
            return;
        }
        for cycle in cycles {
            let edited: Vec<usize> = cycle.iter().copied().filter(|index| routes[*index] != in_force(*index)).collect();
            for (place, &index) in cycle.iter().enumerate() {
                if !edited.is_empty() && !edited.contains(&index) {
                    continue;
                }
                routes[index] = if edited.is_empty() { None } else { in_force(index) };
                if results[index].is_ok() {
                    let path = cycle.iter().cycle().skip(place).take((cycle.len() + 1).min(LISTED_MAX));
                    let path: Vec<&str> = path.map(|index| claims.declared[*index].address).collect();
                    let message = format!("{} destinations form a cycle: {}", route.word, path.join(" -> "));
                    results[index] = Err(Fault::new(route.reason, route.field, message));
                }
            }
        }
    }
}

fn cycles(routes: &[Option<usize>]) -> Vec<Vec<usize>> {
    let mut visited = vec![false; routes.len()];
    let mut cycles = Vec::new();
    for start in 0..routes.len() {
        let (mut path, mut next) = (Vec::new(), Some(start));
        while let Some(index) = next.filter(|index| !visited[*index]) {
            visited[index] = true;
            path.push(index);
            next = routes[index];
        }
        if let Some(first) = path.iter().position(|index| Some(*index) == next) {
            cycles.push(path.split_off(first));
        }
    }
    cycles
}

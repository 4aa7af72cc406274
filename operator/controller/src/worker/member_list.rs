//! Which members a broker has. The workload loop decides that, and the configuration loop tells the members and records
//! their answers. A member is therefore removed only on the strength of what it confirmed under the list that is still
//! in force.

use std::sync::Arc;

use weir_api::{Key, names};
use weir_config::Members;

use crate::{
    status::Problem,
    steps::{Confirmation, Shape, Stage},
};

#[derive(Default)]
pub struct MemberList {
    /// `None` until the StatefulSets have been looked at.
    shapes: Option<Result<Arc<[Shape]>, Problem>>,
    confirmations: Vec<Confirmation>,
}

impl MemberList {
    pub fn shapes(&self) -> Option<Result<Arc<[Shape]>, Problem>> {
        self.shapes.clone()
    }

    pub fn confirmations(&self) -> Vec<Confirmation> {
        self.confirmations.clone()
    }

    /// Replaces the list, and returns whether it changed. A failure to read the StatefulSets leaves the last list in
    /// force.
    pub fn publish(&mut self, shapes: Result<Vec<Shape>, Problem>) -> bool {
        let shapes = shapes.map(|all| all.into_iter().take_while(|shape| shape.pods > 0).collect());
        if self.shapes.as_ref().is_some_and(|old| *old == shapes || (old.is_ok() && shapes.is_err())) {
            return false;
        }
        *self = Self { shapes: Some(shapes), confirmations: Vec::new() };
        true
    }

    /// Records the members' answers to the list `asked`, unless that list has been replaced meanwhile. Returns whether
    /// the answers changed.
    pub fn record_confirmations(&mut self, asked: &Arc<[Shape]>, confirmations: Vec<Confirmation>) -> bool {
        let has_changed = matches!(&self.shapes, Some(Ok(shapes)) if Arc::ptr_eq(shapes, asked))
            && self.confirmations != confirmations;
        if has_changed {
            self.confirmations = confirmations;
        }
        has_changed
    }
}

/// What one member is told of the others, or `None` for a broker with a single member.
pub fn members(broker: &Key, shapes: &[Shape], index: u32) -> Option<Members> {
    let address = |member, ordinal| format!("{}:{}", names::pod_host(broker, member, ordinal), names::CONTROL_PORT);
    (shapes.len() > 1).then(|| Members {
        index,
        addresses: (0..)
            .zip(shapes)
            .map(|(member, it)| (0..it.pods).map(|ordinal| address(member, ordinal)).collect())
            .collect(),
        staying: shapes.iter().take_while(|shape| shape.stage != Stage::Leaving).count() as u32,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn drained_is_forgotten_once_the_member_has_been_asked_to_stay() {
        let with = |stage| Ok(vec![Shape::of(1, Stage::Serving), Shape::of(1, stage)]);
        let (mut member_list, drained) = (MemberList::default(), vec![Confirmation::Configured, Confirmation::Drained]);
        member_list.publish(with(Stage::Leaving));
        let asked = member_list.shapes().unwrap().unwrap();
        assert!(member_list.record_confirmations(&asked, drained.clone()));
        member_list.publish(with(Stage::Serving));
        member_list.publish(with(Stage::Leaving));
        assert!(!member_list.record_confirmations(&asked, drained));
        assert_eq!(member_list.confirmations(), []);
    }

    #[test]
    fn members_are_told_of_every_replica_and_of_who_leaves() {
        let (broker, shapes) = (Key::new("home", "main"), [Shape::of(3, Stage::Serving), Shape::of(1, Stage::Leaving)]);
        assert_eq!(members(&broker, &shapes[..1], 0), None);
        let told = members(&broker, &shapes, 1).unwrap();
        assert_eq!((told.index, told.staying, told.addresses[0].len()), (1, 1, 3));
        assert_eq!(told.addresses[1], ["main-m1-0.main-pods.home.svc:8443"]);
    }
}

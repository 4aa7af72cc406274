//! Which members a broker has. The workload loop decides that, and the configuration loop tells the members and brings
//! back their answers. So a member is removed only on what it said under the roster that is still in force.

use std::sync::Arc;

use weir_api::{Key, names};
use weir_config::Members;

use crate::{
    status::Trouble,
    steps::{Heard, Shape, Stage},
};

#[derive(Default)]
pub struct Roster {
    /// `None` until the StatefulSets have been looked at.
    shapes: Option<Result<Arc<[Shape]>, Trouble>>,
    heard: Vec<Heard>,
}

impl Roster {
    pub fn shapes(&self) -> Option<Result<Arc<[Shape]>, Trouble>> {
        self.shapes.clone()
    }

    pub fn heard(&self) -> Vec<Heard> {
        self.heard.clone()
    }

    /// Returns whether that is a change. A failure to look leaves the last roster in force.
    pub fn publish(&mut self, shapes: Result<Vec<Shape>, Trouble>) -> bool {
        let shapes = shapes.map(|all| all.into_iter().take_while(|shape| shape.pods > 0).collect());
        if self.shapes.as_ref().is_some_and(|old| *old == shapes || (old.is_ok() && shapes.is_err())) {
            return false;
        }
        *self = Self { shapes: Some(shapes), heard: Vec::new() };
        true
    }

    /// Records the answers to `asked`, unless that has been replaced meanwhile. Returns whether they are news.
    pub fn hear(&mut self, asked: &Arc<[Shape]>, heard: Vec<Heard>) -> bool {
        let is_news = matches!(&self.shapes, Some(Ok(shapes)) if Arc::ptr_eq(shapes, asked)) && self.heard != heard;
        if is_news {
            self.heard = heard;
        }
        is_news
    }
}

/// What one member is told of the others. The only one is told nothing.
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
        let (mut roster, drained) = (Roster::default(), vec![Heard::Configured, Heard::Drained]);
        roster.publish(with(Stage::Leaving));
        let asked = roster.shapes().unwrap().unwrap();
        assert!(roster.hear(&asked, drained.clone()));
        roster.publish(with(Stage::Serving));
        roster.publish(with(Stage::Leaving));
        assert!(!roster.hear(&asked, drained));
        assert_eq!(roster.heard(), []);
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

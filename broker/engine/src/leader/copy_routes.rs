//! Which queues take a copy of a send, by their `copyFrom`.

use weir_config::DestinationKind;
use weir_config::pattern::PatternMap;
use weir_selector::{Selector, SelectorIndex};

use crate::format::DestinationId;
use crate::ledger::{Destination, Ledger};
use crate::message::Selectable;

#[derive(Default)]
pub(crate) struct CopyRoutes {
    /// The ids in the index are positions in `routes`.
    by_address: PatternMap<SelectorIndex<usize>>,
    routes: Vec<Route>,
}

struct Route {
    queue: DestinationId,
    source_kind: Option<DestinationKind>,
}

impl CopyRoutes {
    pub(crate) fn new(ledger: &Ledger) -> Self {
        let mut all = Self::default();
        for (queue, destination) in ledger.destinations().filter(|(_, it)| it.kind() == DestinationKind::Queue) {
            for source in &destination.settings().copy_from {
                let selector = Selector::parse(&source.selector).expect("an update's selectors are checked");
                all.by_address.entry(&source.address).insert(all.routes.len(), selector);
                all.routes.push(Route { queue, source_kind: source.kind });
            }
        }
        all
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.routes.is_empty()
    }

    /// The queues that take a copy of a message that is sent to `address` of `source`, each once. It adds the selectors' work
    /// to `cost`.
    pub(crate) fn queues(
        &self,
        ledger: &Ledger,
        (source_id, source): (DestinationId, &Destination),
        address: &str,
        message: &Selectable<'_>,
        cost: &mut u64,
    ) -> Vec<DestinationId> {
        let mut selected = Vec::new();
        for index in self.by_address.matching(address) {
            *cost += index.select(message, &mut selected);
        }
        let may_copy = |route: &&Route| {
            let reaches = |queue: &Destination| {
                ledger.configuration().broker.reaches(&queue.owner().namespace, &source.owner().namespace)
            };
            route.queue != source_id
                && route.source_kind.is_none_or(|kind| kind == source.kind())
                && ledger.destination(route.queue).is_some_and(reaches)
        };
        let routes = selected.into_iter().map(|position| &self.routes[position]);
        let mut queues: Vec<_> = routes.filter(may_copy).map(|route| route.queue).collect();
        queues.sort_unstable();
        queues.dedup();
        queues
    }
}

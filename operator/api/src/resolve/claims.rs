//! A common view of Queues and Topics, and which of them holds each address.

use std::collections::HashMap;

use kube::api::ObjectMeta;
use weir_config::DestinationKind;

use super::{Deletion, Fault};
use crate::{
    Attached, Broker, DestinationSettings, DestinationStatus, DestinationTemplate, DestinationTemplateSpec,
    DurationOrNever, Key, Kind, LocalRef, Order, Resources, names,
    resources::{name_of, namespace_of},
};

pub(super) struct Declared<'a> {
    pub kind: DestinationKind,
    pub metadata: &'a ObjectMeta,
    pub address: &'a str,
    pub template_ref: Option<&'a LocalRef>,
    pub settings: &'a DestinationSettings,
    pub order: Option<Order>,
    pub forward_delay: Option<&'a DurationOrNever>,
    pub status: Option<&'a DestinationStatus>,
    arrival: u64,
}

impl Declared<'_> {
    pub fn resource_kind(&self) -> Kind {
        match self.kind {
            DestinationKind::Queue => Kind::Queue,
            DestinationKind::Topic => Kind::Topic,
        }
    }

    pub fn template<'r>(&self, resources: &'r Resources) -> Result<Option<&'r DestinationTemplateSpec>, Fault> {
        let Some(LocalRef { name }) = self.template_ref else { return Ok(None) };
        let namespace = namespace_of(self.metadata);
        let template = resources.live::<DestinationTemplate>(namespace, name).ok_or_else(|| {
            let message = format!("there is no DestinationTemplate {name:?} in namespace {namespace}");
            Fault::new("TemplateNotFound", "spec.templateRef", message)
        })?;
        Ok(Some(&template.spec))
    }

    pub fn deletion(&self, resources: &Resources) -> Deletion {
        match (self.settings.deletion_policy, self.template(resources)) {
            (Some(own), _) => own.into(),
            (None, Ok(template)) => template.and_then(|it| it.settings.deletion_policy).unwrap_or_default().into(),
            // A template is often deleted along with its queues. The finalizer then shows which policy the template
            // last had.
            (None, Err(_)) if self.metadata.finalizers.iter().flatten().any(|it| it == names::FINALIZER) => {
                Deletion::Destroys
            }
            (None, Err(_)) => Deletion::Retains,
        }
    }
}

pub(super) struct Claims<'a> {
    /// Every Queue and Topic that names the broker, including those in namespaces that the broker does not admit.
    pub declared: Vec<Declared<'a>>,
    holders: HashMap<&'a str, usize>,
}

impl<'a> Claims<'a> {
    pub fn new(broker: &Broker, resources: &'a Resources) -> Self {
        let key = Key::of(&broker.metadata);
        let queues = resources.queues.arrivals().filter(|(_, it)| it.belongs_to(&key)).map(|(arrival, it)| Declared {
            kind: DestinationKind::Queue,
            metadata: &it.metadata,
            address: it.spec.address.as_deref().unwrap_or(name_of(&it.metadata)),
            template_ref: it.spec.template_ref.as_ref(),
            settings: &it.spec.settings,
            order: it.spec.order,
            forward_delay: it.spec.forward_delay.as_ref(),
            status: it.status.as_ref(),
            arrival,
        });
        let topics = resources.topics.arrivals().filter(|(_, it)| it.belongs_to(&key)).map(|(arrival, it)| Declared {
            kind: DestinationKind::Topic,
            metadata: &it.metadata,
            address: it.spec.address.as_deref().unwrap_or(name_of(&it.metadata)),
            template_ref: it.spec.template_ref.as_ref(),
            settings: &it.spec.settings,
            order: None,
            forward_delay: None,
            status: it.status.as_ref(),
            arrival,
        });
        let declared: Vec<_> = queues.chain(topics).collect();

        // The older resource wins. Creation times count whole seconds, and on a tie the one that already holds the
        // address wins.
        let age = |index: usize| {
            let it = &declared[index];
            let holds = it.status.is_some_and(|status| status.address.is_some());
            (&it.metadata.creation_timestamp, !holds, it.arrival)
        };
        let mut holders = HashMap::with_capacity(declared.len());
        for (index, it) in declared.iter().enumerate() {
            // A resource whose messages are being destroyed keeps its address until it is gone, so that its successor
            // cannot inherit the messages.
            let leaving = it.metadata.deletion_timestamp.is_some() && it.deletion(resources) == Deletion::Retains;
            if !leaving && broker.admits(namespace_of(it.metadata)) {
                let holder = holders.entry(it.address).or_insert(index);
                *holder = std::cmp::min_by_key(*holder, index, |index| age(*index));
            }
        }
        Self { declared, holders }
    }

    /// The position in `declared` of the destination that holds this address.
    pub fn position(&self, address: &str) -> Option<usize> {
        self.holders.get(address).copied()
    }

    pub fn holder(&self, address: &str) -> Option<&Declared<'a>> {
        self.position(address).map(|index| &self.declared[index])
    }
}

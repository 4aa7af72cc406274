//! Queues and Topics: merging a template into one, and checking the result.

use std::sync::Arc;

use weir_config as config;

use super::{
    Fault, Output,
    claims::{Claims, Declared},
    error_routes,
    scope::{Scope, destination_not_found},
    values::{self, bounded},
    verdict::id_of,
};
use crate::{
    ByteSize, DeliveryMode, DestinationLimits, DestinationSettings, Duration, DurationOrNever, Effective,
    ExpirationPolicy, Measure, MessageCount, MessageQuota, Order, Overrides, Paused, Redelivery, WhenExhausted,
    resources::{name_of, namespace_of},
};

pub(super) type Resolved = Result<(config::Destination, Arc<Effective>), Fault>;

pub(super) fn resolve_all(scope: &Scope, output: &mut Output) -> Vec<config::Destination> {
    let claims = scope.claims(scope.broker);
    let mut results: Vec<Resolved> = Vec::with_capacity(claims.declared.len());
    for (index, declared) in claims.declared.iter().enumerate() {
        let mut result = check_claim(scope, &claims, index).and_then(|()| resolve(scope, declared));
        // Large sets of queues are mostly alike, so neighbours share their effective values.
        if let (Ok((_, effective)), Some(Ok((_, previous)))) = (&mut result, results.last())
            && effective == previous
        {
            effective.clone_from(previous);
        }
        results.push(result);
    }
    error_routes::refuse_cycles(&claims, &mut results);

    let mut destinations = Vec::with_capacity(results.len());
    for (declared, result) in claims.declared.iter().zip(results) {
        let deletion = declared.deletion(scope.resources);
        let judged = output.judge(declared.resource_kind(), declared.metadata, deletion, || result);
        if let (Some((destination, effective)), Some(verdict)) = (judged, output.verdicts.last_mut()) {
            verdict.effective = Some(effective);
            verdict.needs = destination.quota.clone();
            destinations.push(destination);
        }
    }
    destinations
}

fn check_claim(scope: &Scope, claims: &Claims, index: usize) -> Result<(), Fault> {
    let Declared { address, metadata, .. } = claims.declared[index];
    values::address(address, "spec.address")?;
    let Some(holder) = claims.position(address).filter(|holder| *holder != index) else { return Ok(()) };
    let holder = &claims.declared[holder];
    let (own, theirs) = (namespace_of(metadata), namespace_of(holder.metadata));
    let holder = if own == theirs || own == scope.key.namespace {
        format!("the older {} {theirs}/{}", holder.resource_kind(), name_of(holder.metadata))
    } else {
        "an older resource in another namespace".into()
    };
    Err(Fault::new("AddressClaimed", "spec.address", format!("address {address:?} is held by {holder}")))
}

fn resolve(scope: &Scope, declared: &Declared) -> Resolved {
    let template = declared.template(scope.resources)?;
    let blank = DestinationSettings::default();
    let layers = Layers([Some(declared.settings), Some(template.map_or(&blank, |template| &template.settings))]);
    let order = (declared.kind == config::DestinationKind::Queue)
        .then(|| declared.order.or(template.and_then(|template| template.order)).unwrap_or_default());
    let forward_delay = (declared.kind == config::DestinationKind::Queue).then(|| {
        let given = declared.forward_delay.or(template.and_then(|template| template.forward_delay.as_ref()));
        given.cloned().unwrap_or_else(|| DurationOrNever("1s".into()))
    });
    let merged = merge(scope, declared, layers, order, forward_delay);
    merged.map_err(|fault| match declared.template_ref {
        Some(template) => {
            Fault { message: format!("{} (with the values of template {:?})", fault.message, template.name), ..fault }
        }
        None => fault,
    })
}

/// The same part of a destination's own settings and of its template's.
struct Layers<'a, T>([Option<&'a T>; 2]);

impl<'a, T> Layers<'a, T> {
    fn part<U>(&self, part: impl Fn(&'a T) -> &'a Option<U>) -> Layers<'a, U> {
        Layers(self.0.map(|layer| layer.and_then(|layer| part(layer).as_ref())))
    }

    fn leaf<U: Clone + 'a>(&self, leaf: impl Fn(&'a T) -> &'a Option<U>) -> Option<U> {
        self.part(leaf).0.into_iter().flatten().next().cloned()
    }
}

fn merge(
    scope: &Scope,
    declared: &Declared,
    layers: Layers<DestinationSettings>,
    order: Option<Order>,
    forward_delay: Option<DurationOrNever>,
) -> Resolved {
    let namespace = namespace_of(declared.metadata);
    let (bytes, shown_bytes) = limits(layers.part(|it| &it.bytes), "spec.bytes", ByteSize::bytes, ByteSize::from)?;
    let (messages, shown_messages) =
        limits(layers.part(|it| &it.messages), "spec.messages", |it| Ok(it.0), MessageCount)?;
    let (redelivery, shown_redelivery) = redelivery(layers.part(|it| &it.redelivery))?;
    let (overrides, shown_overrides) = overrides(layers.part(|it| &it.overrides))?;
    let maximum_message_size = maximum_message_size(layers.leaf(|it| &it.maximum_message_size))?;
    let paused = layers.part(|it| &it.paused);
    let [production, insertion, consumption] =
        [paused.leaf(|it| &it.production), paused.leaf(|it| &it.insertion), paused.leaf(|it| &it.consumption)]
            .map(Option::unwrap_or_default);

    let error_destination = layers.leaf(|it| &it.error_destination).filter(|address| !address.is_empty());
    let expiration_policy = layers.leaf(|it| &it.expiration_policy).unwrap_or_default();
    if let Some(address) = &error_destination {
        const FIELD: &str = "spec.errorDestination";
        if scope.destination(scope.broker, namespace, address, FIELD)?.is_none() {
            return Err(destination_not_found(FIELD, scope.broker, address));
        }
    } else if expiration_policy == ExpirationPolicy::Redirect {
        return Err(Fault::invalid("spec.expirationPolicy", "Redirect needs an errorDestination"));
    }
    let quota_ref = layers.leaf(|it| &it.quota_ref);

    let destination = config::Destination {
        id: id_of(declared.metadata),
        kind: declared.kind,
        address: declared.address.into(),
        quota: scope.uid_of::<MessageQuota>(namespace, quota_ref.as_ref(), "QuotaNotFound", "spec.quotaRef")?,
        bytes,
        messages,
        maximum_message_size,
        redelivery,
        error_destination: error_destination.clone(),
        expiration_policy: match expiration_policy {
            ExpirationPolicy::Discard => config::ExpirationPolicy::Discard,
            ExpirationPolicy::Log => config::ExpirationPolicy::Log,
            ExpirationPolicy::Redirect => config::ExpirationPolicy::Redirect,
        },
        overrides,
        paused: config::Paused { production, insertion, consumption },
        order: match order.unwrap_or_default() {
            Order::Priority => config::Order::Priority,
            Order::Arrival => config::Order::Arrival,
        },
        forward_delay_ms: match &forward_delay {
            Some(delay) => delay.duration().map(|it| values::milliseconds(it, "spec.forwardDelay")).transpose()?,
            None => config::Destination::default().forward_delay_ms,
        },
    };
    let settings = DestinationSettings {
        quota_ref,
        bytes: Some(shown_bytes),
        messages: Some(shown_messages),
        maximum_message_size: Some(ByteSize::from(maximum_message_size as i64)),
        redelivery: Some(shown_redelivery),
        error_destination,
        expiration_policy: Some(expiration_policy),
        overrides: Some(shown_overrides).filter(|shown| *shown != Overrides::default()),
        paused: Some(Paused {
            production: Some(production),
            insertion: Some(insertion),
            consumption: Some(consumption),
        }),
        deletion_policy: Some(layers.leaf(|it| &it.deletion_policy).unwrap_or_default()),
    };
    Ok((destination, Arc::new(Effective { settings, order, forward_delay })))
}

fn limits<M: Measure>(
    layers: Layers<DestinationLimits<M>>,
    field: &str,
    read: fn(&M) -> Result<i64, String>,
    write: fn(i64) -> M,
) -> Result<(config::Limits, DestinationLimits<M>), Fault> {
    // For the maximum, an explicit -1 overrides the template. For a threshold it counts as unset.
    let first = |leaf: Layers<M>, name: &str, lowest: i64| {
        for value in leaf.0.into_iter().flatten() {
            let value = read(value).map_err(|cause| Fault::invalid(format!("{field}.{name}"), cause))?;
            if value >= lowest {
                return Ok(value);
            }
        }
        Ok(-1)
    };
    let merged = [
        first(layers.part(|it| &it.maximum), "maximum", -1)?,
        first(layers.part(|it| &it.threshold_high), "thresholdHigh", 0)?,
        first(layers.part(|it| &it.threshold_low), "thresholdLow", 0)?,
    ];
    let paging_enabled = layers.leaf(|it| &it.paging_enabled).unwrap_or_default();
    let [maximum, threshold_high, threshold_low] = merged.map(|value| Some(write(value)));
    let shown = DestinationLimits { maximum, threshold_high, threshold_low, paging_enabled: Some(paging_enabled) };
    Ok((values::limits(merged, paging_enabled, field)?, shown))
}

fn maximum_message_size(size: Option<ByteSize>) -> Result<u64, Fault> {
    const FIELD: &str = "spec.maximumMessageSize";
    const MOST: u64 = config::MESSAGE_BYTES_MAX;
    match size.map(|size| values::bytes(&size, FIELD)).transpose()?.and_then(bounded) {
        Some(bytes) if bytes > MOST => Err(Fault::invalid(FIELD, format!("{bytes} is more than {MOST}"))),
        bytes => Ok(bytes.unwrap_or(MOST)),
    }
}

fn redelivery(layers: Layers<Redelivery>) -> Result<(config::Redelivery, Redelivery), Fault> {
    let limit = layers.leaf(|it| &it.limit).unwrap_or(-1);
    let delay = layers.leaf(|it| &it.delay).unwrap_or_else(|| "0s".into());
    let when_exhausted = layers.leaf(|it| &it.when_exhausted).unwrap_or_default();
    let multiplier = layers.leaf(|it| &it.multiplier).unwrap_or(1.0);
    let maximum_delay = layers.leaf(|it| &it.maximum_delay).unwrap_or_else(|| "1h".into());
    let maximum_delay_ms = values::milliseconds(&maximum_delay, "spec.redelivery.maximumDelay")?;
    let redelivery = config::Redelivery {
        // A setting that has its default is left out, so that a broker which lacks it can still take the destination.
        multiplier: (multiplier != 1.0).then_some(multiplier),
        maximum_delay_ms: (maximum_delay_ms != config::Redelivery::DEFAULT_MAXIMUM_DELAY_MS)
            .then_some(maximum_delay_ms),
        limit: bounded(limit),
        delay_ms: values::milliseconds(&delay, "spec.redelivery.delay")?,
        when_exhausted: match when_exhausted {
            WhenExhausted::Hold => config::WhenExhausted::Hold,
            WhenExhausted::Discard => config::WhenExhausted::Discard,
        },
    };
    let shown = Redelivery {
        limit: Some(limit),
        delay: Some(delay),
        multiplier: Some(multiplier),
        maximum_delay: Some(maximum_delay),
        when_exhausted: Some(when_exhausted),
    };
    Ok((redelivery, shown))
}

fn overrides(layers: Layers<Overrides>) -> Result<(config::Overrides, Overrides), Fault> {
    let merged = Overrides {
        priority: layers.leaf(|it| &it.priority),
        time_to_live: layers.leaf(|it| &it.time_to_live),
        time_to_deliver: layers.leaf(|it| &it.time_to_deliver),
        delivery_mode: layers.leaf(|it| &it.delivery_mode),
    };
    let time = |time: &Option<Duration>, field| time.as_ref().map(|it| values::milliseconds(it, field)).transpose();
    let overrides = config::Overrides {
        priority: merged.priority,
        time_to_live_ms: time(&merged.time_to_live, "spec.overrides.timeToLive")?,
        time_to_deliver_ms: time(&merged.time_to_deliver, "spec.overrides.timeToDeliver")?,
        delivery_mode: merged.delivery_mode.map(|mode| match mode {
            DeliveryMode::Persistent => config::DeliveryMode::Persistent,
            DeliveryMode::NonPersistent => config::DeliveryMode::NonPersistent,
        }),
    };
    Ok((overrides, merged))
}

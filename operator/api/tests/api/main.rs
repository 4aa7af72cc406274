//! What sets of resources resolve to, and the files generated from the types.

mod bridges;
mod destinations;
mod fail_closed;
mod generated;
mod lifecycle;
mod relays;
mod routing;
mod settings;
mod sites;
mod tenancy;
mod world;

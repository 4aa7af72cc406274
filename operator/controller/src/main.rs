//! `weir-operator`: reconciles Weir's resources into broker pods and their live configuration.
//!
//! Watches fill one [`cache`]. Each broker has a [`worker`] that reads it, so a broker is reconciled as a whole and a
//! slow one delays no other. [`objects`], [`steps`] and [`status`] decide what to write and do no I/O. Every replica
//! keeps its cache warm; only the [`leader`] runs workers.

mod cache;
mod context;
mod control;
mod events;
mod leader;
mod metrics;
mod objects;
mod options;
mod status;
mod steps;
mod watch;
mod worker;

use std::{
    io::{self, IsTerminal},
    process::ExitCode,
};

use anyhow::Context as _;
use clap::Parser;
use tokio::signal::unix::{SignalKind, signal};
use tracing_subscriber::EnvFilter;

use crate::{context::Context, leader::Election, options::Options};

fn main() -> ExitCode {
    let options = Options::parse();
    let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| "info".into());
    // The client logs each failed request without its cause. Its callers log the cause.
    let filter = filter.add_directive("kube_client::client::builder=off".parse().expect("a valid directive"));
    tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(io::stderr)
        .with_ansi(io::stderr().is_terminal())
        .init();
    // One thread waits on the network. A few more resolve configurations and look up names.
    let runtime = tokio::runtime::Builder::new_current_thread().max_blocking_threads(4).enable_all().build();
    let outcome = runtime.map_err(Into::into).and_then(|runtime| {
        let outcome = runtime.block_on(run(options));
        runtime.shutdown_background();
        outcome
    });
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            tracing::error!("{error:#}");
            ExitCode::FAILURE
        }
    }
}

async fn run(options: Options) -> anyhow::Result<()> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let configuration =
        kube::Config::incluster().context("weir-operator must run in a pod; install it with its chart")?;
    let mut election = Election::new(configuration.clone(), &options)?;
    let context = Context::new(configuration.try_into()?, options);
    metrics::serve(context.clone()).await?;
    tracing::info!("weir-operator {} is starting", env!("CARGO_PKG_VERSION"));

    let lead = async {
        // A resource that is missing from a half-filled cache would be taken out of service.
        watch::start(&context).await;
        election.win().await;
        tracing::info!("this replica is the leader");
        context.metrics.leader.set(1);
        context.workers.start(&context);
        election.hold().await
    };
    let outcome = tokio::select! {
        lost = lead => Err(lost),
        _ = terminate.recv() => Ok(()),
        _ = interrupt.recv() => Ok(()),
    };
    context.workers.stop();
    if outcome.is_ok() {
        election.resign().await;
    }
    outcome
}

//! `weir-broker`: serves one data folder until it is told to stop.

use std::io::IsTerminal;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use clap::{Parser, Subcommand};
use tokio::signal::unix::{SignalKind, signal};
use tracing_subscriber::EnvFilter;
use weir_server::{Broker, Control, Options};
use weir_store::Volume;
use weir_store::disk::RealDisk;

/// The Weir message broker. The operator configures it through the control port; to run without one, use `weir run`.
#[derive(Parser)]
#[command(version)]
struct Arguments {
    /// The folder that holds the messages and the configuration
    #[arg(long, global = true, value_name = "DIR", default_value = "/var/lib/weir")]
    data: PathBuf,
    /// Where to serve AMQP
    #[arg(long, value_name = "ADDR", default_value = "0.0.0.0:5672")]
    amqp: SocketAddr,
    /// Where to serve AMQP over TLS, once a certificate is configured
    #[arg(long, value_name = "ADDR", default_value = "0.0.0.0:5671")]
    amqps: SocketAddr,
    /// Where to serve the admin API and the console
    #[arg(long, value_name = "ADDR", default_value = "0.0.0.0:8080")]
    admin: SocketAddr,
    /// Where to serve /metrics, /livez and /readyz
    #[arg(long, value_name = "ADDR", default_value = "0.0.0.0:9090")]
    metrics: SocketAddr,
    /// Where to take configuration from the operator, over TLS
    #[arg(long, value_name = "ADDR", requires = "control_secret")]
    control: Option<SocketAddr>,
    /// A folder with the control port's tls.crt, tls.key and token
    #[arg(long, value_name = "DIR", requires = "control")]
    control_secret: Option<PathBuf>,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    /// Check every stored byte of a stopped broker, and drop what is damaged so that the rest can be served
    Salvage {
        /// Only report, and exit with 1 if anything is damaged
        #[arg(long)]
        dry_run: bool,
    },
}

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| EnvFilter::new("info"));
    tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(std::io::stderr)
        .with_ansi(std::io::stderr().is_terminal())
        .init();
    let result = match arguments.command {
        Some(Command::Salvage { dry_run }) => salvage(&arguments.data, dry_run),
        None => serve(arguments).map(|()| ExitCode::SUCCESS),
    };
    result.unwrap_or_else(|error| {
        eprintln!("weir-broker: {error}");
        ExitCode::FAILURE
    })
}

fn serve(arguments: Arguments) -> anyhow::Result<()> {
    let Arguments { data, amqp, amqps, admin, metrics, control, control_secret, .. } = arguments;
    let control = control.zip(control_secret).map(|(address, secret)| Control { address, secret });
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
    let _entered = runtime.enter();
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let broker = Broker::start(Options { data, amqp, amqps, admin, metrics, control })?;
    runtime.block_on(async {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    });
    broker.stop();
    Ok(())
}

fn salvage(data: &Path, dry_run: bool) -> anyhow::Result<ExitCode> {
    anyhow::ensure!(
        data.join("manifest").exists(),
        "{} has no manifest, so there is nothing to salvage",
        data.display()
    );
    let volume = Volume::new(Arc::new(RealDisk::lock(data)?))?;
    let report = weir_engine::salvage(&volume, 0, !dry_run)?;
    report.findings.iter().for_each(|finding| println!("damaged: {finding}"));
    let verb = if dry_run { "would drop" } else { "dropped" };
    report.lost.iter().for_each(|(address, count)| println!("{verb} {count} messages of {address:?}"));
    println!("{} messages are sound", report.kept);
    Ok(if dry_run && !report.findings.is_empty() { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

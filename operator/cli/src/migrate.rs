//! `weir migrate`: another product's configuration as manifests, and a report of what they leave out.

use std::{
    fs,
    io::{self, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, bail, ensure};
use weir_migrate::Migration;

/// A broken file can have a fault on every line.
const FAULTS_SHOWN_MAX: usize = 20;

#[derive(clap::Args)]
pub struct Arguments {
    /// Configuration files, or folders that hold them at any depth
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
    /// The name of the Broker in the manifests
    #[arg(long, value_name = "NAME", default_value = "main")]
    broker: String,
    /// Write manifests.yaml and report.md into this folder. Without it, they go to standard output and standard error
    #[arg(short, long, value_name = "FOLDER")]
    out: Option<PathBuf>,
}

pub fn execute(Arguments { paths, broker, out }: &Arguments) -> anyhow::Result<()> {
    ensure!(
        weir_migrate::is_broker_name(broker),
        "--broker takes up to 40 lowercase letters, digits and hyphens, starting with a letter, and not {broker:?}"
    );
    let migration = match weir_migrate::migrate(paths, broker) {
        Ok(migration) => migration,
        Err(faults) => {
            let mut lines: Vec<String> = faults.iter().take(FAULTS_SHOWN_MAX).map(ToString::to_string).collect();
            if faults.len() > FAULTS_SHOWN_MAX {
                lines.push(format!("and {} more", faults.len() - FAULTS_SHOWN_MAX));
            }
            bail!("{}", lines.join("\n"));
        }
    };
    if let Some(folder) = out {
        return write_files(&migration, folder);
    }
    io::stdout().write_all(migration.manifests.as_bytes())?;
    Ok(io::stderr().write_all(migration.report.as_bytes())?)
}

fn write_files(migration: &Migration, folder: &Path) -> anyhow::Result<()> {
    let (manifests, report) = (folder.join("manifests.yaml"), folder.join("report.md"));
    // People edit the manifests after reading the report, and a second run must not undo that.
    for path in [&manifests, &report] {
        ensure!(!path.exists(), "{} is there already; remove it, or name another folder", path.display());
    }
    fs::create_dir_all(folder).with_context(|| format!("cannot make {}", folder.display()))?;
    for (path, text) in [(&manifests, &migration.manifests), (&report, &migration.report)] {
        fs::write(path, text).with_context(|| format!("cannot write {}", path.display()))?;
    }
    let summary = &migration.summary;
    Ok(writeln!(io::stdout(), "Wrote {summary} to {}. Read {} next.", manifests.display(), report.display())?)
}

//! `weir export`.

use std::{
    fs::{self, File},
    io::{self, BufWriter, Write},
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, anyhow, ensure};
use http::StatusCode;
use serde_json::json;
use weir_config::{
    admin::{Count, Page, RawMessage, RepairProgress, Selection},
    wording::{counted, number},
};

use super::{
    api::{Api, Refused},
    archive::{Line, VERSION},
    members::Members,
    output::Format,
    select::{Destination, Filter},
    terminal::{Progress, note},
};

/// Exported messages are removed this many at a time, so that their sequences fit in one request.
const REMOVAL_STEP: usize = 5000;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    destination: Destination,
    /// A new file, or - for standard output
    file: PathBuf,
    #[command(flatten)]
    filter: Filter,
    /// Once the file is on the disk, delete the messages that are in it, and no others
    #[arg(long)]
    remove: bool,
}

/// The share of one member.
struct Part {
    api: Api,
    selection: Selection,
    /// The sequences that are in the file, if they are to be removed.
    written: Option<Vec<u64>>,
}

pub async fn execute(
    api: Api,
    Arguments { destination, file, filter, remove }: Arguments,
    format: Format,
) -> anyhow::Result<()> {
    ensure!(
        !remove || file != Path::new("-"),
        "--remove needs a file, because a pipe cannot show that it has kept them"
    );
    let selection = destination.filtered(filter);
    let (mut parts, mut count) = (Vec::new(), 0);
    let members = Members::holding(api, &selection).await?;
    let selection = Selection { without_copies: members.are_several(), ..selection };
    for api in members.each {
        let counted: Count = api.get("/v1/messages/count", &selection).await?;
        count += counted.count;
        let selection = Selection { until: Some(counted.until), ..selection.clone() };
        parts.push(Part { api, selection, written: remove.then(Vec::new) });
    }
    if file == Path::new("-") {
        let written = write(&selection.address, &mut parts, count, io::stdout().lock()).await?;
        note(&format!("Exported {}.", counted(written, "message")));
        return Ok(());
    }
    let output = create(&file)?;
    let written =
        write(&selection.address, &mut parts, count, &output).await.inspect_err(|_| _ = fs::remove_file(&file))?;
    output.sync_all()?;
    let exported = format!("Exported {} to {}", counted(written, "message"), file.display());
    if !remove {
        return format.report(&json!({ "done": written }), &format!("{exported}."));
    }
    // A file outlives a power cut only if its folder's entry does.
    File::open(std::path::absolute(&file)?.with_file_name(""))?.sync_all()?;
    let removed = remove_written(parts).await.with_context(|| format!("{exported}, but not all were removed"))?;
    let mut sentence = format!("{exported}, and removed {}.", number(removed));
    if removed < written {
        sentence += " The rest were consumed meanwhile, or are held by a consumer.";
    }
    format.report(&json!({ "done": written, "removed": removed }), &sentence)
}

async fn remove_written(parts: Vec<Part>) -> anyhow::Result<u64> {
    let mut removed = 0;
    for Part { api, selection, written } in parts {
        for sequences in written.unwrap_or_default().chunks(REMOVAL_STEP) {
            let mut chosen =
                Selection { sequences: Some(sequences.into()), selector: None, after: 0, ..selection.clone() };
            loop {
                let step: RepairProgress = api.post("/v1/messages/delete", &chosen).await?;
                removed += step.done;
                let Some(next) = step.next else { break };
                chosen.after = next;
            }
        }
    }
    Ok(removed)
}

/// A file for messages: only its owner can read it, and it replaces nothing.
pub fn create(path: &Path) -> anyhow::Result<File> {
    File::options().write(true).create_new(true).mode(0o600).open(path).map_err(|error| match error.kind() {
        io::ErrorKind::AlreadyExists => anyhow!("{} exists; choose another name", path.display()),
        _ => anyhow!("cannot create {}: {error}", path.display()),
    })
}

async fn write(address: &str, parts: &mut [Part], count: u64, output: impl Write) -> anyhow::Result<u64> {
    let (mut output, mut messages) = (BufWriter::with_capacity(1 << 20, output), 0);
    let mut progress = Progress::new("Exported", Some(count));
    Line::WeirExport { version: VERSION, address: address.into() }.write(&mut output)?;
    for Part { api, selection, written } in parts {
        loop {
            let page: Page<RawMessage> = api.get("/v1/messages/raw", selection).await?;
            for message in page.items {
                let sequence = message.sequence;
                if write_message(api, selection, message, &mut output).await? {
                    messages += 1;
                    if let Some(written) = written {
                        written.push(sequence);
                    }
                }
            }
            let Some(next) = page.next else { break };
            selection.after = next;
            progress.show(messages);
        }
    }
    Line::End { messages }.write(&mut output)?;
    output.flush().context("cannot write the file")?;
    drop(progress);
    if messages < count {
        note(&format!("Left out {}, consumed meanwhile or damaged.", counted(count - messages, "message")));
    }
    Ok(messages)
}

/// Returns whether the message stayed long enough to be read whole.
async fn write_message(
    api: &Api,
    selection: &Selection,
    mut piece: RawMessage,
    output: &mut impl Write,
) -> anyhow::Result<bool> {
    let unfiltered = Selection { selector: None, state: None, sequences: None, ..selection.clone() };
    loop {
        Line::Message { amqp: piece.amqp, more: piece.position.is_some() }.write(output)?;
        let Some(position) = piece.position else { return Ok(true) };
        let wanted = [("sequence", piece.sequence.to_string()), ("position", position.to_string())];
        piece = match api.get_with("/v1/messages/piece", &unfiltered, &wanted).await {
            Err(error) if error.downcast_ref::<Refused>().is_some_and(|refused| refused.status == StatusCode::GONE) => {
                return Line::Abandoned {}.write(output).map(|()| false);
            }
            next => next?,
        };
    }
}

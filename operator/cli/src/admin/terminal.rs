//! The person at the terminal: safe text, questions and progress.

use std::{
    io::{self, IsTerminal, Write},
    time::{Duration, Instant},
};

use anyhow::{bail, ensure};
use weir_config::wording::number;

/// Control characters can drive a terminal, and these others reorder what it shows.
pub fn is_unsafe(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// On one line, with whatever is unsafe spelt out.
pub fn printable(text: &str) -> String {
    escape(text, is_unsafe)
}

/// The same for text of several lines.
pub fn printable_lines(text: &str) -> String {
    escape(&text.replace("\r\n", "\n"), |character| is_unsafe(character) && !matches!(character, '\n' | '\t'))
}

fn escape(text: &str, needs_it: impl Fn(char) -> bool) -> String {
    text.chars().fold(String::with_capacity(text.len()), |mut safe, character| {
        if needs_it(character) {
            safe.extend(character.escape_default())
        } else {
            safe.push(character)
        }
        safe
    })
}

/// A remark that is no part of the output.
pub fn note(text: &str) {
    _ = writeln!(io::stderr(), "{}", printable(text));
}

#[derive(clap::Args)]
pub struct Consent {
    /// Do not ask first
    #[arg(short, long)]
    pub yes: bool,
}

impl Consent {
    pub fn ask(&self, question: &str) -> anyhow::Result<()> {
        if self.yes {
            return Ok(());
        }
        ensure!(io::stdin().is_terminal(), "{question} There is no terminal to ask at, so add --yes");
        write!(io::stderr(), "{} [y/N] ", printable(question))?;
        let mut answer = String::new();
        io::stdin().read_line(&mut answer)?;
        if !matches!(answer.trim().to_lowercase().as_str(), "y" | "yes") {
            bail!("nothing was changed");
        }
        Ok(())
    }
}

/// On standard error: one line that is redrawn at a terminal, and elsewhere a line every few seconds.
pub struct Progress {
    verb: &'static str,
    total: Option<u64>,
    began: Instant,
    shown: Option<Instant>,
    redraws: bool,
}

impl Progress {
    pub fn new(verb: &'static str, total: Option<u64>) -> Self {
        Self { verb, total, began: Instant::now(), shown: None, redraws: io::stderr().is_terminal() }
    }

    pub fn show(&mut self, done: u64) {
        let due = match self.shown {
            None if self.redraws => true,
            shown => {
                shown.unwrap_or(self.began).elapsed() >= Duration::from_millis(if self.redraws { 100 } else { 5000 })
            }
        };
        if due {
            let share = |total: u64| format!(" of {} ({}%)", number(total), (done * 100 / total.max(1)).min(100));
            let rate = number((done as f64 / self.began.elapsed().as_secs_f64().max(0.001)) as u64);
            let line =
                format!("{} {}{}, {rate} a second", self.verb, number(done), self.total.map(share).unwrap_or_default());
            _ = if self.redraws { write!(io::stderr(), "\r{line:72}") } else { writeln!(io::stderr(), "{line}") };
            self.shown = Some(Instant::now());
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if self.redraws && self.shown.is_some() {
            _ = write!(io::stderr(), "\r{:72}\r", "");
        }
    }
}

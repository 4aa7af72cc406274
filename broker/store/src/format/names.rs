//! The names of the files.

pub(crate) const MANIFEST: &str = "manifest";
pub(crate) const NEXT_MANIFEST: &str = "manifest.next";
pub(crate) const IDENTITY: &str = "replica";
pub(crate) const NEXT_IDENTITY: &str = "replica.next";
pub(crate) const RESERVE: &str = "reserve";

/// A kind of file that is told from its siblings by a number.
#[derive(Clone, Copy)]
pub(crate) struct Series(&'static str);

pub(crate) const LOGS: Series = Series("log-");
pub(crate) const SPARES: Series = Series("spare-");
pub(crate) const SEGMENTS: Series = Series("segment-");
pub(crate) const CUTS: Series = Series("cut-");
pub(crate) const INCOMING: Series = Series("incoming-");

impl Series {
    pub(crate) fn name(self, number: u64) -> String {
        format!("{}{number:016}", self.0)
    }

    /// The numbers of the files of this kind, rising.
    pub(crate) fn among(self, names: &[String]) -> Vec<u64> {
        let mut numbers: Vec<u64> = names.iter().filter_map(|name| name.strip_prefix(self.0)?.parse().ok()).collect();
        numbers.sort_unstable();
        numbers
    }
}

//! The names of the files.

pub(crate) const MANIFEST: &str = "manifest";
pub(crate) const NEXT_MANIFEST: &str = "manifest.next";
pub(crate) const IDENTITY: &str = "replica";
pub(crate) const NEXT_IDENTITY: &str = "replica.next";
pub(crate) const RESERVE: &str = "reserve";

/// A kind of file whose names are a common prefix followed by a number.
#[derive(Clone, Copy)]
pub(crate) struct FileSeries(&'static str);

pub(crate) const LOGS: FileSeries = FileSeries("log-");
pub(crate) const SPARES: FileSeries = FileSeries("spare-");
pub(crate) const SEGMENTS: FileSeries = FileSeries("segment-");
pub(crate) const CUTS: FileSeries = FileSeries("cut-");
pub(crate) const INCOMING: FileSeries = FileSeries("incoming-");

impl FileSeries {
    pub(crate) fn name(self, number: u64) -> String {
        format!("{}{number:016}", self.0)
    }

    /// Returns the numbers of the files of this kind among `names`, in ascending order.
    pub(crate) fn numbers_in(self, names: &[String]) -> Vec<u64> {
        let mut numbers: Vec<u64> = names.iter().filter_map(|name| name.strip_prefix(self.0)?.parse().ok()).collect();
        numbers.sort_unstable();
        numbers
    }
}

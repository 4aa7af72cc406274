use std::io;

use weir_client::http::root_cause;

#[derive(Debug, thiserror::Error)]
pub enum BackupError {
    #[error("{0}")]
    Settings(String),
    #[error("cannot use {url}: {cause}")]
    Repository { url: String, cause: String },
    #[error("{0}")]
    Broker(String),
    #[error("{0} has no whole backup; give the place that they were taken to, which has the folders backups and pages")]
    NoBackup(String),
    #[error("backup {backup} cannot be restored: {fault}")]
    Unusable { backup: String, fault: String },
}

impl BackupError {
    pub(crate) fn repository(url: &str, error: &object_store::Error) -> Self {
        // A bucket's answer is an XML document, of which only this part is for people.
        let text = root_cause(error);
        let said = text.split_once("<Message>").and_then(|(_, rest)| rest.split_once("</Message>"));
        Self::Repository { url: url.into(), cause: format!("{:.300}", said.map_or(&*text, |(message, _)| message)) }
    }

    pub(crate) fn unusable(backup: &str, fault: impl Into<String>) -> Self {
        Self::Unusable { backup: backup.into(), fault: fault.into() }
    }
}

impl From<io::Error> for BackupError {
    fn from(error: io::Error) -> Self {
        Self::Broker(format!("the connection to the broker is lost: {error}"))
    }
}

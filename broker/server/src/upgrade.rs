//! Moves a broker to a newer format, once nothing that shares its log or its messages would be left behind.

use weir_config::status::Revision;
use weir_format::FORMAT_VERSION;

use crate::{Handle, Stopped};

#[derive(Debug, thiserror::Error)]
pub(crate) enum UpgradeError {
    #[error("this release reads only up to format {FORMAT_VERSION}")]
    Unknown,
    #[error("{who} reads only up to format {format}")]
    Older { who: String, format: u32 },
    #[error("{who} does not answer, so it may run an earlier release")]
    Silent { who: String },
    #[error(transparent)]
    Stopped(#[from] Stopped),
}

impl Handle {
    /// Returns once the format is stored and in force. From then on, no release that reads only earlier formats can
    /// open the store.
    pub(crate) async fn upgrade(&self, format: u32) -> Result<Revision, UpgradeError> {
        let current = self.revision().await?;
        if format <= current.format {
            return Ok(current);
        }
        if format > FORMAT_VERSION {
            return Err(UpgradeError::Unknown);
        }
        for (who, announced) in self.announced_formats().await? {
            match announced {
                Some(announced) if announced < format => return Err(UpgradeError::Older { who, format: announced }),
                // A new broker has no earlier release to go back to, and must start with a replica missing.
                None if current.revision > 0 => return Err(UpgradeError::Silent { who }),
                _ => {}
            }
        }
        self.call(move |core| core.upgrade(format)).await?;
        self.barrier().await?;
        tracing::info!(format, "the store is on a new format, which earlier releases do not open");
        Ok(self.revision().await?)
    }

    async fn announced_formats(&self) -> Result<Vec<(String, Option<u32>)>, Stopped> {
        let members = self.call(|core| core.frontend.members().announced_formats()).await?;
        let mut all: Vec<_> = members.into_iter().map(|(index, format)| (format!("member {index}"), format)).collect();
        if let Some((replica, _)) = &self.replica {
            let replicas = replica.announced_formats().await;
            all.extend(replicas.into_iter().map(|(ordinal, format)| (format!("replica {ordinal}"), format)));
        }
        Ok(all)
    }
}

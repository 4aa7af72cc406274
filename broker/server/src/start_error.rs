//! Why a broker cannot start.

use std::io;
use std::net::SocketAddr;

use weir_store::StoreError;

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Founding(#[from] weir_replica::FoundingError),
    #[error("cannot listen on {address}: {cause}")]
    Bind { address: SocketAddr, cause: io::Error },
    #[error("cannot start: {0}")]
    Io(#[from] io::Error),
}

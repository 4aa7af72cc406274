//! Turns an HTTP connection into an AMQP connection of the caller, so that one port and one login are enough.

use http::StatusCode;
use hyper_util::rt::TokioIo;
use tokio::io::copy_bidirectional_with_sizes;
use tokio::net::UnixStream;
use tokio::sync::Semaphore;
use weir_config::admin::AMQP_UPGRADE;
use weir_config::audit::AMQP;
use weir_config::{Configuration, Oidc};

use super::caller::Caller;
use super::input::{self, Query};
use super::reply::{self, Failure, Response};
use super::{Request, audit};

/// Tunnels have a limit of their own, because an upgraded connection no longer counts toward its port's limit.
static TUNNELS: Semaphore = Semaphore::const_new(64);
const BUFFER_BYTES: usize = 64 << 10;

pub(super) fn open(caller: Caller, mut request: Request) -> Result<Response, Failure> {
    input::check_upgrade(&request, AMQP_UPGRADE)?;
    let busy = |_| Failure::new(StatusCode::TOO_MANY_REQUESTS, "too many AMQP connections are open on this port");
    let permit = TUNNELS.try_acquire().map_err(busy)?;
    let purpose = format!("{:.512}", Query::new(request.uri()).take("purpose").unwrap_or_default());
    let upgrading = hyper::upgrade::on(&mut request);
    tokio::spawn(async move {
        let (Ok(upgraded), Ok(mut core)) = (upgrading.await, connect(&caller)) else { return };
        audit::log(&caller, AMQP, "opened", &purpose);
        caller.handle.add_to_trail(caller.record(AMQP, format!("opened a connection to {purpose}")));
        let mut upgraded = TokioIo::new(upgraded);
        tokio::select! {
            _ = copy_bidirectional_with_sizes(&mut upgraded, &mut core, BUFFER_BYTES, BUFFER_BYTES) => {}
            () = provider_changed(&caller), if !caller.person.is_empty() => {}
        }
        audit::log(&caller, AMQP, "closed", &purpose);
        drop(permit);
    });
    Ok(reply::switch_to(AMQP_UPGRADE))
}

/// The core knows the tunnel's user but not its token, so it cannot tell when that is no longer taken.
async fn provider_changed(caller: &Caller) {
    let terms_of = |configuration: &Configuration| configuration.broker.oidc.as_ref().map(Oidc::terms);
    let terms = terms_of(&caller.configuration());
    _ = caller.handle.in_force.clone().wait_for(|now| terms_of(&now.configuration) != terms).await;
}

fn connect(caller: &Caller) -> std::io::Result<UnixStream> {
    let (ours, theirs) = UnixStream::pair()?;
    let (theirs, principal) = (theirs.into_std()?, caller.principal.clone());
    caller.handle.tell(|core| core.add_internal(theirs, principal));
    Ok(ours)
}

//! Connections between members: an upgrade on the control port, which the member with the higher index asks for.

use std::time::Duration;

use http::HeaderMap;
use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};
use weir_client::http::Cause;
use weir_format::FORMAT_VERSION;
use weir_member::{Introduction, PROTOCOL, wire};

use super::reply::{self, Failure, Response};
use super::{Request, input};
use crate::Handle;
use crate::security::ControlSecret;

pub(super) const PATH: &str = "/v1/member";
/// The time allowed for connecting to one address. A frozen replica accepts a connection and then says nothing.
const DIAL_TIMEOUT: Duration = Duration::from_secs(3);
const DIAL_PAUSE: Duration = Duration::from_millis(200);

pub(super) async fn accept(handle: &Handle, mut request: Request) -> Result<Response, Failure> {
    input::check_upgrade(&request, PROTOCOL)?;
    let unnamed = || Failure::bad_request("the headers must give an index, a store id and a format");
    let other = read_introduction(request.headers()).ok_or_else(unnamed)?;
    let own = introduction(handle, other.member).await.map_err(Failure::conflict)?;
    let (upgrading, handle) = (hyper::upgrade::on(&mut request), handle.clone());
    tokio::spawn(async move {
        if let Ok(socket) = upgrading.await {
            carry_link(&handle, other, TokioIo::new(socket)).await;
        }
    });
    let mut response = reply::switch_to(PROTOCOL);
    write_introduction(own, response.headers_mut());
    Ok(response)
}

/// Keeps a link to every member before this one. A store's index never changes, and those members leave after it.
pub(super) async fn dial_all(handle: Handle, secret: ControlSecret) {
    let mut in_force = handle.in_force.clone();
    let configured = in_force.wait_for(|now| now.configuration.members.is_some()).await;
    let index = configured.ok().and_then(|now| Some(now.configuration.members.as_ref()?.index));
    for member in 0..index.unwrap_or(0) {
        tokio::spawn(keep_link(handle.clone(), secret.clone(), member));
    }
}

async fn keep_link(handle: Handle, secret: ControlSecret, member: u32) {
    let mut first = 0;
    loop {
        let configuration = handle.in_force.borrow().configuration.clone();
        let addresses = configuration.members.as_ref().and_then(|members| members.addresses.get(member as usize));
        let (addresses, mut faults) = (addresses.map_or(&[][..], Vec::as_slice), Vec::new());
        for (position, address) in addresses.iter().enumerate().cycle().skip(first).take(addresses.len()) {
            // A replica that does not lead has no links.
            let Ok(own) = introduction(&handle, member).await else { break };
            match timeout(DIAL_TIMEOUT, dial(&secret, address, member, own)).await {
                Ok(Ok((other, socket))) => {
                    carry_link(&handle, other, socket).await;
                    // The replica that has just been lost is the least likely to lead.
                    (first, faults) = (position + 1, Vec::new());
                    break;
                }
                Ok(Err(cause)) => faults.push(format!("{address}: {cause}")),
                Err(_) => faults.push(format!("{address}: no answer in {DIAL_TIMEOUT:?}")),
            }
        }
        if !faults.is_empty() {
            handle.tell(move |core| core.lose_member(member, None, faults.join("; ")));
        }
        sleep(DIAL_PAUSE).await;
    }
}

async fn dial(
    secret: &ControlSecret,
    address: &str,
    member: u32,
    own: Introduction,
) -> Result<(Introduction, TokioIo<Upgraded>), Cause> {
    let mut headers = HeaderMap::new();
    write_introduction(own, &mut headers);
    let (headers, socket) = secret.upgrade(address, PATH, headers, PROTOCOL).await?;
    match read_introduction(&headers) {
        Some(other) if other.member == member => Ok((other, socket)),
        Some(other) => Err(format!("it is member {}", other.member).into()),
        None => Err("it did not say which member it is".into()),
    }
}

async fn carry_link(handle: &Handle, other: Introduction, socket: TokioIo<Upgraded>) {
    let (sender, outgoing) = mpsc::unbounded_channel();
    let Ok(Ok(link)) = handle.call(move |core| core.link_member(other, sender)).await else { return };
    let deliver = |frames| async move {
        let _not_held = handle.member_frames.read().await;
        handle.call(move |core| core.frontend.handle_member_frames(link, frames)).await == Ok(true)
    };
    let fault = match wire::carry(socket, outgoing, deliver).await {
        Err(error) if error.kind() != std::io::ErrorKind::UnexpectedEof => error.to_string(),
        _ => "the connection was closed".into(),
    };
    handle.tell(move |core| core.lose_member(other.member, Some(link), fault));
}

/// What this member says of itself to `other`, if it is to have a link to that one.
async fn introduction(handle: &Handle, other: u32) -> Result<Introduction, String> {
    let own = handle.call(move |core| match core.engine().role().refusal() {
        Some(why) => Err(why.to_owned()),
        None => Ok((core.frontend.members().check_other(other)?, core.frontend.ids().member)),
    });
    let (member, store) = own.await.map_err(|stopped| stopped.to_string())??;
    Ok(Introduction { member, store, newest_format: FORMAT_VERSION })
}

fn write_introduction(own: Introduction, headers: &mut HeaderMap) {
    for (name, value) in Introduction::HEADERS.into_iter().zip(own.encode()) {
        headers.insert(name, value.try_into().expect("numbers make a valid header"));
    }
}

fn read_introduction(headers: &HeaderMap) -> Option<Introduction> {
    Introduction::decode(Introduction::HEADERS.map(|name| headers.get(name)?.to_str().ok()))
}

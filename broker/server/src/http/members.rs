//! Connections between members: an upgrade on the control port, which the member with the higher index asks for.

use std::time::Duration;

use http::header::{AUTHORIZATION, CONNECTION, HOST, UPGRADE};
use http::{HeaderMap, HeaderValue, StatusCode};
use http_body_util::{BodyExt, Empty, Limited};
use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};
use weir_format::FORMAT_VERSION;
use weir_member::{Introduction, PROTOCOL, wire};

use super::Request;
use super::reply::{Failure, Response};
use crate::Handle;
use crate::security::ControlSecret;

pub(super) const PATH: &str = "/v1/member";
/// The time allowed for connecting to one address. A frozen replica accepts a connection and then says nothing.
const DIAL_TIMEOUT: Duration = Duration::from_secs(3);
const DIAL_PAUSE: Duration = Duration::from_millis(200);
const ERROR_BYTES_MAX: usize = 4096;

type Cause = Box<dyn std::error::Error + Send + Sync>;

pub(super) async fn accept(handle: &Handle, mut request: Request) -> Result<Response, Failure> {
    if request.headers().get(UPGRADE).is_none_or(|protocol| protocol != PROTOCOL) {
        return Err(Failure::new(StatusCode::UPGRADE_REQUIRED, format!("send Upgrade: {PROTOCOL}")));
    }
    let unnamed = || Failure::bad_request("the headers must give an index, a store id and a format");
    let other = read_introduction(request.headers()).ok_or_else(unnamed)?;
    let own = introduction(handle, other.member).await.map_err(Failure::conflict)?;
    let (upgrading, handle) = (hyper::upgrade::on(&mut request), handle.clone());
    tokio::spawn(async move {
        if let Ok(socket) = upgrading.await {
            carry_link(&handle, other, socket).await;
        }
    });
    let mut response = Response::default();
    *response.status_mut() = StatusCode::SWITCHING_PROTOCOLS;
    response.headers_mut().insert(CONNECTION, HeaderValue::from_static("upgrade"));
    response.headers_mut().insert(UPGRADE, HeaderValue::from_static(PROTOCOL));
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
) -> Result<(Introduction, Upgraded), Cause> {
    let stream = TcpStream::connect(address).await?;
    stream.set_nodelay(true)?;
    let (mut sender, connection) =
        hyper::client::conn::http1::handshake(TokioIo::new(secret.secure(stream).await?)).await?;
    tokio::spawn(timeout(DIAL_TIMEOUT, connection.with_upgrades()));
    let mut request = http::Request::get(PATH)
        .header(HOST, address)
        .header(AUTHORIZATION, format!("Bearer {}", secret.token()?.expose()))
        .header(CONNECTION, "upgrade")
        .header(UPGRADE, PROTOCOL)
        .body(Empty::<bytes::Bytes>::new())?;
    write_introduction(own, request.headers_mut());
    let response = sender.send_request(request).await?;
    let status = response.status();
    if status != StatusCode::SWITCHING_PROTOCOLS {
        let body = Limited::new(response.into_body(), ERROR_BYTES_MAX).collect().await?.to_bytes();
        let said: serde_json::Value = serde_json::from_slice(&body).unwrap_or_default();
        return Err(said["error"].as_str().map_or(status.to_string(), String::from).into());
    }
    match read_introduction(response.headers()) {
        Some(other) if other.member == member => Ok((other, hyper::upgrade::on(response).await?)),
        Some(other) => Err(format!("it is member {}", other.member).into()),
        None => Err("it did not say which member it is".into()),
    }
}

async fn carry_link(handle: &Handle, other: Introduction, socket: Upgraded) {
    let (sender, outgoing) = mpsc::unbounded_channel();
    let Ok(Ok(link)) = handle.call(move |core| core.link_member(other, sender)).await else { return };
    let deliver = |frames| async move {
        handle.call(move |core| core.frontend.handle_member_frames(link, frames)).await == Ok(true)
    };
    let fault = match wire::carry(TokioIo::new(socket), outgoing, deliver).await {
        Err(error) if error.kind() != std::io::ErrorKind::UnexpectedEof => error.to_string(),
        _ => "the connection was closed".into(),
    };
    handle.tell(move |core| core.lose_member(other.member, Some(link), fault));
}

/// What this member says of itself to `other`, if it is to have a link to that one.
async fn introduction(handle: &Handle, other: u32) -> Result<Introduction, String> {
    let own =
        handle.call(move |core| (core.frontend.members().check_other(other), core.frontend.store_id().to_owned()));
    let (member, store) = own.await.map_err(|stopped| stopped.to_string())?;
    let store = u128::from_str_radix(&store, 16).expect("a store's id is hexadecimal");
    Ok(Introduction { member: member?, store, newest_format: FORMAT_VERSION })
}

fn write_introduction(own: Introduction, headers: &mut HeaderMap) {
    for (name, value) in Introduction::HEADERS.into_iter().zip(own.encode()) {
        headers.insert(name, value.try_into().expect("numbers make a valid header"));
    }
}

fn read_introduction(headers: &HeaderMap) -> Option<Introduction> {
    Introduction::decode(Introduction::HEADERS.map(|name| headers.get(name)?.to_str().ok()))
}

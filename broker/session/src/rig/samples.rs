//! Resources and messages to test with.

use weir_amqp::codec::Writer;
use weir_amqp::message::{Draft, section};
use weir_config::{Action, Destination, DestinationKind, Permission, ResourceId, Secret, User, Verifier};

/// That of every [`user`].
pub const PASSWORD: &str = "pencil";

fn id(name: &str) -> ResourceId {
    ResourceId { namespace: String::new(), name: name.into(), uid: format!("uid-{name}") }
}

pub fn queue(address: &str) -> Destination {
    Destination { id: id(address), address: address.into(), ..Destination::default() }
}

pub fn topic(address: &str) -> Destination {
    Destination { kind: DestinationKind::Topic, ..queue(address) }
}

/// A user who may do these things at every address. The verifier is that of the example in RFC 7677.
pub fn user(login: &str, allow: &[Action]) -> User {
    let verifier = Verifier {
        iterations: 4096,
        salt: "W22ZaJ0SNY7soEsUEjb6gQ==".into(),
        stored_key: Secret::new("WG5d8oPm3OtcPnkdi4Uo7BkeZkBFzpcXkuLmtbsT4qY="),
        server_key: Secret::new("wfPLwcE6nTWhTAmQ7tl2KeoiWGPlZqQxSrmfPwDl2dU="),
    };
    let permissions = vec![Permission { address: "*".into(), allow: allow.to_vec() }];
    User {
        id: id(login),
        login: login.into(),
        verifier: Some(verifier),
        token_holder: None,
        factory: None,
        permissions,
    }
}

/// A durable message whose body is a string.
pub fn text(body: &str) -> Vec<u8> {
    message(body, |_| ())
}

/// The same, with its head edited.
pub fn message(body: &str, edit: impl FnOnce(&mut Draft)) -> Vec<u8> {
    let mut draft = Draft::default();
    draft.header.durable = true;
    edit(&mut draft);
    let mut bytes = draft.encode();
    Writer::new(&mut bytes).descriptor(section::VALUE).string(body);
    bytes
}

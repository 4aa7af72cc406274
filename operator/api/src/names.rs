//! Names and ports that the operator, the command line and users all rely on.

use crate::Key;

pub const API_VERSION: &str = "weir.dev/v1";

/// The label on every object that the operator makes. Its value is the Broker's name.
pub const BROKER_LABEL: &str = "weir.dev/broker";
/// On a broker's pods, the index of their member.
pub const MEMBER_LABEL: &str = "weir.dev/member";
/// On a broker's pods, `true` while the Service may send them clients.
pub const SERVING_LABEL: &str = "weir.dev/serving";
/// With the value `true`, the operator leaves the resource's running state as it is.
pub const PAUSED_ANNOTATION: &str = "weir.dev/paused";
/// On a Broker, the id of a lost store whose messages somebody knows to be gone.
pub const LOST_STORE_ANNOTATION: &str = "weir.dev/lost-store";
/// On a Broker, with any value. The pods restart, and salvage their stores once for each new value.
pub const SALVAGE_ANNOTATION: &str = "weir.dev/salvage";
/// Holds a resource with `deletionPolicy: Delete` until the broker has destroyed its messages.
pub const FINALIZER: &str = "weir.dev/destroy";

pub const AMQP_PORT: u16 = 5672;
pub const AMQPS_PORT: u16 = 5671;
pub const ADMIN_PORT: u16 = 8080;
pub const CONTROL_PORT: u16 = 8443;
pub const PEER_PORT: u16 = 7672;
pub const METRICS_PORT: u16 = 9090;

/// The key of the bearer token in the control Secret.
pub const TOKEN_KEY: &str = "token";

/// The DNS name of a Broker's Service. The certificate of its control port carries the same name.
pub fn host(broker: &Key) -> String {
    format!("{}.{}.svc", broker.name, broker.namespace)
}

/// The Secret with the certificate and the token of a broker's control port.
pub fn control_secret(broker: &Key) -> Key {
    Key::new(&broker.namespace, &format!("{}-control", broker.name))
}

/// The Secret with the authority and the certificate that the operator issues for a Broker that names none.
pub fn certificate_secret(broker: &Key) -> Key {
    Key::new(&broker.namespace, &format!("{}-certificate", broker.name))
}

pub fn headless_service(broker: &str) -> String {
    format!("{broker}-pods")
}

/// The Service over the home member's pods alone.
pub fn home_service(broker: &str) -> String {
    format!("{broker}-home")
}

pub fn stateful_set(broker: &str, member: u32) -> String {
    format!("{broker}-m{member}")
}

pub fn pod(broker: &str, member: u32, ordinal: u8) -> String {
    format!("{}-{ordinal}", stateful_set(broker, member))
}

/// The DNS name of one pod, which it has whether it is ready or not.
pub fn pod_host(broker: &Key, member: u32, ordinal: u8) -> String {
    format!("{}.{}.{}.svc", pod(&broker.name, member, ordinal), headless_service(&broker.name), broker.namespace)
}

pub fn volume_claim(pod: &str) -> String {
    format!("data-{pod}")
}

/// The name of the Deployment and of the Secret of a Bridge's relay.
pub fn relay(bridge: &str) -> String {
    format!("{bridge}-relay")
}

//! One XA session, which says on the wire what Weir's Java client does.

use weir_amqp::codec::Encoded;
use weir_amqp::frame::{DeliveryState, Outcome};

use crate::requests::ADDRESS;
use crate::rig::{Client, Handle, Received, Rig, message, text};

pub const OK: &str = "ok";

pub struct XaSession {
    pub client: Client,
    pub transaction: Vec<u8>,
    pub coordinator: Handle,
    /// How many messages the session believes that it has acknowledged in its local transaction.
    pub receives: i64,
    requests: Handle,
}

pub fn xid(number: u32) -> String {
    format!("1:{number:08x}:01")
}

/// "ok", or the condition of the rejection, with its lines if it is a value.
pub fn describe(state: Option<DeliveryState>) -> String {
    match state.and_then(DeliveryState::into_outcome) {
        Some(Outcome::Accepted) => OK.into(),
        Some(Outcome::Rejected(Some(error))) if error.condition == "weir:value" => error.description,
        Some(Outcome::Rejected(Some(error))) => error.condition,
        None => "no answer".into(),
        outcome => panic!("a request was answered with {outcome:?}"),
    }
}

pub fn request(name: &str, fields: &[(&str, Encoded)]) -> Vec<u8> {
    message("", |draft| {
        draft.application.set("request", Encoded::string(name));
        draft.application.set("session", Encoded::long(1));
        for (key, value) in fields {
            draft.application.set(key, value.clone());
        }
    })
}

impl XaSession {
    pub fn new(broker: &Rig) -> Self {
        Self::on(broker.connect())
    }

    pub fn on(mut client: Client) -> Self {
        let (requests, coordinator) = (client.sender(ADDRESS), client.coordinator());
        Self { transaction: client.declare(coordinator), client, coordinator, receives: 0, requests }
    }

    pub fn ask_with(&mut self, name: &str, fields: &[(&str, Encoded)]) -> String {
        describe(self.client.send(self.requests, &request(name, fields)))
    }

    pub fn ask(&mut self, name: &str, branch: u32) -> String {
        self.ask_with(name, &[("xid", Encoded::string(&xid(branch)))])
    }

    /// Asks without looking for the answer, and returns the delivery's id.
    pub fn begin_asking(&mut self, name: &str, branch: u32) -> u32 {
        self.client.start_send(self.requests, &request(name, &[("xid", Encoded::string(&xid(branch)))]), |_| ())
    }

    pub fn recover(&mut self) -> Vec<String> {
        self.ask_with("recover", &[]).lines().filter(|line| *line != ".").map(String::from).collect()
    }

    pub fn send(&mut self, address: &str, body: &str) {
        let sender = self.client.sender(address);
        self.client.send_in(&self.transaction, sender, &text(body));
    }

    pub fn receive(&mut self, address: &str) -> Received {
        let receiver = self.client.receiver(address);
        self.receive_on(receiver)
    }

    pub fn receive_on(&mut self, receiver: Handle) -> Received {
        let received = crate::tests::only(self.client.receive(receiver, 1));
        self.client.accept_in(&self.transaction, &received);
        self.receives += 1;
        received
    }

    /// Hands the local transaction's work over to the branch.
    pub fn end(&mut self, branch: u32, how: &str) -> String {
        let receives = Encoded::long(std::mem::take(&mut self.receives));
        let fields = [("xid", Encoded::string(&xid(branch))), ("end", Encoded::string(how)), ("receives", receives)];
        assert_eq!(describe(self.client.send_in(&self.transaction, self.requests, &request("marker", &fields))), OK);
        let answer = describe(self.client.discharge(self.coordinator, &self.transaction, false));
        self.transaction = self.client.declare(self.coordinator);
        answer
    }

    /// A branch that has taken one message from `orders` and sent one to `failed`, and whose work has ended.
    pub fn work_in(&mut self, branch: u32) {
        assert_eq!(self.ask("start", branch), OK);
        self.receive("orders");
        self.send("failed", "result");
        assert_eq!(self.end(branch, "success"), OK);
    }

    pub fn prepare(&mut self, branch: u32) {
        self.work_in(branch);
        assert_eq!(self.ask("prepare", branch), OK);
    }
}

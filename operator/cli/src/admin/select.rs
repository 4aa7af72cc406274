//! The arguments that name a destination and choose among its messages.

use clap::builder::{PossibleValuesParser, TypedValueParser};
use weir_config::{DestinationKind, admin::Selection, status::MessageState};

#[derive(clap::Args)]
pub struct Destination {
    /// The address of a queue or a topic
    pub address: String,
    /// One of a topic's subscriptions, by name or as id:N [default: all]
    #[arg(long, value_name = "NAME")]
    subscription: Option<String>,
    #[command(flatten)]
    retained: Retained,
}

#[derive(clap::Args)]
pub struct Retained {
    /// The retained destination at the address, whose resource is gone
    #[arg(long)]
    retained: bool,
    /// Among several retained there, the one of this namespace
    #[arg(long, value_name = "NAMESPACE")]
    owner: Option<String>,
    /// Among several retained there, the one of this kind
    #[arg(long, ignore_case = true, value_parser = kinds())]
    kind: Option<DestinationKind>,
}

#[derive(clap::Args)]
pub struct Filter {
    /// Only messages that this JMS selector matches
    #[arg(short, long, value_parser = not_blank)]
    selector: Option<String>,
    /// Only messages in this state
    #[arg(long, value_parser = states())]
    state: Option<MessageState>,
    /// Only the messages with these sequences, as `messages` lists them
    #[arg(long = "sequence", value_name = "N,...", value_delimiter = ',')]
    sequences: Option<Vec<u64>>,
}

impl Retained {
    pub fn at(&self, address: &str) -> Selection {
        let (retained, namespace, kind) = (self.retained, self.owner.clone(), self.kind);
        Selection { address: address.into(), retained, namespace, kind, ..Selection::default() }
    }
}

impl Destination {
    pub fn whole(&self) -> Selection {
        Selection { subscription: self.subscription.clone(), ..self.retained.at(&self.address) }
    }

    pub fn filtered(&self, Filter { selector, state, sequences }: Filter) -> Selection {
        Selection { selector, state, sequences, ..self.whole() }
    }
}

/// Refuses a blank argument, because an unset shell variable would otherwise select everything.
pub fn not_blank(text: &str) -> Result<String, &'static str> {
    if text.trim().is_empty() { Err("it is empty") } else { Ok(text.into()) }
}

pub fn milliseconds(text: &str) -> Result<u64, String> {
    weir_api::Duration::from(text).milliseconds().map_err(|error| error.to_string())
}

fn states() -> impl TypedValueParser<Value = MessageState> {
    PossibleValuesParser::new(MessageState::ALL.map(MessageState::name))
        .try_map(|name| MessageState::ALL.into_iter().find(|state| state.name() == name).ok_or("it is not a state"))
}

fn kinds() -> impl TypedValueParser<Value = DestinationKind> {
    PossibleValuesParser::new(["Queue", "Topic"])
        .map(|name| if name.eq_ignore_ascii_case("topic") { DestinationKind::Topic } else { DestinationKind::Queue })
}

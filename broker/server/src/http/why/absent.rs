//! Messages that people expect here and that are elsewhere or gone, and subscriptions that nobody will read.

use weir_config::admin::Finding;
use weir_config::wording::{counted, shell_word};

use super::{Evidence, Refine, problem};

impl Evidence {
    pub(super) fn absences(&self) -> Vec<Finding> {
        let (own, address, mut findings) = (&self.detail.status, self.address(), Vec::new());
        if let Some(why) = self.broker.site.role.refusal() {
            let message = format!("No client can connect, because {why}.");
            findings.push(problem("NotServing", message, "See how the site stands.").run("weir status".into()));
        }
        if let Some(lost) = &self.broker.store.lost_store {
            let message =
                format!("The broker came back without its store {lost}, so the messages that it had are not here.");
            let next = "Restore the volume from a snapshot, or acknowledge that they are gone.";
            let command = self.annotate_broker(&format!("weir.dev/lost-store={}", shell_word(lost)));
            findings.push(problem("StoreReplaced", message, next).run(command));
        }
        let at_the_address = self.broker.destinations.iter().filter(|other| other.address == own.address);
        for other in at_the_address.filter(|other| other.retained && other.stored.messages > 0) {
            let (kind, owner) = (other.kind, &other.id.namespace);
            let message = format!(
                "This address also has {}, of a {kind:?} in namespace {owner} that is not declared here. That happens \
                 when a volume comes from another namespace, or when a resource is replaced by one of another kind.",
                counted(other.stored.messages, "retained message"),
            );
            let command =
                format!("weir move {address} {address} --retained --owner {} --kind {kind:?}", shell_word(owner));
            findings.push(problem("RetainedAtAddress", message, "Move them here, or `weir drop` them.").run(command));
        }
        for left in self.broker.retained_subscriptions.iter().filter(|left| left.address == own.address) {
            let (client, messages) = (&left.client_id, counted(left.messages, "message"));
            let message =
                format!("{client} is deleted or reads something else now, and its subscription keeps {messages}.");
            let next = "Apply the resource again as it was, or drop the subscription.";
            findings.push(
                problem("SubscriptionRetained", message, next)
                    .run(format!("weir unsubscribe {address} id:{}", left.id)),
            );
        }
        findings
    }
}

//! TIBCO EMS. In its limits zero means that there is none.

mod access;
mod bridges;
mod destinations;

use crate::input::{Document, EmsFile, Kind};
use crate::report::Section::{Act, Differs};
use crate::report::{Remark, code};
use crate::site::{Factory, Site, Spec};
use crate::syntax::Node;

const SIZES: [(&str, i64); 4] = [("", 1), ("KB", 1 << 10), ("MB", 1 << 20), ("GB", 1 << 30)];

const REMARKS: &[Remark] = &[
    (
        Differs,
        &[
            "store",
            "failsafe",
            "stores",
            "store_minimum",
            "store_crc",
            "store_truncate",
            "max_msg_memory",
            "reserve_memory",
            "msg_pool_size",
            "msg_pool_block_size",
        ],
        "A Broker has its own volume, syncs every message before it accepts it, and pages by itself. Set its `storage.size` for your largest backlog.",
    ),
    (
        Differs,
        &["prefetch"],
        "In Weir the prefetch belongs to a ConnectionFactory, or to `jms.prefetchPolicy.all` in a client's URL. Set it there where consumers must share few, slow messages.",
    ),
    (
        Act,
        &["global", "route", "routing"],
        "Weir has no routes between servers. Use one Broker with `replicas` or `members`, or join Brokers with a Bridge for each destination.",
    ),
    (
        Act,
        &["import", "export", "channel", "multicast", "tibrv_transports", "tibftl_transports", "tibss_transports"],
        "Weir has no transports to Rendezvous or FTL, and no multicast. Keep EMS for those destinations, and join them to Weir with a Bridge that has a jms end.",
    ),
    (
        Differs,
        &[
            "trace",
            "log_trace",
            "console_trace",
            "logfile",
            "logfile_max_size",
            "statistics",
            "detailed_statistics",
            "server_rate_interval",
            "rate_interval",
            "statistics_cleanup_interval",
            "max_stat_memory",
            "track_message_ids",
            "track_correlation_ids",
            "health_check_listen",
            "monitor_listen",
        ],
        "Weir logs to standard error and has Prometheus metrics, but traces no single message. For a record of a destination's messages, add a Queue that has it in `copyFrom`.",
    ),
    (
        Act,
        &["sender_name", "sender_name_enforced"],
        "Weir does not add JMS_TIBCO_SENDER. Add `jms.populateJMSXUserID=true` to the senders' URL, and read JMSXUserID, which the broker checks.",
    ),
    (
        Differs,
        &[
            "url",
            "listen",
            "server",
            "password",
            "metric",
            "connect_attempt_count",
            "connect_attempt_delay",
            "connect_attempt_timeout",
            "reconnect_attempt_count",
            "reconnect_attempt_delay",
            "reconnect_attempt_timeout",
            "ft_active",
            "ft_heartbeat",
            "ft_activation",
            "ft_reconnect_timeout",
            "client_heartbeat_server",
            "server_heartbeat_client",
            "client_timeout_server_connection",
            "server_timeout_client_connection",
        ],
        "Clients reach Weir at the Broker's Service, and reconnect by themselves. Give them the URL and the `ca.crt` from their User's Secret. For fault tolerance, give the Broker `replicas`.",
    ),
    (
        Act,
        &["clientID"],
        "A factory gives no client id in Weir. Add `jms.clientID` to the URL of the application that needs it.",
    ),
    (
        Act,
        &["max_connections"],
        "Weir limits connections for each ConnectionFactory. Set `maxConnections` on one, and name it as the Broker's `defaultConnectionFactoryRef`.",
    ),
];

/// The entries of every file of one kind.
fn entries(documents: &[Document], kind: EmsFile) -> impl Iterator<Item = &Node> {
    documents.iter().filter(move |it| it.kind == Kind::Ems(kind)).flat_map(|it| &it.root.children)
}

pub(crate) fn read(site: &mut Site, documents: &[Document]) {
    let server = Server::read(site, entries(documents, EmsFile::Server).collect());
    report_files_not_given(site, documents);
    let parents = destinations::read(site, documents, &server);
    bridges::read(site, entries(documents, EmsFile::Bridges).collect(), &parents);
    access::read(site, documents, &server);
    for node in entries(documents, EmsFile::Factories).filter(|it| it.is("factory")) {
        // Every factory of Weir's serves queues, topics and XA.
        node.mark_read().child("type");
        let name = node.text().to_owned();
        site.factories.push(Factory {
            jndi_names: vec![name.clone()],
            name,
            place: node.place.clone(),
            spec: Spec::default(),
        });
    }
    for durable in entries(documents, EmsFile::Durables) {
        let text = "Weir makes a durable subscription when its client first subscribes. Start these clients before the publishers, or they miss what was sent earlier.";
        site.report.add(Act, durable, text);
    }
    for other in entries(documents, EmsFile::Other) {
        let text = "Weir has no routes, transports, channels or named stores. Use one Broker with `replicas` or `members`, and Bridges to other servers.";
        site.report.add(Act, other, text);
    }
    for document in documents.iter().filter(|it| matches!(it.kind, Kind::Ems(_))) {
        for node in document.root.walk().filter(|it| it.name.starts_with("ssl_") || it.name.starts_with("ft_ssl_")) {
            site.report.add(Differs, node, "Every Broker has TLS, with a certificate that the operator issues. To use your own, set its `tls.secretName`.");
        }
        site.report.add_remarks(&document.root, REMARKS);
    }
}

fn report_files_not_given(site: &mut Site, documents: &[Document]) {
    use EmsFile::{Acl, Bridges, Durables, Factories, Groups, Queues, Topics, Users};
    let files = [
        ("queues", Queues),
        ("topics", Topics),
        ("bridges", Bridges),
        ("factories", Factories),
        ("durables", Durables),
        ("users", Users),
        ("groups", Groups),
        ("acl_list", Acl),
    ];
    for (name, _) in files.into_iter().filter(|(_, kind)| !documents.iter().any(|it| it.kind == Kind::Ems(*kind))) {
        for setting in entries(documents, EmsFile::Server).filter(|it| it.is(name) && !it.value.is_empty()) {
            let text = "The server reads these files, and they were not given. Give each, with its usual name such as queues.conf, and convert again.";
            site.report.add_about(Act, setting, text, &code(setting.text()));
        }
    }
}

/// What `tibemsd.conf` switches. `None` is a setting that is not given, perhaps because the file is not.
struct Server {
    checks_access: Option<bool>,
    controls_flow: Option<bool>,
}

impl Server {
    fn read(site: &mut Site, settings: Vec<&Node>) -> Self {
        const FILES: [&str; 13] = [
            "users",
            "groups",
            "topics",
            "queues",
            "acl_list",
            "factories",
            "routes",
            "bridges",
            "durables",
            "transports",
            "channels",
            "tibrvcm",
            "stores",
        ];
        let switch = |node: &Node| node.choice(&[("enabled", true), ("disabled", false)]);
        let is_idle = |node: &Node| ["", "0", "disabled"].contains(&node.value.trim());
        let find = |name: &str| settings.iter().find(|it| it.is(name) && !it.value.is_empty()).map(|it| it.mark_read());
        let default = if settings.is_empty() { None } else { Some(false) };
        let server = Self {
            checks_access: find("authorization").and_then(switch).or(default),
            controls_flow: find("flow_control").and_then(switch).or(default),
        };
        if find("msg_swapping").and_then(switch) == Some(false)
            && let Some(memory) = find("max_msg_memory").and_then(|it| it.amount(&SIZES)).filter(|it| *it > 0)
        {
            site.broker.set("swapping", false);
            site.broker.set("messageBuffer", memory);
        }
        // A feature that is off asks for nothing, and the other files are read by their names.
        for node in settings.iter().filter(|it| it.is_any(&FILES) || (is_idle(it) && is_known(it))) {
            node.close();
        }
        server
    }
}

fn is_known(setting: &Node) -> bool {
    setting.value.is_empty() || REMARKS.iter().any(|(_, names, _)| setting.is_any(names))
}

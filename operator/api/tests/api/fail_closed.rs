//! What a running broker has after an edit goes wrong: its last good limits, and none of its last good permissions.

use fastrand::Rng;
use weir_api::Kind::{self, *};
use weir_config::{self as config, Action, Configuration};

use crate::world::World;

/// The resources, and the configuration of a broker that has been sent every update so far.
struct Site {
    world: World,
    running: Configuration,
}

impl Site {
    fn new() -> Self {
        Self { world: World::new(), running: Configuration::default() }
    }

    fn edit(&mut self, edit: impl FnOnce(&mut World) -> &mut World) {
        self.running = edit(&mut self.world).update().resolve(&self.running).unwrap();
    }

    /// The most messages that the quota of the queue `work` admits. `None` is no limit.
    fn queue_limit(&self) -> Option<u64> {
        let uid = self.running.destinations.iter().find(|it| it.address == "work")?.quota.as_ref()?;
        self.running.quotas.iter().find(|it| it.id.uid == *uid).expect("its quota is configured").messages_maximum
    }

    /// The most connections that the first user's factory admits. `None` is no limit.
    fn connection_limit(&self) -> Option<u32> {
        let uid = self.running.users.first()?.factory.as_ref()?;
        self.running.factories.iter().find(|it| it.id.uid == *uid).expect("its factory is configured").max_connections
    }
}

fn verifier_of(password: &str) -> Option<config::Verifier> {
    World::new().add(User, "app", "").secret("app", &[("password", password)]).configuration().users.remove(0).verifier
}

#[test]
fn user_whose_factory_is_missing_loses_its_old_permission_and_password() {
    let user = |allow| format!("connectionFactoryRef: {{name: pool}}, permissions: [{{address: a, allow: {allow}}}]");
    let mut site = Site::new();
    site.edit(|it| it.add(ConnectionFactory, "pool", "maxConnections: 2").secret("app", &[("password", "old")]));
    site.edit(|it| it.add(User, "app", &user("[Send, Receive]")));
    site.edit(|it| it.remove(ConnectionFactory, "pool"));
    site.edit(|it| it.add(User, "app", &user("[Receive]")).secret("app", &[("password", "new")]));

    assert_eq!(site.world.outcome("app"), "FactoryNotFound spec.connectionFactoryRef");
    assert_eq!(site.running.users[0].permissions[0].allow, [Action::Receive]);
    assert_eq!(site.running.users[0].verifier, verifier_of("new"));
    assert_eq!(site.connection_limit(), Some(2));
}

#[test]
fn user_whose_factory_never_existed_cannot_connect() {
    let mut site = Site::new();
    site.edit(|it| it.add(User, "app", "connectionFactoryRef: {name: pool}").secret("app", &[("password", "p")]));
    assert_eq!(site.connection_limit(), Some(0));
}

#[test]
fn quota_that_is_faulty_or_deleted_still_binds_its_queue() {
    let mut site = Site::new();
    site.edit(|it| it.add(MessageQuota, "small", "messagesMaximum: 5").add(Queue, "work", "quotaRef: {name: small}"));
    site.edit(|it| it.add(MessageQuota, "small", "messagesMaximum: 50, bytesMaximum: 100m"));
    assert_eq!((&*site.world.outcome("small"), site.queue_limit()), ("InvalidSpec spec.bytesMaximum", Some(5)));
    site.edit(|it| it.remove(MessageQuota, "small"));
    assert_eq!((&*site.world.outcome("work"), site.queue_limit()), ("QuotaNotFound spec.quotaRef", Some(5)));
    site.edit(|it| it.add(Queue, "work", ""));
    assert_eq!(site.queue_limit(), None);
}

#[test]
fn quota_that_was_never_good_admits_nothing() {
    let mut site = Site::new();
    site.edit(|it| it.add(MessageQuota, "small", "bytesMaximum: 100m").add(Queue, "work", "quotaRef: {name: small}"));
    assert_eq!(site.queue_limit(), Some(0));
}

/// What the resources say now, kept apart from the resolver so that it can be judged by it.
#[derive(Debug, Default)]
struct Declared {
    allows_anonymous: bool,
    /// What the User may do, and whether it names the factory.
    user: Option<(Action, bool)>,
    /// The one Secret holds the User's password, the bridge's login and the listener's header.
    password: Option<&'static str>,
    bridge_runs: bool,
    listener_runs: bool,
    has_queue: bool,
    last_good_quota: Option<u64>,
    last_good_factory: Option<u32>,
    /// A resource that is deleted and applied again has a new uid.
    deletions: [u32; 2],
}

impl Declared {
    fn edit_at_random(&mut self, world: &mut World, random: &mut Rng) {
        let (is_faulty, is_deleted, choice) = (random.u8(..3) == 0, random.u8(..4) == 0, random.bool());
        let fault = |field: &'static str| if is_faulty { field } else { "" };
        let limit = random.u32(1..100);
        let mut put = |kind: Kind, name: &str, spec: &str, uid: u32| {
            if is_deleted {
                world.remove(kind, name);
            } else if uid == 0 {
                world.add(kind, name, spec);
            } else {
                world.add_with(kind, name, spec, |it| it["metadata"]["uid"] = format!("{name}-{uid}").into());
            }
        };
        let is_good = !is_faulty && !is_deleted;
        match random.u8(..8) {
            0 => {
                world.add(Broker, "main", &format!("allowAnonymous: {choice}, {}", fault("replicas: 2")));
                self.allows_anonymous = choice;
            }
            1 => {
                let action = if choice { Action::Send } else { Action::Receive };
                let names_factory = random.bool();
                let factory = if names_factory { "connectionFactoryRef: {name: pool}" } else { "" };
                put(User, "app", &format!("permissions: [{{address: work, allow: [{action:?}]}}], {factory}"), 0);
                self.user = if is_deleted { None } else { Some((action, names_factory)) };
            }
            2 => {
                let password = if choice { "one" } else { "two" };
                world.secret("app", &[("username", "app"), ("password", if is_faulty { "\0" } else { password })]);
                if is_deleted {
                    world.remove_secret("app");
                }
                self.password = if is_good { Some(password) } else { None };
            }
            3 => {
                let spec = format!("messagesMaximum: {limit}, {}", fault("bytesMaximum: 100m"));
                put(MessageQuota, "small", &spec, self.deletions[0]);
                self.deletions[0] += u32::from(is_deleted);
                if is_good {
                    self.last_good_quota = Some(limit.into());
                }
            }
            4 => {
                let spec = format!("maxConnections: {limit}, {}", fault("flowControl: {interval: 0s}"));
                put(ConnectionFactory, "pool", &spec, self.deletions[1]);
                self.deletions[1] += u32::from(is_deleted);
                if is_good {
                    self.last_good_factory = Some(limit);
                }
            }
            5 => {
                // The faulty edit also drops the quota, which must not take effect.
                put(Queue, "work", if is_faulty { "errorDestination: none" } else { "quotaRef: {name: small}" }, 0);
                self.has_queue = !is_deleted;
            }
            6 => {
                let target = "target: {address: x, url: 'amqps://far', credentialsSecretRef: {name: app}}";
                let selector = fault("selector: 'a ='");
                put(Bridge, "out", &format!("source: {{address: work}}, {target}, started: {choice}, {selector}"), 0);
                self.bridge_runs = is_good && choice;
            }
            _ => {
                let endpoint = "endpoint: {url: 'https://far', headersSecretRef: {name: app}}";
                let selector = fault("selector: 'a ='");
                put(
                    Listener,
                    "hook",
                    &format!("source: {{address: work}}, {endpoint}, started: {choice}, {selector}"),
                    0,
                );
                self.listener_runs = is_good && choice;
            }
        }
    }
}

#[test]
fn random_edits_and_deletions_never_keep_a_permission_or_lose_a_limit() {
    let verifiers = ["one", "two"].map(|password| (password, verifier_of(password)));
    let mut faults_met = 0;
    for seed in 0..40 {
        let (mut site, mut declared, mut random) = (Site::new(), Declared::default(), Rng::with_seed(seed));
        for step in 0..60 {
            declared.edit_at_random(&mut site.world, &mut random);
            let resolution = site.world.resolve("main");
            site.running = resolution.update.unwrap().resolve(&site.running).unwrap();
            faults_met += resolution.verdicts.iter().filter(|it| it.fault.is_some()).count();
            let (running, at) = (&site.running, format!("seed {seed}, step {step}: {declared:?}"));

            assert!(declared.allows_anonymous || !running.broker.allow_anonymous, "{at}");
            assert_eq!(
                running.users.len(),
                usize::from(declared.user.is_some() && declared.password.is_some()),
                "{at}"
            );
            if let (Some(user), Some((action, names_factory))) = (running.users.first(), declared.user) {
                assert_eq!(user.permissions[0].allow, [action], "{at}");
                let password = verifiers.iter().find(|(_, verifier)| *verifier == user.verifier).map(|it| it.0);
                assert_eq!(password, declared.password, "{at}");
                let allowed = if names_factory { [declared.last_good_factory, Some(0)] } else { [None; 2] };
                assert!(allowed.contains(&site.connection_limit()), "{at}");
                assert_eq!(site.connection_limit().is_some(), names_factory, "{at}");
            }
            for bridge in &running.bridges {
                assert_eq!(bridge.started, declared.bridge_runs && declared.password.is_some(), "{at}");
                let login = &bridge.target.remote.as_ref().unwrap().credentials;
                assert!(login.as_ref().is_none_or(|it| Some(it.password.expose()) == declared.password), "{at}");
            }
            for listener in &running.listeners {
                assert_eq!(listener.started, declared.listener_runs && declared.password.is_some(), "{at}");
                let header = listener.endpoint.headers.get("password");
                assert!(header.is_none_or(|it| Some(it.expose()) == declared.password), "{at}");
            }
            if !running.destinations.is_empty() {
                assert!(declared.has_queue, "{at}");
                let limit = site.queue_limit();
                assert!(limit.is_some() && [declared.last_good_quota, Some(0)].contains(&limit), "{at}");
            }
        }
    }
    assert!(faults_met > 1000, "the edits were too kind to prove anything");
}

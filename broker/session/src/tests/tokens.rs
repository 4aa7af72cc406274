//! Logins by a token of the cluster or of an OpenID provider.

use base64::prelude::*;
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use ring::signature::{Ed25519KeyPair, KeyPair};
use serde_json::{Value, json};
use weir_amqp::condition;
use weir_amqp::frame::{Sasl, SaslCode};
use weir_config::audit::Outcome;
use weir_config::{Action, ClusterIssuer, Oidc, ProviderKeys, TokenHolder, User};

use super::sasl::{greet, init};
use super::{condition_of, orders};
use crate::rig::{AMQP_HEADER, Client, Frame, PASSWORD, Rig, user};

const CLUSTER: &str = "https://cluster.example";
const PROVIDER: &str = "https://provider.example";

struct Key {
    id: &'static str,
    private: Vec<u8>,
}

impl Key {
    fn new(id: &'static str) -> Self {
        Self { id, private: Ed25519KeyPair::generate_pkcs8(&ring::rand::SystemRandom::new()).unwrap().as_ref().into() }
    }

    fn published(&self) -> String {
        let x = BASE64_URL_SAFE_NO_PAD.encode(Ed25519KeyPair::from_pkcs8(&self.private).unwrap().public_key());
        let shared = json!({"kty": "oct", "kid": "shared", "k": BASE64_URL_SAFE_NO_PAD.encode("secret")});
        json!({"keys": [{"kty": "unheard of"}, shared, {"kty": "OKP", "crv": "Ed25519", "kid": self.id, "x": x}]})
            .to_string()
    }

    fn sign(&self, claims: &Value) -> String {
        let header = Header { kid: Some(self.id.into()), ..Header::new(Algorithm::EdDSA) };
        jsonwebtoken::encode(&header, claims, &EncodingKey::from_ed_der(&self.private)).unwrap()
    }
}

struct Site {
    broker: Rig,
    cluster: Key,
    provider: Key,
}

fn holder(login: &str, holder: TokenHolder) -> User {
    User { verifier: None, token_holder: Some(holder), ..user(login, &[Action::Send]) }
}

impl Site {
    fn new() -> Self {
        let site = Self { broker: orders(&[]).0, cluster: Key::new("c1"), provider: Key::new("p1") };
        site.broker.configure(|configuration| {
            configuration.broker.allow_anonymous = false;
            configuration.cluster_issuer = Some(ClusterIssuer { issuer: CLUSTER.into(), keys: site.cluster.published() });
            let settings = json!({"issuer": PROVIDER, "audience": "weir", "groupsClaim": "groups", "clientId": "console", "scopes": []});
            configuration.broker.oidc = Some(serde_json::from_value::<Oidc>(settings).unwrap());
            configuration.users = vec![
                user("ann", &[Action::Send]),
                holder("billing", TokenHolder::ServiceAccount("billing".into())),
                holder("all-ops", TokenHolder::Group("ops".into())),
                holder("boss", TokenHolder::Subject("boss".into())),
            ];
        });
        site.publish(&site.provider);
        site
    }

    fn publish(&self, key: &Key) {
        let note = serde_json::to_vec(&ProviderKeys { issuer: PROVIDER.into(), keys: key.published() }).unwrap();
        self.broker.with_engine(|engine| engine.note_service(ProviderKeys::NOTE.into(), Some(note.into())));
        self.broker.with_frontend(|frontend| frontend.handle_provider_keys());
    }

    fn claims(&self, issuer: &str, subject: &str, changes: Value) -> Value {
        let mut claims =
            json!({"iss": issuer, "sub": subject, "aud": ["weir"], "exp": self.broker.now_ms() / 1000 + 600});
        claims.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        claims
    }

    fn pod_claims(&self, changes: Value) -> Value {
        let namespace = self.broker.with_engine(|engine| engine.configuration().users[1].id.namespace.clone());
        self.claims(CLUSTER, &format!("system:serviceaccount:{namespace}:billing"), changes)
    }

    /// The connection and its user, or else the cause that the audit trail has.
    fn log_in_by(&self, mechanism: &str, response: &str) -> Result<(Client, String), String> {
        let (mut client, _) = greet(&self.broker);
        client.write_sasl(&init(mechanism, Some(response)));
        if client.take_all() != [Frame::Sasl(Sasl::Outcome { code: SaslCode::Ok, data: None })] {
            let mut trail = self.broker.with_engine(|engine| engine.audit_trail());
            trail.sort_by_key(|record| record.last_at_ms);
            self.broker.pass(1);
            return Err(trail.pop().filter(|record| record.outcome == Outcome::Refused).unwrap().result);
        }
        client.write(&AMQP_HEADER);
        client.open(|_| ());
        let anybody = crate::security::Principal::Anonymous;
        let user =
            self.broker.with_frontend(|frontend| frontend.connections(&anybody, 0).items.pop().unwrap().client.user);
        Ok((client, user))
    }

    fn user_of(&self, login: &str, token: &str) -> Result<String, String> {
        let plain = self.log_in_by("PLAIN", &format!("\0{login}\0{token}")).map(|(_, user)| user);
        let bearer = self.log_in_by("XOAUTH2", &format!("user={login}\x01auth=Bearer {token}\x01\x01"));
        assert_eq!(plain, bearer.map(|(_, user)| user));
        plain
    }
}

#[test]
fn token_logs_in_as_the_user_that_is_named_or_else_the_closest_match() {
    let site = Site::new();
    assert_eq!(greet(&site.broker).1, ["SCRAM-SHA-256", "PLAIN", "XOAUTH2"]);
    assert_eq!(site.log_in_by("PLAIN", &format!("\0ann\0{PASSWORD}")).unwrap().1, "ann");
    let pod = site.cluster.sign(&site.pod_claims(json!({})));
    assert_eq!(site.user_of("billing", &pod).unwrap(), "billing");
    assert_eq!(site.user_of("anything", &format!("{pod}\n")).unwrap(), "billing");
    assert_eq!(site.user_of("boss", &pod).unwrap_err(), "the token is not that user's");

    let person = |subject, groups| site.provider.sign(&site.claims(PROVIDER, subject, json!({"groups": groups})));
    assert_eq!(site.user_of("", &person("carl", json!(["a", "/ops"]))).unwrap(), "all-ops");
    assert_eq!(site.user_of("", &person("boss", json!("ops"))).unwrap(), "boss");
    assert_eq!(site.user_of("all-ops", &person("boss", json!("ops"))).unwrap(), "all-ops");
    assert_eq!(site.user_of("", &person("carl", json!(["/other/ops"]))).unwrap_err(), "no User matches the token");
}

#[test]
fn token_that_is_expired_unsigned_forged_or_meant_for_another_is_refused_with_its_cause() {
    let site = Site::new();
    let now = site.broker.now_ms() / 1000;
    let with = |changes| site.cluster.sign(&site.pod_claims(changes));
    let good = site.pod_claims(json!({}));
    let [none, claims] = [json!({"alg": "none"}), good.clone()].map(|it| BASE64_URL_SAFE_NO_PAD.encode(it.to_string()));
    let by_secret = |kid: &str| {
        let header = Header { kid: Some(kid.into()), ..Header::new(Algorithm::HS256) };
        jsonwebtoken::encode(&header, &good, &EncodingKey::from_secret(b"secret")).unwrap()
    };
    let cases = [
        (with(json!({"exp": now})), "the token has expired"),
        (with(json!({"exp": null})), "the token has expired"),
        (with(json!({"nbf": now + 120})), "the token is not valid yet"),
        (with(json!({"aud": "https://kubernetes.default.svc"})), "the token is for another audience"),
        (with(json!({"aud": null})), "the token is for another audience"),
        (with(json!({"iss": "https://other.example"})), "the token is from another issuer"),
        (with(json!({"sub": "system:serviceaccount:other:billing"})), "no User matches the token"),
        (with(json!({"sub": "boss", "groups": ["ops"]})), "no User matches the token"),
        (site.provider.sign(&site.pod_claims(json!({"iss": PROVIDER}))), "no User matches the token"),
        (format!("{none}.{claims}."), "the token is not signed"),
        (Key::new("c1").sign(&good), "the token's signature is wrong"),
        (by_secret("c1"), "the token's signature is wrong"),
        (by_secret("shared"), "the token's key is not one of the cluster's"),
    ];
    for (token, cause) in cases {
        assert_eq!(site.user_of("", &token), Err(cause.into()));
    }
}

#[test]
fn providers_keys_outlast_a_restart_and_one_that_is_withdrawn_is_refused() {
    let (site, next) = (Site::new(), Key::new("p2"));
    let claims = site.claims(PROVIDER, "boss", json!({}));
    site.broker.crash();
    assert_eq!(site.user_of("", &site.provider.sign(&claims)).unwrap(), "boss");
    site.publish(&next);
    assert_eq!(site.user_of("", &next.sign(&claims)).unwrap(), "boss");
    assert!(site.user_of("", &site.provider.sign(&claims)).unwrap_err().contains("not one that the provider has"));
}

#[test]
fn connection_outlives_its_token_and_not_what_let_the_token_in() {
    let edits: [fn(&mut weir_config::Configuration); 4] = [
        |it| it.users.retain(|user| user.login != "all-ops"),
        |it| it.users[2].token_holder = Some(TokenHolder::Group("others".into())),
        |it| it.users[2] = user("all-ops", &[]),
        |it| it.broker.oidc.as_mut().unwrap().audience = "other".into(),
    ];
    for edit in edits {
        let site = Site::new();
        let changes = json!({"groups": ["ops"], "exp": site.broker.now_ms() / 1000 + 2});
        let token = site.provider.sign(&site.claims(PROVIDER, "carl", changes));
        let (mut client, _) = site.log_in_by("PLAIN", &format!("\0\0{token}")).unwrap();
        site.broker.pass(3000);
        site.broker.configure(|configuration| configuration.users[2].permissions.clear());
        assert!(client.connection_error().is_none());
        site.broker.configure(edit);
        assert_eq!(condition_of(client.connection_error()), condition::UNAUTHORIZED_ACCESS);
    }
}

#[test]
fn tenant_cannot_draw_the_logins_of_another_namespace() {
    let site = Site::new();
    site.broker.configure(|configuration| {
        for (namespace, group) in [("aaa", "ops"), ("aaa", "sales"), ("bbb", "sales")] {
            let mut tenant = holder(&format!("{namespace}/{group}"), TokenHolder::Group(group.into()));
            tenant.id.namespace = namespace.into();
            configuration.users.push(tenant);
        }
    });
    let person = |group| site.provider.sign(&site.claims(PROVIDER, "carl", json!({"groups": group})));
    assert_eq!(site.user_of("", &person("ops")).unwrap(), "all-ops");
    assert!(site.user_of("", &person("sales")).unwrap_err().contains("several namespaces"));
    assert_eq!(site.user_of("bbb/sales", &person("sales")).unwrap(), "bbb/sales");
}

#[test]
fn flood_of_failed_logins_is_counted_in_few_entries_and_keeps_no_known_token_out() {
    let site = Site::new();
    let token = site.cluster.sign(&site.pod_claims(json!({})));
    site.user_of("", &token).unwrap();
    let entries = || site.broker.with_engine(|engine| engine.applied().index);
    let before = entries();
    for _ in 0..300 {
        greet(&site.broker).0.write_sasl(&init("XOAUTH2", Some("auth=Bearer wrong")));
    }
    assert_eq!(site.user_of("", &token).unwrap(), "billing");
    site.broker.pass(1000);
    assert!(entries() - before < 40);
    let trail = site.broker.with_engine(|engine| engine.audit_trail());
    assert_eq!(trail.iter().filter(|it| it.outcome == Outcome::Refused).map(|it| it.times).sum::<u64>(), 300);
}

//! Backups, a restore, a standby and logins by token.

use weir_api::Kind::{Broker, User};
use weir_config::TokenHolder;

use crate::world::World;

const BUCKET: &str = "to: 's3://backups/weir', credentialsSecretRef: {name: s3}";

fn with_broker(spec: &str) -> World {
    let mut world = World::new();
    world.add(Broker, "main", spec).secret("s3", &[("AWS_ACCESS_KEY_ID", "id\n"), ("AWS_SECRET_ACCESS_KEY", "key\n")]);
    world
}

#[test]
fn bucket_keys_lose_the_newline_of_their_file() {
    let backup = with_broker(&format!("backup: {{schedule: '0 2 * * *', {BUCKET}}}")).configuration().broker.backup;
    let credentials = backup.unwrap().to.credentials.unwrap();
    assert_eq!((credentials.access_key_id.as_str(), credentials.secret_access_key.expose()), ("id", "key"));
}

#[test]
fn bad_setting_is_named() {
    for (spec, field) in [
        (format!("backup: {{schedule: nightly, {BUCKET}}}"), "spec.backup.schedule"),
        (format!("backup: {{schedule: '0 2 * * *', {BUCKET}, endpoint: 'minio:9000'}}"), "spec.backup.endpoint"),
        ("backup: {schedule: '0 2 * * *', to: 's3://backups'}".into(), "spec.backup.credentialsSecretRef"),
        ("backup: {schedule: '0 2 * * *', to: 'gs://backups'}".into(), "spec.backup.to"),
        ("restoreFrom: {from: backups}".into(), "spec.restoreFrom.from"),
        ("standbyOf: {url: 'amqp://main.example.com'}".into(), "spec.standbyOf.url"),
        ("oidc: {issuer: 'http://login.example.com'}".into(), "spec.oidc.issuer"),
    ] {
        assert_eq!(with_broker(&spec).verdict("main").fault.map(|fault| fault.field), Some(field.into()), "{spec}");
    }
}

#[test]
fn user_with_a_token_needs_no_secret_and_has_no_password() {
    let mut world = with_broker("oidc: {issuer: 'https://login.example.com'}");
    world.add(User, "app", "serviceAccountName: billing").add(User, "ops", "oidc: {group: operators}");
    let users = world.configuration().users;
    let logins: Vec<_> = users.iter().map(|user| (user.token_holder.clone(), user.verifier.is_some())).collect();
    let holders = [TokenHolder::ServiceAccount("billing".into()), TokenHolder::Group("operators".into())];
    assert_eq!(logins, holders.map(|holder| (Some(holder), false)));
}

//! A Broker's backups, its restore and its primary.

use weir_config::{self as config, S3_SCHEME};

use super::{Fault, scope::Scope, secrets::NamedSecret, values};
use crate::{Backup, BucketAccess, StandbyOf};

/// The names that tools and charts give these keys. The first of each is the one in the manual.
const ACCESS_KEY_ID: [&str; 4] = ["AWS_ACCESS_KEY_ID", "accessKeyId", "accessKey", "username"];
const SECRET_ACCESS_KEY: [&str; 4] = ["AWS_SECRET_ACCESS_KEY", "secretAccessKey", "secretKey", "password"];
const SESSION_TOKEN: &str = "AWS_SESSION_TOKEN";

pub(super) fn backup(scope: &Scope, spec: &Backup) -> Result<config::Backup, Fault> {
    config::Backup::next_time_ms(&spec.schedule, 0).map_err(|cause| Fault::invalid("spec.backup.schedule", cause))?;
    let to = location(scope, &spec.to, &spec.bucket, ["spec.backup", "to"])?;
    Ok(config::Backup { schedule: spec.schedule.clone(), to, keep: spec.keep })
}

pub(super) fn restore_from(scope: &Scope) -> Result<Option<config::Restore>, Fault> {
    let Some(spec) = &scope.broker.spec.restore_from else { return Ok(None) };
    let is_done = scope.broker.status.as_ref().and_then(|status| status.restore.as_ref()).is_some_and(|it| it.done);
    match location(scope, &spec.from, &spec.bucket, ["spec.restoreFrom", "from"]) {
        Ok(from) => Ok(Some(config::Restore { from, backup: spec.backup.clone() })),
        // The Secret may well be deleted once it has served.
        Err(_) if is_done => Ok(None),
        Err(fault) => Err(fault),
    }
}

fn location(
    scope: &Scope,
    url: &str,
    access: &BucketAccess,
    [parent, leaf]: [&str; 2],
) -> Result<config::BackupLocation, Fault> {
    let field = |name: &str| format!("{parent}.{name}");
    let mut location = config::BackupLocation::at(url).map_err(|cause| Fault::invalid(field(leaf), cause))?;
    if !url.starts_with(S3_SCHEME) {
        if !location.url.starts_with('/') {
            return Err(Fault::invalid(field(leaf), "must be s3://bucket/prefix, or a folder's absolute path"));
        }
        if *access != BucketAccess::default() {
            return Err(Fault::invalid(parent, "is a folder, which has no credentialsSecretRef, endpoint or region"));
        }
        return Ok(location);
    }
    let missing = || Fault::invalid(field("credentialsSecretRef"), "is required for a bucket");
    let reference = access.credentials_secret_ref.as_ref().ok_or_else(missing)?;
    let secret = scope.secret(&scope.key.namespace, &reference.name, &field("credentialsSecretRef"))?;
    let mut credentials = config::BucketCredentials {
        access_key_id: first_of(&secret, ACCESS_KEY_ID)?.into(),
        secret_access_key: config::Secret::new(first_of(&secret, SECRET_ACCESS_KEY)?),
        session_token: None,
    };
    if secret.has(SESSION_TOKEN) {
        credentials.session_token = Some(config::Secret::new(secret.text(SESSION_TOKEN)?.trim()));
    }
    // A request is signed with the key and does not carry it, but it does carry a session's token.
    match &access.endpoint {
        Some(url) if credentials.session_token.is_some() => {
            _ = values::require_private_url(url, "http", &field("endpoint"))?
        }
        Some(url) => _ = values::url_is_secure(url, "http", &field("endpoint"))?,
        None => {}
    }
    if secret.has("ca.crt") {
        location.authority = Some(secret.authority()?);
    }
    let (endpoint, region) = (access.endpoint.clone(), access.region.clone());
    Ok(config::BackupLocation { endpoint, region, credentials: Some(credentials), ..location })
}

/// No key has white space, and a file's last newline often comes into a Secret.
fn first_of<'a>(secret: &NamedSecret<'a>, keys: [&str; 4]) -> Result<&'a str, Fault> {
    secret.credential(keys.into_iter().find(|key| secret.has(key)).unwrap_or(keys[0])).map(str::trim)
}

pub(super) fn standby_of(scope: &Scope, spec: &StandbyOf) -> Result<config::Remote, Fault> {
    if scope.broker.spec.members != 1 {
        return Err(Fault::invalid("spec.standbyOf", "a standby has one member"));
    }
    let is_secure = values::require_private_url(&spec.url, "amqp", "spec.standbyOf.url")?;
    let namespace = &scope.key.namespace;
    let tls = scope.client_tls(namespace, spec.tls.as_ref(), is_secure, "spec.standbyOf.tls")?;
    let mut remote = config::Remote { url: spec.url.clone(), credentials: None, tls, refuse_cleartext_password: true };
    if let Some(reference) = &spec.credentials_secret_ref {
        let secret = scope.secret(namespace, &reference.name, "spec.standbyOf.credentialsSecretRef")?;
        let (username, password) = (secret.credential("username")?.into(), secret.credential("password")?);
        remote.credentials = Some(config::Credentials { username, password: config::Secret::new(password) });
        if is_secure && remote.tls.authority.is_none() && secret.has("ca.crt") {
            remote.tls.authority = Some(secret.authority()?);
            // The operator issues a certificate for the name inside the cluster, which another site does not dial.
            if remote.tls.server_name.is_none() && secret.has("host") && secret.has("truststore.jks") {
                remote.tls.server_name = Some(secret.text("host")?.into());
            }
        }
    }
    Ok(remote)
}

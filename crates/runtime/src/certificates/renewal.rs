//! The leader's upkeep of the two Secrets.

use std::convert::Infallible;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::api::PostParams;
use serde_json::{Value, json};
use tokio::task::spawn_blocking;
use tokio::time::{sleep, timeout};

use super::issue::{Pair, expiry};
use super::{MANAGED_BY, Secrets, Stored};
use crate::Causes;
use crate::watch::Source;

const CHECK_INTERVAL: Duration = Duration::from_mins(1);
/// Also the least time between two writes, in which the watch catches up with the first.
const RETRY: Duration = Duration::from_secs(1);

#[derive(Debug, thiserror::Error)]
enum RenewalError {
    #[error("failed to make a certificate")]
    Issue(#[from] rcgen::Error),
    #[error("failed to make a key")]
    Thread(#[from] tokio::task::JoinError),
    #[error("failed to write the Secret {name}")]
    Write { name: String, source: Box<kube::Error> },
}

pub(super) async fn run(mut secrets: Secrets) -> Infallible {
    if secrets.flags.disable_cert_manager_controller {
        return std::future::pending().await;
    }
    secrets.ca.listed().await;
    secrets.pair.listed().await;
    loop {
        match renew(&secrets).await {
            Ok(false) => drop(timeout(CHECK_INTERVAL, secrets.changed()).await),
            Ok(true) => sleep(RETRY).await,
            Err(error) => {
                tracing::warn!(error = %Causes(&error), "failed to renew the certificates; trying again");
                sleep(RETRY).await;
            }
        }
    }
}

/// True if a Secret was written.
async fn renew(secrets: &Secrets) -> Result<bool, RenewalError> {
    let (now, algorithm) = (Timestamp::now(), secrets.flags.tls_key_algorithm);
    let due = now + secrets.flags.renew_before;
    let (stored_ca, stored_pair) = (secrets.ca.only(), secrets.pair.only());
    let (ca, ca_written) = match &stored_ca {
        Some(stored) if !stored.managed || stored.pair.lasts_until(due) => (stored.pair.clone(), false),
        _ => {
            let previous = stored_ca.as_ref().map(|stored| stored.pair.clone());
            let ca = spawn_blocking(move || Pair::authority(previous.as_ref(), algorithm, now)).await??;
            write(secrets, &secrets.ca_name, stored_ca.as_ref(), &ca).await?;
            (ca, true)
        }
    };
    let is_good = |pair: &Pair| {
        pair.serving().is_ok_and(|key| {
            secrets.is_trusted(ca.certificates.as_bytes(), &key, now)
                && key.cert.first().map_or(0, expiry) > due.as_second()
        })
    };
    if stored_pair.as_ref().is_some_and(|stored| !stored.managed || is_good(&stored.pair)) {
        return Ok(ca_written);
    }
    let (names, issuer) = (secrets.names.clone(), ca.clone());
    let pair = spawn_blocking(move || issuer.issue(&names, algorithm, now)).await??;
    // Without this, a CA that is not ours and has expired would have a new certificate written every second.
    if !is_good(&pair) {
        tracing::warn!(secret = secrets.ca_name, "this CA cannot issue a valid certificate");
        return Ok(ca_written);
    }
    write(secrets, &secrets.pair_name, stored_pair.as_ref(), &pair).await?;
    Ok(true)
}

/// Fails if the Secret is no longer the one that was judged.
async fn write(secrets: &Secrets, name: &str, judged: Option<&Stored>, pair: &Pair) -> Result<(), RenewalError> {
    let source = Source::of::<Secret>().within(&secrets.process.identity().namespace);
    let api = source.api(secrets.process.client());
    let bytes = |text: &str| ByteString(text.into());
    let data = json!({"tls.crt": bytes(&pair.certificates), "tls.key": bytes(&pair.key)});
    let written = match judged {
        // An update, because the cleanup controller has no right to patch.
        Some(judged) => {
            async {
                let mut secret = api.get(name).await?;
                secret.metadata.resource_version = Some(judged.resource_version.clone());
                let entries = secret.data.as_object_mut().map(|fields| fields.entry("data").or_insert(json!({})));
                if let Some((Value::Object(entries), Value::Object(new))) = entries.zip(Some(data)) {
                    entries.extend(new);
                }
                api.replace(name, &PostParams::default(), &secret).await
            }
            .await
        }
        None => {
            let mut secret = source.new_object(name).data(json!({"type": "kubernetes.io/tls", "data": data}));
            secret.metadata.labels = Some([(MANAGED_BY.0.into(), MANAGED_BY.1.into())].into());
            api.create(&PostParams::default(), &secret).await
        }
    };
    written.map_err(|source| RenewalError::Write { name: name.into(), source: Box::new(source) })?;
    tracing::info!(secret = name, "wrote a new certificate");
    Ok(())
}

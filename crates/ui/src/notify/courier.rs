//! Makes one destination's requests. Its address and credentials are secret, so no error repeats them or a reply.

use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use ephor_lookup::{HttpCall, Method};
use ephor_runtime::Causes;
use ephor_runtime::outbound::{Outbound, OutboundError};
use jiff::Timestamp;
use kube::Client;
use parking_lot::Mutex;
use percent_encoding::percent_decode_str;
use serde_json::{Map, Value};
use tokio::time::{Instant, timeout};
use url::Url;

use super::bodies;
use super::notice::Notice;
use super::queue::Failure;
use super::settings::{Destination, Settings, merge, without_value};
use crate::config;
use crate::labels::Labels;

const TIMEOUT: Duration = Duration::from_secs(30);
/// Secrets and files are read again after this long, and after any failure.
const TRUSTED_FOR: Duration = Duration::from_secs(60);
/// The keys of a Secret that count.
const SECRET_KEYS: [&str; 8] = ["webhook", "host", "channel", "username", "password", "apiKey", "token", "typelessApi"];

pub(super) struct Courier {
    pub(super) destination: Destination,
    outbound: Arc<Outbound>,
    client: Client,
    access: Mutex<Option<Arc<Access>>>,
}

/// The settings with all that they refer to.
struct Access {
    settings: Settings,
    roots: Option<String>,
    since: Instant,
}

impl Courier {
    pub(super) fn new(destination: Destination, outbound: Arc<Outbound>, client: Client) -> Self {
        Courier { destination, outbound, client, access: Mutex::default() }
    }

    /// Without any notice, it sends a heartbeat.
    pub(super) async fn send(&self, notices: &[Arc<Notice>]) -> Result<(), Failure> {
        let late = |_| Err(format!("there was no answer in {TIMEOUT:?}"));
        let problem = match timeout(TIMEOUT, self.post(notices)).await.unwrap_or_else(late) {
            Ok(200..300) => return Ok(()),
            // These are about the body. Whatever else is wrong can be mended while the results wait.
            Ok(status @ (400 | 413 | 422)) => return Err(Failure::Refused(format!("the answer was {status}"))),
            Ok(500) => return Err(Failure::Choked("the answer was 500".into())),
            Ok(status) => format!("the answer was {status}"),
            Err(problem) => problem,
        };
        *self.access.lock() = None;
        Err(Failure::Unavailable(problem))
    }

    async fn post(&self, notices: &[Arc<Notice>]) -> Result<u16, String> {
        let known = self.access.lock().clone().filter(|access| access.since.elapsed() < TRUSTED_FOR);
        let access = match known {
            Some(access) => access,
            None => Arc::new(self.read_access().await?),
        };
        *self.access.lock() = Some(Arc::clone(&access));
        let (kind, settings, now) = (self.destination.kind, &access.settings, Timestamp::now());
        let url = Url::parse(&bodies::address(kind, settings, now)).map_err(|_| NO_URL)?;
        let call = HttpCall {
            method: Method::Post,
            headers: headers(settings, &url),
            url: url.into(),
            body: Some(bodies::body(kind, settings, notices, now).to_string()),
            ca_bundle: access.roots.clone(),
        };
        self.outbound.deliver(&call).await.map(|status| status.as_u16()).map_err(without_address)
    }

    async fn read_access(&self) -> Result<Access, String> {
        let mut layers = Vec::new();
        for values in &self.destination.layers {
            let field = |name: &str| values.get(name).and_then(Value::as_str).filter(|text| !text.is_empty());
            layers.push(values.clone());
            if let Some(name) = field("secretRef") {
                let keys = config::secret(&self.client, name).await.map_err(|error| Causes(&error).to_string())?;
                layers.push(secret_layer(keys.into_iter().map(|(key, value)| (key, value.into()))));
            }
            if let Some(path) = field("mountedSecret") {
                let keys: Map<_, _> = serde_json::from_str(&read(path).await?)
                    .map_err(|error| format!("{path} is no JSON object, from line {}", error.line()))?;
                layers.push(secret_layer(keys));
            }
        }
        let settings: Settings = serde_path_to_error::deserialize(Value::Object(merge(layers.into_iter())))
            .map_err(|error| format!("the Secret's key {}: {}", error.path(), without_value(error.inner())))?;
        let roots = if settings.certificate.is_empty() { None } else { Some(read(&settings.certificate).await?) };
        Ok(Access { settings, roots, since: Instant::now() })
    }
}

const NO_URL: &str = "its webhook or host is missing, or is no http or https URL";

async fn read(path: &str) -> Result<String, String> {
    tokio::fs::read_to_string(path).await.map_err(|error| format!("failed to read {path}: {error}"))
}

/// A value that was made with `echo` or from a file ends in a newline, which no URL or header can hold.
fn secret_layer(keys: impl IntoIterator<Item = (String, Value)>) -> Map<String, Value> {
    let typed = |(key, value): (String, Value)| {
        let value = match value.as_str().map(|text| text.trim_end_matches(['\r', '\n'])) {
            Some(text) if key == "typelessApi" => text.parse().map_or_else(|_| text.into(), Value::Bool),
            Some(text) => text.into(),
            None => value,
        };
        (key, value)
    };
    keys.into_iter().filter(|(key, _)| SECRET_KEYS.contains(&key.as_str())).map(typed).collect()
}

fn headers(settings: &Settings, url: &Url) -> Labels {
    let basic = |pair: &[u8]| format!("Basic {}", STANDARD.encode(pair));
    let Settings { token, api_key, username, password, .. } = settings;
    let in_url = format!("{}:{}", url.username(), url.password().unwrap_or_default());
    let ways = [
        (!token.is_empty()).then(|| token.clone()),
        (!api_key.is_empty()).then(|| format!("ApiKey {api_key}")),
        (!username.is_empty()).then(|| basic(format!("{username}:{password}").as_bytes())),
        (in_url != ":").then(|| basic(&percent_decode_str(&in_url).collect::<Vec<_>>())),
    ];
    let fixed = [("content-type", "application/json; charset=utf-8"), ("user-agent", "Policy-Reporter")];
    let mut headers = Labels::from(fixed.map(|(name, value)| (name.into(), value.into())));
    headers.extend(settings.headers.iter().map(|(name, value)| (name.to_ascii_lowercase(), value.clone())));
    headers.extend(ways.into_iter().flatten().next().map(|value| ("authorization".into(), value)));
    headers
}

fn without_address(error: OutboundError) -> String {
    match error {
        OutboundError::NoUrl(_) => NO_URL.into(),
        OutboundError::NotAllowed(_) => "its address is not on httpAllowlist".into(),
        OutboundError::BlockedName { .. } | OutboundError::BlockedAddress { .. } => {
            "its address is on httpBlocklist".into()
        }
        OutboundError::CaBundle => "its certificate file holds no PEM certificate".into(),
        OutboundError::TooLarge(most) => format!("its answer was longer than {most} bytes"),
        other => Causes(&other).to_string(),
    }
}

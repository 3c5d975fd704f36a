//! Sigstore's services as a verifier sees them: whom to trust, and what each must have said.

pub(crate) mod identity;
pub(crate) mod sct;
pub(crate) mod tlog;
mod tuf;

use std::sync::Arc;
use std::time::{Duration, Instant};

use ephor_lookup::image::{Hash, TrustedRoot};
use rustls_pki_types::SubjectPublicKeyInfoDer;
use rustls_pki_types::pem::PemObject;
use serde_json::Value;
use tokio::sync::Mutex;

use crate::cache::{Cache, fingerprint};
use crate::certificate::{Authority, Certificate, Period};
use crate::key::{Key, hash, unindented};
use crate::web::Web;
use crate::{Result, list_at, read_base64, read_json, text_at};

const MOST_INLINE_BYTES: usize = 1 << 20;
const REFRESH_AFTER: Duration = Duration::from_hours(1);
/// While a TUF repository is away, its last root serves for this long, and it is asked again at this pace.
const GRACE: Duration = Duration::from_hours(24);
const RETRY_AFTER: Duration = Duration::from_mins(1);

/// The content of a `trusted_root.json`.
#[derive(Default)]
pub(crate) struct Root {
    pub(crate) fulcio: Vec<Authority>,
    pub(crate) timestamps: Vec<Authority>,
    pub(crate) rekor: Vec<Log>,
    pub(crate) ct: Vec<Log>,
}

#[derive(Clone)]
pub(crate) struct Log {
    id: Vec<u8>,
    key: Key,
    period: Period,
}

/// The trusted roots that are in use.
pub(crate) struct Roots {
    web: Web,
    default: TrustedRoot,
    /// One lock for each TUF repository, so that requests share a download and wait for no other.
    downloads: Cache<Arc<Mutex<Option<Held>>>>,
}

struct Held {
    root: Arc<Root>,
    fetched: Instant,
    due: Instant,
}

impl Roots {
    pub(crate) fn new(web: Web, default: TrustedRoot) -> Self {
        Roots { web, default, downloads: Cache::new(100, Duration::MAX) }
    }

    pub(crate) async fn get(&self, source: &TrustedRoot) -> Result<Arc<Root>> {
        let source = if *source == TrustedRoot::Process { &self.default } else { source };
        let (mirror, first, location) = match source {
            TrustedRoot::Inline(text) if text.len() > MOST_INLINE_BYTES => {
                return Err(format!("the trusted root exceeds the limit of {MOST_INLINE_BYTES} bytes").into());
            }
            TrustedRoot::Inline(text) => return Root::read(text.as_bytes()).map(Arc::new),
            TrustedRoot::Tuf { mirror, root, root_location } => (&**mirror, &**root, &**root_location),
            TrustedRoot::Process => ("", "", ""),
        };
        let key = fingerprint(source);
        let slot = self.downloads.get(&key).unwrap_or_default();
        self.downloads.insert(key, 0, Arc::clone(&slot));
        let mut slot = slot.lock().await;
        let now = Instant::now();
        let mut last = None;
        if let Some(held) = slot.as_mut().filter(|held| held.fetched.elapsed() < GRACE) {
            if now < held.due {
                return Ok(Arc::clone(&held.root));
            }
            // Set before the download, which a deadline may cut short.
            held.due = now + RETRY_AFTER;
            last = Some(Arc::clone(&held.root));
        }
        match tuf::download(&self.web, mirror, first, location).await.map(Arc::new) {
            Ok(root) => Ok(Arc::clone(&slot.insert(Held { root, fetched: now, due: now + REFRESH_AFTER }).root)),
            Err(error) => last.ok_or(error.unavailable().within("failed to get the trusted root from TUF")),
        }
    }
}

impl Root {
    fn read(text: &[u8]) -> Result<Self> {
        let root: Value = read_json("the trusted root", text)?;
        if !text_at(&root, "/mediaType").starts_with("application/vnd.dev.sigstore.trustedroot") {
            return Err("the trusted root does not have a trusted root's mediaType".into());
        }
        let authorities = |list| list_at(&root, list).iter().map(read_authority).collect::<Result<Vec<_>>>();
        // A log with a newer kind of key must not put the others out of use.
        let logs = |list| list_at(&root, list).iter().filter_map(|log| Log::read(log).ok()).collect();
        Ok(Root {
            fulcio: authorities("/certificateAuthorities")?,
            timestamps: authorities("/timestampAuthorities")?,
            rekor: logs("/tlogs"),
            ct: logs("/ctlogs"),
        })
    }
}

impl Log {
    /// A log's ID is the hash of its key.
    pub(crate) fn from_pem(pem: &str) -> Result<Vec<Self>> {
        let keys: Vec<_> = SubjectPublicKeyInfoDer::pem_slice_iter(unindented(pem).as_bytes()).flatten().collect();
        if keys.is_empty() {
            return Err("no public key of a log found in the PEM text".into());
        }
        let log =
            |der: &[u8]| Ok(Log { id: hash(Hash::Sha256, der), key: Key::from_der(der)?, period: Period::default() });
        keys.iter().map(|der| log(der)).collect()
    }

    fn read(log: &Value) -> Result<Self> {
        Ok(Log {
            id: read_base64("a log's ID", text_at(log, "/logId/keyId"))?,
            key: Key::from_der(&read_base64("a log's key", text_at(log, "/publicKey/rawBytes"))?)?,
            period: read_period(log.pointer("/publicKey/validFor"))?,
        })
    }
}

fn read_authority(authority: &Value) -> Result<Authority> {
    let certificates = read_certificates(list_at(authority, "/certChain/certificates"))?;
    Ok(Authority { certificates, period: read_period(authority.get("validFor"))? })
}

/// A list of `{"rawBytes": <base64>}`.
pub(crate) fn read_certificates(list: &[Value]) -> Result<Vec<Certificate>> {
    list.iter().map(|entry| Certificate::from_der(read_base64("a certificate", text_at(entry, "/rawBytes"))?)).collect()
}

fn read_period(period: Option<&Value>) -> Result<Period> {
    period.map_or(Ok(Period::default()), |period| read_json("validFor", period.to_string().as_bytes()))
}

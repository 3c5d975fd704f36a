//! What an evaluation may ask of the outside world, and the answers it was given.
//!
//! Interpreters are synchronous and do no I/O. One that needs outside data asks its [`Answers`]; on
//! [`Miss::Needed`] it stops, the caller fetches the data, adds it, and runs the rule again. The clock and the random
//! seed are fixed for the whole request, so every run takes the same path and asks the same questions.

pub mod image;

pub mod trace;

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use ephor_json::{Document, Json};
use jiff::Timestamp;

use self::trace::{Recording, Tracer};

/// How many lookups one request may wait for.
const MOST_LOOKUPS: usize = 256;

/// One question to the outside world. Each variant says what its answer looks like.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Lookup {
    /// The Namespace that a request is in, or null. A controller may answer from its watch.
    Namespace { name: String },
    /// A ConfigMap that a classic context entry names, or null. A controller may answer from a cache.
    ConfigMap { namespace: String, name: String },
    /// The API server's JSON reply to a classic `apiCall`. The path starts with `/`, has no `..`, and may have a query.
    Api { method: Method, path: String, body: Option<String> },
    /// `{"roles": [<namespace>:<name>], "clusterRoles": [<name>]}`: what bindings give to this requester.
    Roles { username: String, groups: Vec<String> },
    /// An object, or null if there is none.
    Get { collection: Collection, name: String },
    /// A list with `items`, of the objects that have all these labels.
    List { collection: Collection, labels: BTreeMap<String, String> },
    /// The API server's reply to a create of this JSON text.
    Create { collection: Collection, body: String },
    /// `{"resource": <plural>, "namespaced": <bool>}` for a kind.
    Resource { api_version: String, kind: String },
    /// A table that holds the kind's schema, as `ephor_policy::Schemas` makes them, or null if there is no such kind.
    Schema { api_version: String, kind: String },
    /// A list of `{"group", "version", "resource", "namespaced"}` for the served types that these globs match. `kind`
    /// is the parent's for a subresource, whose `resource` is `<plural>/<subresource>`.
    ResourceTypes { group: String, version: String, kind: String, subresource: String },
    /// `{"status": <code>, "body": <text>}`, whatever the status.
    Http(HttpCall),
    /// A GlobalContextEntry's value, or null if there is no such entry. An empty projection means the whole value.
    GlobalContext { name: String, projection: String },
    /// An image's manifest and configuration, in the shape of CEL's `image.GetMetadata`.
    Image(image::Image),
    /// The digest that a reference stands for, as a string. For an index it is the index's own.
    Digest(image::Image),
    /// `{"verified": true, "cached": <bool>, "statements": [...]}`, or `{"verified": false, "reason": <text>}`. A
    /// failure means that the check could not be made. Statements come with an attestation only: those of its type, each
    /// an object with `predicateType` and `predicate`.
    Verify(Box<image::Verification>),
    /// The JSON in an image's first referrer of this type, whoever made it, or null. The reference has a digest.
    Referrer { image: image::Image, artifact_type: String },
    /// `{"verified": true, "signer": <the certificate's subject, or empty>}`, or `{"verified": false, "reason": <text>}`.
    BlobSignature(Box<image::BlobSignature>),
    /// The layers of an artifact, each as base64. The reference has a digest.
    Layers(image::Image),
    /// The IP addresses that a host name resolves to, as a list of strings.
    Addresses { host: String },
}

impl Lookup {
    /// Whether it is about images or signatures.
    pub fn is_for_registries(&self) -> bool {
        use Lookup::{BlobSignature, Digest, Image, Layers, Referrer, Verify};
        matches!(self, Image(_) | Digest(_) | Verify(_) | Referrer { .. } | BlobSignature(_) | Layers(_))
    }
}

/// The objects of one resource type. Any part may come from a policy or a request, so none is safe in a URL as it is.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Collection {
    pub api_version: String,
    /// The plural, optionally followed by `/<subresource>`.
    pub resource: String,
    /// Empty for a cluster-scoped type, or for all namespaces.
    pub namespace: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct HttpCall {
    pub method: Method,
    pub url: String,
    pub headers: BTreeMap<String, String>,
    pub body: Option<String>,
    /// PEM certificates that replace the system's roots.
    pub ca_bundle: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Method {
    Get,
    Post,
}

/// Why a lookup has no answer. The interpreter puts its own prefix before the text.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Failure {
    /// The API server said 401 or 403.
    Forbidden(String),
    /// Nothing here can answer this kind of question. A classic context entry then defines nothing.
    NoSource,
    Other(String),
}

impl fmt::Display for Failure {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Failure::Forbidden(cause) => write!(formatter, "permission denied: {cause}"),
            Failure::NoSource => formatter.write_str("there is no source for it here"),
            Failure::Other(cause) => formatter.write_str(cause),
        }
    }
}

impl std::error::Error for Failure {}

pub type Answer = Result<Arc<Document>, Failure>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Miss {
    /// Nobody has asked yet. This is no error: `||`, `all` and defaults must not absorb it.
    Needed(Box<Lookup>),
    Failed(Failure),
}

/// All that one request knows of the world.
#[derive(Debug)]
pub struct Answers {
    known: HashMap<Lookup, Answer>,
    /// The answer to every other question, once no more can be fetched.
    rest: Option<Failure>,
    now: Timestamp,
    seed: u64,
    step_limit: u64,
    out_of_steps: AtomicBool,
    recording: Option<Box<Mutex<Recording>>>,
}

impl Answers {
    pub fn new(now: Timestamp, seed: u64) -> Self {
        Answers {
            known: HashMap::new(),
            rest: None,
            now,
            seed,
            step_limit: u64::MAX,
            out_of_steps: AtomicBool::new(false),
            recording: None,
        }
    }

    /// Evaluations with these answers leave a trace, which [`Tracer::take`] gives.
    #[must_use]
    pub fn traced(self) -> Self {
        Answers { recording: Some(Box::default()), ..self }
    }

    #[inline]
    pub fn tracer(&self) -> Tracer<'_> {
        Tracer(self.recording.as_deref())
    }

    pub fn get(&self, lookup: Lookup) -> Result<Json<'_>, Miss> {
        self.tracer().asked(&lookup);
        match self.known.get(&lookup) {
            Some(Ok(document)) => Ok(document.root()),
            Some(Err(failure)) => Err(Miss::Failed(failure.clone())),
            None => Err(self.rest.clone().map_or_else(|| Miss::Needed(Box::new(lookup)), Miss::Failed)),
        }
    }

    pub fn insert(&mut self, lookup: Lookup, answer: Answer) {
        self.known.insert(lookup, answer);
    }

    /// From now on, whatever has no answer yet fails with this, so no rule stops again.
    pub fn close(&mut self, failure: Failure) {
        self.rest = Some(failure);
    }

    /// Whether one more lookup may be fetched. At the limit, it closes.
    pub fn admit_lookup(&mut self) -> bool {
        if self.known.len() >= MOST_LOOKUPS {
            self.close(Failure::Other(format!("the limit of {MOST_LOOKUPS} lookups for one request is reached")));
        }
        self.rest.is_none()
    }

    /// For when the next policy calls with other credentials than the last.
    pub fn forget_replies_of_services(&mut self) {
        self.known.retain(|lookup, answer| !matches!((lookup, answer), (Lookup::Http(_), Ok(_))));
    }

    pub fn forget(&mut self, lookup: &Lookup) {
        self.known.remove(lookup);
    }

    /// Everything that was asked, which is what the results depend on.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&Lookup, &Answer)> {
        self.known.iter()
    }

    pub fn now(&self) -> Timestamp {
        self.now
    }

    /// The seed of every random value in this request.
    pub fn seed(&self) -> u64 {
        self.seed
    }

    /// Lowers the interpreters' own limit on steps. A controller tries a small limit first, and so finds the few
    /// evaluations that need a thread of their own.
    pub fn limit_steps(&mut self, steps: u64) {
        (self.step_limit, self.out_of_steps) = (steps, AtomicBool::new(false));
    }

    /// The steps that an interpreter with this limit of its own may take.
    pub fn steps_up_to(&self, own: usize) -> usize {
        usize::try_from(self.step_limit).map_or(own, |limit| limit.min(own))
    }

    /// An interpreter calls this when it has spent its steps, since the error itself may be absorbed.
    pub fn note_out_of_steps(&self) {
        self.out_of_steps.store(true, Ordering::Relaxed);
    }

    /// Whether that has happened since the limit was set.
    pub fn ran_out_of_steps(&self) -> bool {
        self.out_of_steps.load(Ordering::Relaxed)
    }
}

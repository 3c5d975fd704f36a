//! The policy core: compiles every policy kind to rules, and evaluates them. It does no I/O and reads no clock.
//!
//! [`Policy::compile`] turns an object into rules, once. A [`PolicySet`] binds policies to their exceptions and finds
//! those that may match a request. [`evaluate`] is the one entry point of admission, scans and the command line.
//!
//! ```
//! use std::sync::Arc;
//!
//! use ephor_json::{Arena, Json};
//! use ephor_lookup::Answers;
//! use ephor_policy::{Operation, Options, Origin, Policy, PolicySet, Request, Stage, evaluate};
//!
//! let arena = Arena::new();
//! let policy = Json::parse(&arena, r#"{
//!     "apiVersion": "policies.kyverno.io/v1", "kind": "ValidatingPolicy", "metadata": {"name": "no-host-network"},
//!     "spec": {
//!         "matchConstraints": {"resourceRules": [
//!             {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"], "operations": ["CREATE"]}
//!         ]},
//!         "validations": [{"expression": "object.spec.?hostNetwork.orValue(false) == false"}]
//!     }
//! }"#)?;
//! let policy = Policy::compile(policy, &Options::default()).expect("a known kind");
//! let policies = PolicySet::new([Arc::new(policy)], []);
//!
//! let pod = Json::parse(&arena, r#"{"apiVersion": "v1", "kind": "Pod", "spec": {"hostNetwork": true}}"#)?;
//! let request = Request::simulate(&arena, pod, "pods", Operation::Create, Origin::Scan);
//! let answers = Answers::new(jiff::Timestamp::UNIX_EPOCH, 0);
//! let active = policies.candidates(&request)[0];
//! let response = evaluate(active, Stage::Validate, &request, &answers, &arena).expect("no lookup is needed");
//! assert!(response.results[0].denies());
//! # Ok::<(), serde_json::Error>(())
//! ```

pub mod annotations;
mod candidates;
mod cel;
mod classic;
mod dry_run;
mod evaluate;
mod exception;
mod generated;
mod go_type;
mod images;
mod kind;
mod matcher;
mod narrowest;
mod outcome;
mod patch;
mod policy;
mod problem;
mod report;
mod request;
mod rule;
mod scans;
mod schedule;
mod schema;
mod set;
mod stored;
mod translation;
mod upkeep;
mod webhook;

pub use annotations::Mode;
pub use candidates::Candidates;
pub use classic::{Accounts, WriteVerdict, check_write};
pub use ephor_jmespath::image::DefaultRegistry;
pub use evaluate::{Needed, evaluate};
pub use exception::Exception;
pub use images::pool_verifications;
pub use kind::PolicyKind;
pub use matcher::KindPattern;
pub use narrowest::Narrowest;
pub use outcome::{Desired, MissingSource, Outcome, Response, RuleResult, SkipReason, Source, Target};
pub use patch::diff;
pub use policy::{FailurePolicy, Identity, Options, Policy, rerun_token};
pub use problem::{Problem, Severity};
pub use request::{ContextSettings, Focus, Given, MalformedRequest, Operation, Origin, Request, ResourceType};
pub use rule::Stage;
pub use schedule::Schedule;
pub use schema::Schemas;
pub use set::{ActivePolicy, PolicySet};
pub use translation::{Resolver, Translation};
pub use upkeep::{Nature, Upkeep};
pub use webhook::{Phase, Webhook};

#[cfg(test)]
mod tests;

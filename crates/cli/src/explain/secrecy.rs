//! Keeps a Secret's data out of what is shown.
//!
//! An expression can turn a value into anything, so searching the output for it would not do. Once a policy can have
//! seen a Secret, only what is known to come from elsewhere is shown.

use ephor_json::Json;
use ephor_lookup::trace::{Reading, Seen, value_at};
use ephor_runtime::holds_secret;

use crate::input::resources::Key;
use crate::pipeline::Run;

pub(crate) const HIDDEN: &str = "(hidden)";
/// Annotations are not among them, since kubectl copies the whole object into one.
const PUBLIC_FIELDS: [&str; 7] =
    ["apiVersion", "kind", "type", "immutable", "metadata.name", "metadata.namespace", "metadata.labels"];

/// Follows one resource through the policies.
pub(crate) struct Secrecy<'a> {
    resource: Json<'a>,
    /// The resource is a Secret, or was changed by a policy that had read one.
    is_tainted: bool,
}

/// What may be shown of one run.
pub(crate) struct Veil<'a> {
    resource: Json<'a>,
    /// The policy as JSON text, if something is to be hidden.
    policy: Option<String>,
    pub(super) from_the_start: bool,
}

impl<'a> Secrecy<'a> {
    pub(crate) fn of(resource: Json<'a>) -> Self {
        Secrecy { resource, is_tainted: holds_secret(resource) }
    }

    pub(crate) fn veil(&mut self, run: &Run<'_, '_>) -> Veil<'a> {
        let mut answers = run.answers.iter().filter_map(|(_, answer)| answer.as_ref().ok());
        let from_the_start = self.is_tainted;
        let hides = from_the_start || answers.any(|answer| holds_secret(answer.root()));
        self.is_tainted |= hides && run.response.patched.is_some();
        Veil { resource: self.resource, policy: hides.then(|| run.loaded.manifest.json().to_string()), from_the_start }
    }
}

impl Veil<'_> {
    /// Whether a text may be shown: there is no Secret, or the policy's author wrote it.
    pub(crate) fn shows(&self, text: &str) -> bool {
        self.policy.as_ref().is_none_or(|policy| policy.contains(Json::Str(text).to_string().trim_matches('"')))
    }

    pub(crate) fn is_open(&self) -> bool {
        self.policy.is_none()
    }

    pub(crate) fn message(&self, message: &str) -> String {
        if self.shows(message.trim_end_matches('.')) {
            message
        } else {
            "(the message is hidden, as it may quote a Secret)"
        }
        .into()
    }

    /// The name and the namespace of what a rule generates or targets may be made of data.
    pub(crate) fn key<'k>(&self, key: Key<'k>) -> Key<'k> {
        let own = Key::of(self.resource);
        let shown =
            |text: &'k str| if text == own.name || text == own.namespace || self.shows(text) { text } else { HIDDEN };
        Key { namespace: shown(key.namespace), name: shown(key.name), ..key }
    }

    pub(super) fn shows_reading(&self, Reading { expression, value, field }: &Reading) -> bool {
        let is_as_written = |field: &str| {
            (!holds_secret(self.resource) || PUBLIC_FIELDS.iter().any(|public| field.starts_with(public)))
                && value_at(self.resource, field).is_some_and(|written| Seen::from(written) == *value)
        };
        // "the operation" and its like are about the request. No expression starts so.
        self.is_open()
            || matches!(value, Seen::Bool(_) | Seen::Missing | Seen::Part)
            || field.as_deref().map_or(expression.starts_with("the "), is_as_written)
    }

    /// A key can be made of data too.
    pub(super) fn shows_field(&self, field: &str) -> bool {
        let is_known = |key: &str| key.parse::<usize>().is_ok() || self.shows(key);
        self.is_open() || value_at(self.resource, field).is_some() || field.split(['.', '[', ']']).all(is_known)
    }
}

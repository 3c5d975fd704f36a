//! What is wrong with a policy or an exception, worded as Kubernetes words field errors.

use std::fmt;

use ephor_json::Json;
use serde::de::DeserializeOwned;

/// Prints as `<field>: <cause>`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    /// A path such as `spec.validations[0].expression`.
    pub field: String,
    pub cause: String,
    pub severity: Severity,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    /// The object is admitted, and its author is told.
    Warning,
    /// Admission refuses the object. One that is already stored, or is in a file, still runs.
    Refusal,
    /// The object cannot run. Admission refuses it; a stored policy gives an error for whatever it matches.
    Fault,
}

impl Problem {
    pub fn is_refused(&self) -> bool {
        self.severity >= Severity::Refusal
    }

    /// Whether admission refuses a write of `object` for this; `stored` is null on a create. What is stored stays open
    /// to labels, finalizers and pausing, even if it would be refused today.
    pub fn refuses(&self, object: Json<'_>, stored: Json<'_>) -> bool {
        let is_new = stored.is_null() || stored.get("spec") != object.get("spec");
        self.is_refused() && (is_new || crate::annotations::has_caused(self, object, stored))
    }

    pub(crate) fn new(severity: Severity, field: impl Into<String>, cause: impl Into<String>) -> Self {
        Problem { field: field.into(), cause: cause.into(), severity }
    }

    pub(crate) fn required(field: impl Into<String>, detail: &str) -> Self {
        Self::new(Severity::Refusal, field, format!("Required value: {detail}"))
    }

    pub(crate) fn invalid(
        severity: Severity,
        field: impl Into<String>,
        value: impl fmt::Debug,
        detail: impl fmt::Display,
    ) -> Self {
        Self::new(severity, field, format!("Invalid value: {value:?}: {detail}"))
    }

    pub(crate) fn unsupported(field: impl Into<String>, value: &str, supported: &[&str]) -> Self {
        let supported = supported.iter().map(|word| format!("{word:?}")).collect::<Vec<_>>().join(", ");
        Self::new(Severity::Refusal, field, format!("Unsupported value: {value:?}: supported values: {supported}"))
    }

    /// One problem as it is, several as `[a, b]`.
    pub fn join<'a>(problems: impl IntoIterator<Item = &'a Problem>) -> String {
        match problems.into_iter().map(Problem::to_string).collect::<Vec<_>>().as_slice() {
            [only] => only.clone(),
            all => format!("[{}]", all.join(", ")),
        }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}: {}", self.field, self.cause)
    }
}

/// Reads an object's `spec`; a failure names the field.
pub(crate) fn read_spec<T: DeserializeOwned>(object: Json<'_>) -> Result<T, Problem> {
    let fault = |field: String, cause: &dyn fmt::Display| Problem::new(Severity::Fault, field, cause.to_string());
    let spec = object.get("spec").filter(|spec| !spec.is_null());
    let spec = spec.ok_or_else(|| fault("spec".into(), &"Required value"))?;
    let spec = serde_json::to_value(spec).map_err(|error| fault("spec".into(), &error))?;
    serde_path_to_error::deserialize(spec).map_err(|error| {
        let at_root = error.path().iter().len() == 0;
        fault(if at_root { "spec".into() } else { format!("spec.{}", error.path()) }, error.inner())
    })
}

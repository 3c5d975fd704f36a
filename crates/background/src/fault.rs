//! Why a job did not finish, and whether trying again can help.

use std::time::Duration;

use ephor_runtime::Causes;

use crate::address::Address;

/// As in Kyverno, the fifth failure is the last.
pub(crate) const MOST_FAILURES: u32 = 5;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Fault {
    pub(crate) message: String,
    pub(crate) outlook: Outlook,
    /// The API server's status code, or 0.
    pub(crate) code: u16,
}

/// Ordered by how hard the work is held on to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Outlook {
    /// The same inputs would fail in the same way.
    Hopeless,
    /// A right may be granted, or a missing object created.
    Doubtful,
    /// It says nothing about the work: the API server is away or busy, or another writer came first.
    Passing,
}

impl Fault {
    pub(crate) fn new(outlook: Outlook, message: impl Into<String>) -> Self {
        Fault { message: message.into(), outlook, code: 0 }
    }

    pub(crate) fn of_call(verb: &str, address: &Address, error: &kube::Error) -> Self {
        let (code, cause) = match error {
            // The message of a refusal may quote the data.
            kube::Error::Api(status) if address.kind == "Secret" && matches!(status.code, 400 | 422) => {
                let fields = status.details.iter().flat_map(|details| &details.causes).map(|cause| &cause.field);
                (status.code, fields.fold(status.reason.clone(), |text, field| format!("{text} {field}")))
            }
            kube::Error::Api(status) => (status.code, status.message.clone()),
            error => (0, Causes(error).to_string()),
        };
        let outlook =
            if matches!(code, 0 | 401 | 408 | 409 | 410 | 429 | 500..) { Outlook::Passing } else { Outlook::Doubtful };
        Fault { message: format!("failed to {verb} {address}: {cause}"), outlook, code }
    }

    /// One fault that stands for all. Its message has the first few.
    pub(crate) fn of_all(faults: Vec<Fault>) -> Result<(), Fault> {
        let Some(outlook) = faults.iter().map(|fault| fault.outlook).max() else { return Ok(()) };
        let messages: Vec<String> = faults.into_iter().take(3).map(|fault| fault.message).collect();
        Err(Fault::new(outlook, messages.join("; ")))
    }
}

/// The time to wait after this many failures in a row.
pub(crate) fn pause(outlook: Outlook, failures: u32) -> Duration {
    let doubled = 1 << failures.min(10);
    match outlook {
        Outlook::Passing => (Duration::from_millis(100) * doubled).min(Duration::from_secs(10)),
        Outlook::Doubtful | Outlook::Hopeless => (Duration::from_secs(1) * doubled).min(Duration::from_mins(5)),
    }
}

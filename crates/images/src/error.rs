//! A refusal, or the lack of an answer.

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The check was made, and the answer is no. A bare text converts to this.
    #[error("{0}")]
    Refused(String),
    /// The check could not be made: a server is slow, down or lying.
    #[error("{0}")]
    Unavailable(String),
}

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

impl From<String> for Error {
    fn from(reason: String) -> Self {
        Error::Refused(reason)
    }
}

impl From<&str> for Error {
    fn from(reason: &str) -> Self {
        Error::Refused(reason.into())
    }
}

impl Error {
    /// Puts `context` before the text.
    pub(crate) fn within(self, context: impl std::fmt::Display) -> Self {
        match self {
            Error::Refused(text) => Error::Refused(format!("{context}: {text}")),
            Error::Unavailable(text) => Error::Unavailable(format!("{context}: {text}")),
        }
    }

    /// For a fault in what a server sent, which says nothing about the image.
    pub(crate) fn unavailable(self) -> Self {
        Error::Unavailable(self.to_string())
    }
}

/// The first success, or else the last reason. `none` is the reason if there is nothing to try.
pub(crate) fn first_success<T>(attempts: impl IntoIterator<Item = Result<T>>, none: &str) -> Result<T> {
    let mut outcome = Err(none.into());
    for attempt in attempts {
        outcome = attempt;
        if outcome.is_ok() {
            break;
        }
    }
    outcome
}

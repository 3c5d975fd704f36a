//! The front end for the kinds of `policies.kyverno.io`, and their rules at run time.

mod autogen;
mod compiler;
mod conditions;
mod exemption;
mod rule;
mod validating_policy;
mod validation;
mod webhook;

pub(crate) use exemption::{Exemption, check_exception};
pub(crate) use rule::CelRule;
pub(crate) use validating_policy::compile_validating;

use crate::Needed;
use crate::evaluate::Halt;

impl From<ephor_cel::Stop> for Halt {
    fn from(stop: ephor_cel::Stop) -> Self {
        match stop {
            ephor_cel::Stop::Needed(lookup) => Halt::Needed(Needed(lookup)),
            ephor_cel::Stop::Failed(error) => Halt::Failed(error.to_string()),
        }
    }
}

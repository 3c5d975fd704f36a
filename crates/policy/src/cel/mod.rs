//! The front end for the kinds written in CEL, and their rules at run time.
//!
//! Each `*_policy` module reads one spec. All else exists once: `parts` turns a spec into rules and a webhook, and
//! `rule` runs them. The kinds differ only in their action. Kubernetes' own kinds follow Kubernetes' rules, in
//! `native_policy`.

mod annotations;
mod authorization;
mod autogen;
mod compiler;
mod conditions;
mod deleting_policy;
mod exemption;
mod generating_policy;
mod generation;
mod images;
mod mutating_policy;
mod mutation;
mod native_policy;
mod params;
mod parts;
mod rule;
mod targets;
mod template;
mod validating_policy;
mod validation;
mod validator;
mod webhook;

pub(crate) use deleting_policy::compile_deleting;
pub(crate) use exemption::{Exemption, check_exception};
pub(crate) use generating_policy::compile_generating;
pub(crate) use images::compile_images;
pub(crate) use mutating_policy::compile_mutating;
pub(crate) use native_policy::{NativeRule, compile_native};
pub(crate) use params::Params;
pub(crate) use rule::CelRule;
pub(crate) use validating_policy::compile_validating;
pub(crate) use validator::{Finding, Tests, Validator};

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

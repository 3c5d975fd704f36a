//! The checks on the engine's own objects: policies, exceptions and global context entries.

use ephor_policy::{Exception, Policy, Problem, Request};
use ephor_runtime::flags::ProcessFlags;
use tokio::task::block_in_place;

use super::Verdict;
use crate::webhooks::Check;

pub(super) fn run(check: Check, request: &Request<'_>, flags: &ProcessFlags) -> Verdict {
    // What is stored must stay open to labels, finalizers and deletion, even if it would be refused today.
    let (object, stored) = (request.object, request.old_object);
    let is_new = !object.is_null() && (stored.is_null() || stored.get("spec") != object.get("spec"));
    match check {
        Check::Nothing => Verdict::default(),
        Check::Policy => match block_in_place(|| Policy::compile(object, &flags.policy_options())) {
            Some(policy) => judge(policy.problems(), is_new),
            None => Verdict::default(),
        },
        Check::Exception => {
            let exception = block_in_place(|| Exception::compile(object));
            let mut verdict = judge(exception.as_ref().map_or(&[], Exception::problems), is_new);
            flags
                .exception_ignored(request.resource.group, request.namespace)
                .into_iter()
                .for_each(|why| verdict.warn(why));
            verdict
        }
        Check::GlobalContextEntry if is_new => Verdict::denial(
            "kind: GlobalContextEntry is not built yet in this version of Ephor, so it would hold nothing",
        ),
        Check::GlobalContextEntry => Verdict::default(),
    }
}

/// As in Kyverno, each reason for a refusal is a warning too.
fn judge(problems: &[Problem], is_new: bool) -> Verdict {
    let refusals: Vec<&Problem> = problems.iter().filter(|problem| is_new && problem.is_refused()).collect();
    let mut verdict = if refusals.is_empty() { Verdict::default() } else { Verdict::denial(Problem::join(refusals)) };
    problems.iter().for_each(|problem| verdict.warn(&problem.to_string()));
    verdict
}

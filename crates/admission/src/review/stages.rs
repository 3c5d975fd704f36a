//! Runs a webhook's policies on a request, and words the verdict as Kyverno does for their family.

use std::collections::BTreeSet;

use ephor_json::{Arena, Document};
use ephor_policy::{ActivePolicy, Operation, Outcome, Request, Response, RuleResult, Stage, diff, pool_verifications};
use ephor_runtime::lookups::Inquiry;

use super::{Verdict, denial};

/// The verdict, and the responses that have results.
pub(super) type Judgement<'p> = (Verdict, Vec<Response<'p>>);

pub(super) async fn validate<'p>(
    inquiry: &mut Inquiry,
    policies: &[&'p ActivePolicy],
    request: &Request<'_>,
    classic: bool,
) -> Judgement<'p> {
    let (mut verdict, mut responses) =
        (Verdict::default(), inquiry.evaluate_each(policies, Stage::Validate, request).await);
    responses.retain(|response| !response.results.is_empty());
    pool_verifications(responses.iter_mut().flat_map(|response| &mut response.results));
    decide(&mut verdict, request, &mut responses, classic);
    (verdict, responses)
}

fn decide(verdict: &mut Verdict, request: &Request<'_>, responses: &mut [Response<'_>], classic: bool) {
    if !classic {
        for (policy, result) in results(responses).filter(|(_, result)| result.denies() || result.warns()) {
            let message = cel_message(policy, result);
            if result.warns() {
                verdict.warn(&message);
            }
            if result.denies() {
                verdict.deny(message);
            }
        }
    } else if let Some(text) = denial::text(request, responses) {
        verdict.deny(text);
        // Kyverno never runs the Audit rules of a denied request, so they leave no event.
        responses.iter_mut().for_each(|response| response.results.retain(RuleResult::denies));
    } else {
        warn(verdict, responses, classic_message);
    }
}

/// Each policy sees what the earlier ones made of the object. One that breaks changes nothing.
///
/// Images are verified and pinned once all have run. The responses of that stage come last.
pub(super) async fn mutate<'p>(
    inquiry: &mut Inquiry,
    policies: &[&'p ActivePolicy],
    request: &Request<'_>,
    classic: bool,
) -> (Judgement<'p>, Vec<Response<'p>>) {
    let (mut arena, mut object, mut responses) = (Arena::new(), None::<Document>, Vec::new());
    for active in policies.iter().filter(|_| !classic || request.operation != Operation::Delete) {
        arena.reset();
        let seen = object.as_ref().map_or(*request, |object| request.with_object(&arena, object.root()));
        let mut response = inquiry.evaluate(active, Stage::Mutate, &seen).await;
        let patched = response.patched.take();
        if response.results.iter().any(|result| result.outcome == Outcome::Error) {
            response.results.retain(|result| result.outcome != Outcome::Pass);
        } else {
            object = patched.or(object);
        }
        responses.extend(Some(response).filter(|response| !response.results.is_empty()));
    }
    let mut verdict = Verdict::default();
    if results(&responses).any(|(_, result)| result.denies()) {
        verdict.deny(mutation_denial(request, &responses, classic));
        return ((verdict, responses), Vec::new());
    }
    let mut verified = Vec::new();
    for active in policies.iter().filter(|it| it.policy().has_stage(Stage::VerifyImages) && !request.object.is_null()) {
        arena.reset();
        let seen = object.as_ref().map_or(*request, |object| request.with_object(&arena, object.root()));
        let mut response = inquiry.evaluate(active, Stage::VerifyImages, &seen).await;
        object = response.patched.take().or(object);
        verified.extend(Some(response).filter(|response| !response.results.is_empty()));
    }
    decide(&mut verdict, request, &mut verified, classic);
    if !verdict.allows() {
        return ((verdict, Vec::new()), verified);
    }
    warn(&mut verdict, &responses, if classic { classic_message } else { cel_message });
    if let Some(object) = object.filter(|_| !request.object.is_null()) {
        let patch = diff(&arena, request.object, object.root());
        verdict.patch = patch.as_array().is_some_and(|operations| !operations.is_empty()).then(|| patch.to_string());
    }
    ((verdict, responses), verified)
}

/// Tells the requester of the exceptions that the request relies on and that end soon.
pub(super) fn warn_of_expiry(verdict: &mut Verdict, responses: &[Response<'_>], now: jiff::Timestamp) {
    let used = results(responses).flat_map(|(_, result)| result.exceptions_used());
    let notices: BTreeSet<String> = used.filter_map(|exception| exception.notice(now)).collect();
    notices.iter().for_each(|notice| verdict.warn(&format!("this request relies on an exception: {notice}")));
}

fn mutation_denial(request: &Request<'_>, responses: &[Response<'_>], classic: bool) -> String {
    let of_policy = |response: &Response<'_>| {
        let (policy, broken) = (&response.policy.identity().name, response.results.iter().filter(|it| it.denies()));
        let word = |result: &RuleResult<'_>| match classic {
            true => format!("{}: {}", result.rule, result.message),
            false => format!("Policy {policy}: {}", result.message),
        };
        let errors = broken.map(word).reduce(|all, next| format!("{all} {next}"))?;
        Some(match classic {
            true => format!("mutation policy {policy} error: failed to apply policy {policy} rules [{errors}]"),
            false => errors,
        })
    };
    let all: Vec<String> = responses.iter().filter_map(of_policy).collect();
    let Request { namespace, name, resource, .. } = request;
    match classic {
        true => all.join("; "),
        false => format!("Resource: {namespace}/{name}, Kind: {}, Errors: [{}]", resource.kind, all.join(" ")),
    }
}

fn warn(verdict: &mut Verdict, responses: &[Response<'_>], word: fn(&str, &RuleResult<'_>) -> String) {
    results(responses).filter(|(_, result)| result.warns()).for_each(|(policy, it)| verdict.warn(&word(policy, it)));
}

fn classic_message(policy: &str, result: &RuleResult<'_>) -> String {
    format!("policy {policy}.{}: {}", result.rule, result.message)
}

fn cel_message(policy: &str, result: &RuleResult<'_>) -> String {
    let what = if result.outcome == Outcome::Error { "error" } else { "failed" };
    format!("Policy {policy} {what}: {}", result.message)
}

/// Each result, with the name of its policy.
fn results<'r, 'p>(responses: &'r [Response<'p>]) -> impl Iterator<Item = (&'r str, &'r RuleResult<'p>)> {
    responses.iter().flat_map(|it| it.results.iter().map(|result| (it.policy.identity().name.as_str(), result)))
}

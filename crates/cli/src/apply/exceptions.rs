//! `--generate-exceptions`: for each failure, an exception that covers just that resource.

use std::io::Write;

use anyhow::Result;
use ephor_formats::duration;
use ephor_policy::{Outcome, Policy, RuleResult, Stage};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::{Judged, every_result};
use crate::input::payloads::Form;
use crate::input::policies::Family;
use crate::input::resources::Key;
use crate::yaml;

/// `lifetime` is in nanoseconds.
pub(super) fn write(judged: &[Judged<'_>], lifetime: i64, now: Timestamp, out: &mut impl Write) -> Result<()> {
    for (one, verdict, result) in every_result(judged) {
        let (policy, key) = (verdict.loaded.policy(), one.key());
        let can_be_excepted = one.form == Form::Resource
            && verdict.loaded.family != Family::Native
            && !policy.identity().key.contains('/');
        if result.outcome != Outcome::Fail || verdict.stage != Stage::Validate || !can_be_excepted {
            continue;
        }
        let parts = [&policy.identity().name, result.rule, key.namespace, key.name];
        let name = parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("-");
        let mut metadata =
            json!({"name": name, "labels": {"cleanup.kyverno.io/ttl": duration::display(lifetime).to_string()}});
        if let Some(metadata) = metadata.as_object_mut().filter(|_| !key.namespace.is_empty()) {
            metadata.insert("namespace".into(), key.namespace.into());
        }
        let (api_version, spec) = match verdict.loaded.family {
            Family::Classic => ("kyverno.io/v2beta1", classic(policy, result, key)),
            _ => ("policies.kyverno.io/v1", cel(policy, key, now.checked_add(SignedDuration::from_nanos(lifetime))?)),
        };
        let exception =
            json!({"apiVersion": api_version, "kind": "PolicyException", "metadata": metadata, "spec": spec});
        writeln!(out, "---\n{}", yaml::text(&exception)?)?;
    }
    Ok(())
}

fn classic(policy: &Policy, result: &RuleResult<'_>, key: Key<'_>) -> Value {
    let (mut kinds, mut names, mut rules) = (vec![key.kind], vec![key.name.to_owned()], vec![result.rule.to_owned()]);
    // What the controller creates needs the exception too.
    if let Some(base) = result.rule.strip_prefix("autogen-cronjob-") {
        kinds.push("Job");
        rules.push(format!("autogen-{base}"));
    }
    if let Some(base) = ["autogen-cronjob-", "autogen-"].iter().find_map(|prefix| result.rule.strip_prefix(prefix)) {
        kinds.extend((key.kind == "Deployment").then_some("ReplicaSet").into_iter().chain(["Pod"]));
        names.push(format!("{}-*", key.name));
        rules.push(base.into());
    }
    let resources = match key.namespace {
        "" => json!({"kinds": kinds, "names": names}),
        namespace => json!({"kinds": kinds, "names": names, "namespaces": [namespace]}),
    };
    json!({
        "exceptions": [{"policyName": policy.identity().name, "ruleNames": rules}],
        "match": {"all": [{"resources": resources}]},
    })
}

fn cel(policy: &Policy, key: Key<'_>, expiry: Timestamp) -> Value {
    // A JSON string is a CEL string too.
    let [kind, namespace, name] = [key.kind, key.namespace, key.name].map(Value::from);
    let expression = format!(
        "object.kind == {kind} && object.metadata.?namespace.orValue('') == {namespace} && object.metadata.name == {name}"
    );
    json!({
        "policyRefs": [{"kind": policy.kind().name(), "name": policy.identity().name}],
        "matchConditions": [{"name": "this-resource", "expression": expression}],
        "expiresAt": format!("{expiry:.0}"),
    })
}

//! `--generate-exceptions`: for each failure, an exception that covers just that resource.

use std::io::Write;

use anyhow::Result;
use ephor_formats::duration;
use ephor_policy::Narrowest;
use ephor_policy::{Outcome, Stage};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::{Judged, every_result};
use crate::input::payloads::Form;
use crate::yaml;

/// `lifetime` is in nanoseconds.
pub(super) fn write(judged: &[Judged<'_>], lifetime: i64, now: Timestamp, out: &mut impl Write) -> Result<()> {
    for (one, verdict, result) in every_result(judged) {
        let (policy, key) = (verdict.loaded.policy(), one.key());
        if result.outcome != Outcome::Fail || verdict.stage != Stage::Validate || one.form != Form::Resource {
            continue;
        }
        let narrowest = Narrowest {
            policy_kind: policy.kind(),
            policy: &policy.identity().key,
            rules: &[result.rule],
            kind: key.kind,
            namespace: key.namespace,
            name: key.name,
            home: key.namespace,
        };
        let Some(mut exception) = narrowest.manifest() else { continue };
        let mut add = |part: &str, field: &str, value: Value| {
            exception.get_mut(part).and_then(Value::as_object_mut).map(|part| part.insert(field.into(), value))
        };
        add("metadata", "labels", json!({"cleanup.kyverno.io/ttl": duration::display(lifetime).to_string()}));
        if !policy.kind().is_classic() {
            let expiry = now.checked_add(SignedDuration::from_nanos(lifetime))?;
            add("spec", "expiresAt", format!("{expiry:.0}").into());
        }
        writeln!(out, "---\n{}", yaml::text(&exception)?)?;
    }
    Ok(())
}

//! `--generate-exceptions`: what has to be excepted today, so that enforcing denies nothing that is there.

use std::collections::BTreeMap;
use std::io::Write;

use anyhow::Result;
use ephor_formats::workload::Workload;
use ephor_policy::Narrowest;
use ephor_policy::annotations::EXPIRES;
use ephor_runtime::policies::exception_ignored;
use jiff::Timestamp;
use serde_json::json;

use super::Entry;
use crate::world::Engine;
use crate::{terminal, yaml};

/// One exception for each rule and workload. The names of a workload's Pods do not last, so theirs is the workload's.
pub(super) fn write(
    violations: &[Entry<'_>],
    engine: &Engine,
    expiry: Option<Timestamp>,
    out: &mut impl Write,
) -> Result<()> {
    let (mut manifests, mut warnings) = (BTreeMap::new(), std::collections::BTreeSet::new());
    for Entry { effect, owner, .. } in violations {
        let is_created = ["Pod", "ReplicaSet", "Job"].contains(&effect.object.kind.as_str()) && *owner != effect.object;
        let (subject, rule) = match Workload::of(&owner.kind).filter(|_| is_created) {
            Some(workload) => (owner, workload.rule(effect.rule)),
            None => (&effect.object, effect.rule.into()),
        };
        let allowed = engine.exception_namespace.as_deref();
        let home = allowed.filter(|only| !["", "*"].contains(only)).unwrap_or(match subject.namespace.as_str() {
            "" => &engine.namespace,
            own => own,
        });
        let (policy, kind) = (&effect.loaded.policy().identity().key, effect.loaded.policy().kind());
        let narrowest = Narrowest {
            policy_kind: kind,
            policy,
            rules: &[&rule],
            kind: &subject.kind,
            namespace: &subject.namespace,
            name: &subject.name,
            home,
        };
        let Some(mut manifest) = narrowest.manifest_for_controls(effect.violation.as_deref().unwrap_or_default())
        else {
            warnings.insert(format!("{} {policy} takes no exceptions", kind.name()));
            continue;
        };
        if exception_ignored(allowed, kind.group(), home).is_some() {
            let values = "features.policyExceptions.enabled and features.policyExceptions.namespace";
            warnings.insert(format!("the engine would ignore these exceptions; set the chart's {values}"));
        }
        if let Some((metadata, end)) = manifest.get_mut("metadata").and_then(|it| it.as_object_mut()).zip(expiry) {
            metadata.insert("annotations".into(), json!({EXPIRES: format!("{end:.0}")}));
        }
        // A workload's Pods may be older than its template, and break other controls.
        let controls = manifest.pointer("/spec/podSecurity").and_then(|it| it.as_array()).cloned().unwrap_or_default();
        let kept = manifests.entry((subject, kind, policy, rule)).or_insert(manifest);
        if let Some(known) = kept.pointer_mut("/spec/podSecurity").and_then(|it| it.as_array_mut()) {
            let missing: Vec<_> = controls.into_iter().filter(|control| !known.contains(control)).collect();
            known.extend(missing);
        }
    }
    terminal::warn(warnings);
    manifests.values().try_for_each(|manifest| Ok(write!(out, "---\n{}", yaml::manifest(manifest)?)?))
}

//! What would behave differently if Ephor took this install of Kyverno over.

use anyhow::Result;
use clap::error::ErrorKind;
use ephor_formats::glob;
use ephor_json::Json;
use ephor_policy::annotations::{DRY_RUN, EXPIRES, PAUSED};
use ephor_policy::{Policy, PolicyKind};
use ephor_runtime::watch::Source;

use super::exceptions::{filters, rule_names};
use super::install::{Install, parse_flags};
use super::policies::refuse;
use super::report::{Findings, Severity};
use super::survey::Survey;
use super::tree::{items, spec_values, texts, title};

const BLOCKED: (Severity, &str) = (Severity::Error, "switch-blocked");
const DIFFERS: (Severity, &str) = (Severity::Warning, "switch-differs");

/// A value in a policy's spec.
struct Field<'a> {
    policy: &'a Policy,
    /// Its own key, which is empty for an item of a list.
    key: &'a str,
    path: &'a str,
    value: Json<'a>,
}

struct Difference {
    shows: fn(&Field<'_>) -> bool,
    change: &'static str,
    mend: &'static str,
}

const DIFFERENCES: [Difference; 8] = [
    Difference {
        shows: |it| {
            let authorizes = |header: Json<'_>| header.text_at(&["key"]).eq_ignore_ascii_case("authorization");
            it.policy.kind().is_namespaced()
                && it.path.ends_with(".apiCall.service")
                && !items(it.value, &["headers"]).any(authorizes)
        },
        change: "Kyverno adds a token to this call, and Ephor adds none for a namespaced policy",
        mend: "if the service needs one, set Authorization in headers",
    },
    Difference {
        shows: |it| it.key == "globalReference" && it.policy.kind().is_namespaced(),
        change: "under Ephor a namespaced policy reads no global context",
        mend: "make it a ClusterPolicy that matches this namespace, or use an apiCall",
    },
    Difference {
        shows: |it| it.key == "urlPath" && it.value.as_str().is_some_and(|path| path.contains("/../")),
        change: "Ephor refuses a path with `..`",
        mend: "write the path in full",
    },
    Difference {
        shows: |it| {
            it.key == "patchesJson6902"
                && it
                    .value
                    .as_str()
                    .map(str::trim)
                    .is_some_and(|text| text.starts_with("{{") && !text.contains("parse_yaml"))
        },
        change: "under Ephor a variable that gives the whole patch must give a list, not text",
        mend: "if it gives text, wrap it in parse_yaml",
    },
    Difference {
        shows: |it| {
            let mut keys = it.value.as_object().unwrap_or_default().iter().map(|(key, _)| key);
            matches!(it.key, "labels" | "annotations")
                && it.path.contains(".validate.")
                && keys.any(glob::has_wildcards)
        },
        change: "Ephor tests every key that a wildcard matches, and Kyverno one of them",
        mend: "see what would fail with `ephor apply --cluster`",
    },
    Difference {
        shows: |it| {
            it.policy.kind() == PolicyKind::ClusterCleanupPolicy
                && it.value.get("namespaceSelector").is_some()
                && texts(it.value, &["kinds"]).any(|kind| kind.ends_with("Namespace"))
        },
        change: "Ephor tests namespaceSelector on a Namespace's own labels, and Kyverno ignores it there",
        mend: "use selector, which both honour",
    },
    Difference {
        shows: |it| {
            let is_cel = it.policy.kind().name().ends_with("ValidatingPolicy")
                || it.policy.kind().name().ends_with("MutatingPolicy");
            is_cel
                && it.key == "expression"
                && it.value.as_str().is_some_and(|text| text.contains("ephemeralContainers"))
        },
        change: "Ephor also applies this policy to pods/ephemeralcontainers, so it judges `kubectl debug`",
        mend: "check that your debug images pass it",
    },
    Difference {
        shows: |it| {
            let mutating =
                matches!(it.policy.kind(), PolicyKind::MutatingPolicy | PolicyKind::NamespacedMutatingPolicy);
            it.path == "spec"
                && mutating
                && !it.policy.upkeep().is_empty()
                && it.value.get("targetMatchConstraints").is_none()
                && it.value.get("matchConditions").is_some()
        },
        change: "Ephor changes only the existing objects that pass matchConditions, and Kyverno all that match the rules",
        mend: "to change the others too, name them in targetMatchConstraints",
    },
];

pub(super) fn check(survey: &Survey, found: &mut Findings) -> Result<()> {
    let install = survey.install()?;
    if !install.is_kyverno() {
        return Ok(());
    }
    check_release(install, found);
    for (object, policy) in survey.policies()? {
        let title = title(object);
        refuse(BLOCKED.1, "Ephor refuses it", &title, policy.problems(), found);
        let values = spec_values(object);
        for Difference { shows, change, mend } in DIFFERENCES {
            let showing = values.iter().find(|(path, value)| {
                let key = path.rsplit('.').next().filter(|key| !key.ends_with(']')).unwrap_or_default();
                shows(&Field { policy, key, path, value: *value })
            });
            showing.into_iter().for_each(|(path, _)| found.add(DIFFERS, &title, format!("{path}: {change}"), mend));
        }
        check_annotations(object, found);
    }
    for (object, exception) in survey.exceptions()? {
        refuse(BLOCKED.1, "Ephor refuses it", &title(object), exception.problems(), found);
        check_annotations(object, found);
        check_exception(survey, object, found)?;
    }
    let services = Source::new("apiregistration.k8s.io", "v1", "APIService", "apiservices");
    let reports = survey.reader.get(&services, "v1alpha2.wgpolicyk8s.io")?;
    if let Some(reports) = reports.filter(|it| it.root().at(&["spec", "service", "name"]).is_some()) {
        let problem = "reports are kept in reports-server, which Ephor's chart refuses";
        found.add(BLOCKED, &title(reports.root()), problem, "remove reports-server first");
    }
    Ok(())
}

fn check_release(install: &Install, found: &mut Findings) {
    if let Some(engine) = &install.engine
        && let Some(minor) =
            engine.version.trim_start_matches('v').strip_prefix("1.").and_then(|it| it.split('.').next())
        && minor.parse().is_ok_and(|minor: u32| minor != 19)
    {
        let problem = format!("it is {}, and Ephor takes over from Kyverno 1.19", engine.version);
        found.add(BLOCKED, "Kyverno", problem, "move to Kyverno 1.19 first");
    }
    for controller in install.controllers() {
        // A flag that is unknown here belongs to one controller alone, and the chart checks its value.
        for (flag, value) in controller.flags() {
            let Some(error) = parse_flags([format!("--{flag}={value}")]).err() else { continue };
            if matches!(error.kind(), ErrorKind::ValueValidation | ErrorKind::InvalidValue) {
                let error = error.to_string();
                let cause = error.lines().next().unwrap_or_default().trim_start_matches("error: ");
                let mend = "remove the chart value that sets this flag";
                found.add(BLOCKED, &title(controller.0), format!("Ephor would not start: {cause}"), mend);
            }
        }
    }
}

fn check_annotations(object: Json<'_>, found: &mut Findings) {
    for key in [PAUSED, DRY_RUN, EXPIRES] {
        if object.at(&["metadata", "annotations", key]).is_some_and(|value| value != Json::Str("false")) {
            let problem = format!("Kyverno ignores {key}, and Ephor will heed it");
            found.add(DIFFERS, &title(object), problem, "do not rely on it before the switch");
        }
    }
}

fn check_exception(survey: &Survey, exception: Json<'_>, found: &mut Findings) -> Result<()> {
    let mut differs = |change: &str, mend: &str| found.add(DIFFERS, &title(exception), change, mend);
    if filters(exception).any(|filter| items(filter, &["operations"]).next().is_some()) {
        differs(
            "Kyverno ignores `operations` in an exception, and Ephor heeds them",
            "list every operation that it is to cover, or none",
        );
    }
    if items(exception, &["spec", "policyRefs"]).any(|it| it.text_at(&["kind"]).ends_with("DeletingPolicy")) {
        differs(
            "under Ephor it keeps objects from a DeletingPolicy, which Kyverno deletes all the same",
            "delete it if they are to go",
        );
    }
    if exception.at(&["spec", "expiresAt"]).is_some() {
        differs(
            "Ephor ends it at expiresAt, and Kyverno only when it next compiles the policy",
            "check that the time is still right",
        );
    }
    if items(exception, &["spec", "podSecurity"]).next().is_some() {
        for (object, policy) in survey.policies()?.filter(|(_, policy)| policy.kind().is_classic()) {
            let (globs, rules) = (rule_names(exception, policy), items(object, &["spec", "rules"]));
            let others = rules
                .filter(|rule| rule.at(&["validate", "podSecurity"]).is_none())
                .map(|rule| rule.text_at(&["name"]));
            for rule in others.filter(|rule| globs.iter().any(|pattern| glob::matches(pattern, rule))) {
                let change = format!("it has podSecurity, so under Ephor it no longer exempts from the rule {rule}");
                differs(&change, "name that rule in an exception without podSecurity");
            }
        }
    }
    Ok(())
}

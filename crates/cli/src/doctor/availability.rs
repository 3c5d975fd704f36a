//! What stops with the admission controller, because a webhook fails closed.

use anyhow::Result;
use ephor_json::Json;
use ephor_policy::FailurePolicy;
use ephor_runtime::watch::Source;
use k8s_openapi::api::core::v1::Namespace;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::{Selector, SelectorExt};

use super::install::ADMISSION;
use super::report::{Findings, Severity, some_of};
use super::survey::Survey;
use super::tree::{items, texts, title};
use super::webhooks::{fails_closed, is_for_resources};

/// What has to be written for a Pod to start and be reached.
const VITAL: [&str; 13] = [
    "*",
    "configmaps",
    "daemonsets",
    "deployments",
    "endpoints",
    "endpointslices",
    "leases",
    "pods",
    "replicasets",
    "secrets",
    "serviceaccounts",
    "services",
    "statefulsets",
];

pub(super) fn check(survey: &Survey, found: &mut Findings) -> Result<()> {
    let Some(admission) = survey.install()?.controller(ADMISSION) else { return Ok(()) };
    let webhooks = survey.configurations()?.filter(|it| is_for_resources(*it)).flat_map(|it| items(it, &["webhooks"]));
    let closed: Vec<Json<'_>> = webhooks.filter(fails_closed).collect();
    if !closed.is_empty() && admission.count(&["spec", "replicas"]) == 1 {
        let policies = survey.policies()?.map(|(_, policy)| policy);
        let policies = policies.filter(|it| it.failure_policy() == FailurePolicy::Fail && !it.webhooks().is_empty());
        let problem = format!(
            "it has one replica, and while that is away the API server refuses what these policies match: {}",
            some_of(policies.map(|policy| &policy.identity().key))
        );
        let mend = "set admissionController.replicas to 3 in the chart, or failurePolicy to Ignore in the policies";
        found.add((Severity::Warning, "single-replica"), &title(admission.0), problem, mend);
    }
    for (name, severity, effect) in [
        (admission.namespace(), Severity::Error, "the controller cannot start again once it is down"),
        ("kube-system", Severity::Warning, "DNS and networking cannot recover while the controller is down"),
    ] {
        let Some(namespace) = survey.reader.get(&Source::of::<Namespace>(), name)? else { continue };
        let labels = namespace.root().at(&["metadata", "labels"]).and_then(|it| it.to_typed().ok()).unwrap_or_default();
        let covers = |webhook: &&Json<'_>| {
            let selector = webhook.get("namespaceSelector").and_then(|it| it.to_typed::<LabelSelector>().ok());
            let rules = items(**webhook, &["rules"]).filter(|rule| rule.text_at(&["scope"]) != "Cluster");
            rules.flat_map(|rule| texts(rule, &["resources"])).any(|it| VITAL.contains(&it.trim_end_matches("/*")))
                && Selector::try_from(selector.unwrap_or_default()).is_ok_and(|selector| selector.matches(&labels))
        };
        let covering: Vec<&str> = closed.iter().filter(covers).map(|webhook| webhook.text_at(&["name"])).collect();
        if !covering.is_empty() {
            let problem = format!("webhooks that fail closed cover it, so {effect}: {}", some_of(covering));
            let mend = "exclude it in the chart's config.webhooks.namespaceSelector; resourceFilters do not count \
                        while the controller is down";
            found.add((severity, "system-namespace"), &format!("Namespace {name}"), problem, mend);
        }
    }
    Ok(())
}

//! Whether the API server can reach the engine's webhooks.

use std::collections::BTreeMap;

use anyhow::Result;
use ephor_json::{Document, Json};
use ephor_policy::PolicyKind;
use ephor_runtime::policies::source;
use ephor_runtime::watch::Source;
use k8s_openapi::api::core::v1::Service;
use k8s_openapi::api::discovery::v1::EndpointSlice;
use kube::api::PostParams;
use serde_json::json;

use super::install::{ADMISSION, CLEANUP};
use super::report::{Findings, Severity, some_of};
use super::survey::{Reader, Survey, worded};
use super::tree::{items, name, title};

const UNREACHABLE: (Severity, &str) = (Severity::Error, "webhook-unreachable");
const RESOURCE_CONFIGURATIONS: [&str; 2] =
    ["kyverno-resource-validating-webhook-cfg", "kyverno-resource-mutating-webhook-cfg"];

/// Whether a configuration is one of the two through which policies see requests.
pub(super) fn is_for_resources(configuration: Json<'_>) -> bool {
    RESOURCE_CONFIGURATIONS.contains(&name(configuration))
}

pub(super) fn fails_closed(webhook: &Json<'_>) -> bool {
    webhook.text_at(&["failurePolicy"]) != "Ignore"
}

pub(super) fn check(survey: &Survey, found: &mut Findings) -> Result<()> {
    let install = survey.install()?;
    let mut callers = BTreeMap::<_, Vec<Json<'_>>>::new();
    for configuration in survey.configurations()? {
        for service in items(configuration, &["webhooks"]).filter_map(|it| it.at(&["clientConfig", "service"])) {
            let port = if let Some(Json::Int(port)) = service.get("port") { port } else { 443 };
            callers
                .entry((service.text_at(&["namespace"]), service.text_at(&["name"]), port))
                .or_default()
                .push(configuration);
        }
    }
    for ((namespace, service, port), mut configurations) in callers {
        let Some(fault) = fault(&survey.reader, namespace, service, port)? else { continue };
        configurations.dedup();
        let owner = configurations.iter().find_map(|it| install.owner(*it)).filter(|it| it.namespace() == namespace);
        let effect = match configurations.iter().flat_map(|it| items(*it, &["webhooks"])).any(|it| fails_closed(&it)) {
            true => "the API server refuses the requests that they match",
            false => "the requests that they match pass unchecked",
        };
        let problem = format!(
            "{fault}, and webhooks call it, so {effect}: {}",
            some_of(configurations.iter().map(|it| name(*it)))
        );
        let object = format!("Service {namespace}/{service}");
        if let Some(owner) = owner {
            let mend =
                format!("restore the Service with `helm upgrade`, or read {} if its Pods are not ready", owner.logs());
            found.add(UNREACHABLE, &object, problem, mend);
        } else {
            let names = configurations.iter().map(|it| title(*it).to_lowercase().replace(' ', "/"));
            let mend =
                format!("install the controller again, or `kubectl delete {}`", names.collect::<Vec<_>>().join(" "));
            found.add((Severity::Error, "webhook-orphaned"), &object, problem, mend);
        }
    }
    let Some(admission) = install.controller(ADMISSION) else { return Ok(()) };
    for wanted in RESOURCE_CONFIGURATIONS {
        if !survey.configurations()?.any(|configuration| name(configuration) == wanted) {
            let problem = format!("the webhook configuration {wanted} does not exist, so policies see no requests");
            let mend = format!("the leader writes it; {} says what stops it", admission.logs());
            found.add((Severity::Error, "webhook-missing"), &title(admission.0), problem, mend);
        }
    }
    Ok(())
}

/// Why a call to this port of a Service goes nowhere.
fn fault(reader: &Reader, namespace: &str, name: &str, port: i64) -> Result<Option<String>> {
    let Some(service) = reader.get(&Source::of::<Service>().within(namespace), name)? else {
        return Ok(Some("it does not exist".into()));
    };
    if !items(service.root(), &["spec", "ports"]).any(|it| it.get("port") == Some(Json::Int(port))) {
        return Ok(Some(format!("it has no port {port}")));
    }
    let slices =
        Source::of::<EndpointSlice>().within(namespace).labelled(&format!("kubernetes.io/service-name={name}"));
    let slices = reader.list(&[slices])?;
    let mut endpoints = slices.iter().map(Document::root).flat_map(|slice| items(slice, &["endpoints"]));
    let is_served = endpoints.any(|endpoint| endpoint.at(&["conditions", "ready"]) != Some(Json::Bool(false)));
    Ok((!is_served).then(|| "it has no ready endpoint".into()))
}

/// Only the API server can tell whether a firewall stands between it and a webhook. It is given a policy as a dry run.
pub(super) fn probe(survey: &Survey, found: &mut Findings) -> Result<()> {
    let rules =
        json!([{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"], "operations": ["CREATE"]}]);
    let validating = json!({"matchConstraints": {"resourceRules": rules}, "validations": [{"expression": "true"}]});
    let filter = json!({"resources": {"kinds": ["ConfigMap"], "names": ["ephor-doctor"]}});
    let cleanup = json!({"schedule": "0 0 1 1 *", "match": {"any": [filter]}});
    let probes =
        [(ADMISSION, PolicyKind::ValidatingPolicy, validating), (CLEANUP, PolicyKind::ClusterCleanupPolicy, cleanup)];
    for (role, kind, spec) in probes {
        let Some(controller) = survey.install()?.controller(role) else { continue };
        let (api, dry_run) =
            (source(kind).api(survey.reader.client()), PostParams { dry_run: true, field_manager: None });
        let policy = source(kind).new_object("ephor-doctor").data(json!({"spec": spec}));
        match survey.reader.answer(api.create(&dry_run, &policy))? {
            Ok(_) => {}
            // The webhook's own refusal.
            Err(kube::Error::Api(status)) if status.code == 400 => {}
            Err(kube::Error::Api(status)) if status.code >= 500 => {
                let problem = format!("a dry run of a {} failed: {}", kind.name(), status.message);
                let mend = "if its Pods are ready and its certificate is good, let the control plane reach their \
                            webhook port: check firewalls and NetworkPolicies, or set hostNetwork";
                found.add(UNREACHABLE, &title(controller.0), problem, mend);
            }
            Err(error) => return worded(error),
        }
    }
    Ok(())
}

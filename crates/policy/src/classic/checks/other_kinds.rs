//! The checks on cleanup policies, exceptions and global context entries.

use ephor_api::classic::{CleanupPolicySpec, GlobalContextEntrySpec, Method, PolicyExceptionSpec, RepeatedApiCall};
use ephor_formats::duration;
use ephor_json::Json;

use super::filters::{self, Block};
use super::{Findings, context, indexed, policy, validate};
use crate::{Problem, schedule};

pub(crate) fn check_cleanup_policy(object: Json<'_>, spec: &CleanupPolicySpec, namespaced: bool) -> Vec<Problem> {
    let mut found = Findings(schedule::problem(&spec.schedule).into_iter().collect());
    policy::metadata(&mut found, object, namespaced);
    for (field, entry) in indexed("spec.context", &spec.context) {
        for (source, is_used) in
            [("ConfigMap", entry.config_map.is_some()), ("ImageRegistry", entry.image_registry.is_some())]
        {
            if is_used {
                found.forbid(&field, format_args!("{source} is not allowed in CleanUp Policy"));
            }
        }
    }
    let (matched, exclude) = (filters::of_lists(&spec.r#match), spec.exclude.as_ref().map(filters::of_lists));
    for (field, block) in [("spec.match", matched)].into_iter().chain(exclude.map(|block| ("spec.exclude", block))) {
        without_users(&mut found, field, block, "");
        block.check(&mut found, field, namespaced);
    }
    if exclude.is_some_and(|exclude| exclude.cancels(matched)) {
        found.refuse("spec.exclude", "CleanupPolicy is matching an empty set");
    }
    found.0
}

pub(crate) fn check_exception(spec: &PolicyExceptionSpec) -> Vec<Problem> {
    let (mut found, matched) = (Findings::default(), filters::of_lists(&spec.r#match));
    if spec.background != Some(false) {
        without_users(&mut found, "spec.match", matched, " in background mode; set spec.background=false");
    }
    matched.check(&mut found, "spec.match", false);
    for (field, _) in indexed("spec.exceptions", &spec.exceptions).filter(|(_, entry)| entry.policy_name.is_empty()) {
        found.require(format_args!("{field}.policyName"), "An exception requires a policy name");
    }
    indexed("spec.podSecurity", &spec.pod_security).for_each(|(field, it)| validate::exclusion(&mut found, &field, it));
    found.0
}

fn without_users(found: &mut Findings, field: &str, block: Block<'_>, when: &str) {
    for field in block.user_fields(field) {
        found.forbid(&field, format_args!("Usage of user info is forbidden{when}"));
    }
}

pub(super) fn check_global_context(found: &mut Findings, name: &str, spec: &GlobalContextEntrySpec) {
    match (&spec.kubernetes_resource, &spec.api_call) {
        (Some(source), None) => {
            let no_group = source.group.is_empty() && source.version != "v1";
            let parts =
                [("group", no_group), ("version", source.version.is_empty()), ("resource", source.resource.is_empty())];
            for (key, _) in parts.iter().filter(|(_, is_missing)| *is_missing) {
                found.require(
                    format_args!("spec.kubernetesResource.{key}"),
                    &format!("A Resource entry requires a {key}"),
                );
            }
        }
        (None, Some(source)) => repeated_call(found, source),
        _ => found.forbid("spec", "A global context entry should either have KubernetesResource or APICall"),
    }
    for (field, projection) in indexed("spec.projections", &spec.projections) {
        if projection.name.is_empty() {
            found.require(format_args!("{field}.name"), "A projection entry requires a name");
        } else if projection.name == name {
            let detail = "A projection entry requires a name different from the global context entry name";
            found.require(format_args!("{field}.name"), detail);
        }
        if projection.jmes_path.is_empty() {
            found.require(format_args!("{field}.jmesPath"), "A projection entry requires a JMESPath");
        }
        context::query(found, &field, &projection.jmes_path);
    }
}

fn repeated_call(found: &mut Findings, RepeatedApiCall { call, refresh_interval, .. }: &RepeatedApiCall) {
    if !duration::parse(&refresh_interval.0).is_ok_and(|nanos| nanos > 0) {
        found.require(
            "spec.apiCall.refreshInterval",
            "A Resource entry requires a refresh interval greater than 0 seconds",
        );
    }
    if call.url_path.is_empty() == call.service.is_none() {
        found.forbid("spec.apiCall.service", "An External API call should either have Service or URLPath");
    }
    if !call.data.is_empty() && call.method != Method::Post {
        found.forbid("spec.apiCall.method", "An External API call with data should have method as POST");
    }
}

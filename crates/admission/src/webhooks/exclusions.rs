//! Match conditions that keep a broad webhook away from what the cluster needs in order to start the engine again.
//!
//! The engine would let these requests pass anyway. Told so, the API server lets them pass while the engine is down.

use ephor_formats::Glob;
use ephor_runtime::settings::{ResourceFilter, Settings};
use k8s_openapi::api::admissionregistration::v1::{MatchCondition, RuleWithOperations};
use serde_json::json;

use super::Context;

const LEASES: &str = "request.resource.group == 'coordination.k8s.io' && request.resource.resource == 'leases'";
/// The API server evaluates the condition for every write. The chart needs half of this.
const MOST_TERMS: usize = 100;

/// `None` for rules that name their resources, without Leases and Nodes: the engine starts without writing the others.
pub(super) fn condition(rules: &[RuleWithOperations], context: Context<'_>) -> Option<MatchCondition> {
    let mut resources = rules.iter().flat_map(|rule| rule.resources.iter().flatten());
    if !resources.any(|resource| matches!(resource.split('/').next(), Some("*" | "leases" | "nodes"))) {
        return None;
    }
    let filters =
        context.settings.resource_filters.iter().filter(|filter| filter.namespace.as_str() != context.own_namespace);
    let terms = [LEASES.to_owned()].into_iter().chain(requesters(context.settings)).chain(filters.map(resource));
    let terms: Vec<String> = terms.take(MOST_TERMS).map(|term| format!("({term})")).collect();
    Some(MatchCondition { name: "ephor.dev/not-excluded".into(), expression: format!("!({})", terms.join(" || ")) })
}

/// For `--excludeBootstrapResources`.
pub(super) fn bootstrap() -> MatchCondition {
    let expression = "!(request.resource.group == '' && request.resource.resource == 'nodes') && \
        !(request.resource.group == 'certificates.k8s.io' && request.resource.resource == 'certificatesigningrequests')";
    MatchCondition { name: "kyverno-exclude-bootstrap-resources".into(), expression: expression.into() }
}

fn requesters(settings: &Settings) -> Vec<String> {
    let (usernames, groups) = (&settings.excluded_usernames, &settings.excluded_groups);
    // A forced inclusion beats every exclusion, and may depend on roles, which only the engine knows.
    if [usernames, groups, &settings.excluded_roles, &settings.excluded_cluster_roles]
        .iter()
        .any(|list| !list.included.is_empty())
    {
        return Vec::new();
    }
    let by_name = usernames.excluded.iter().map(|glob| test("request.userInfo.?username.orValue('')", glob));
    let by_group = groups
        .excluded
        .iter()
        .map(|glob| format!("request.userInfo.?groups.orValue([]).exists(g, {})", test("g", glob)));
    by_name.chain(by_group).collect()
}

/// The API server knows a subresource by its own kind, not its parent's, so a few of those still reach the engine.
fn resource(filter: &ResourceFilter) -> String {
    let fields = [
        ("request.kind.kind", &filter.kind),
        ("request.resource.group", &filter.group),
        ("request.resource.version", &filter.version),
        ("request.?subResource.orValue('')", &filter.subresource),
        ("request.?namespace.orValue('')", &filter.namespace),
        ("request.?name.orValue('')", &filter.name),
    ];
    let tests: Vec<String> =
        fields.iter().filter(|(_, glob)| glob.as_str() != "*").map(|(field, glob)| test(field, glob)).collect();
    if tests.is_empty() { "true".into() } else { tests.join(" && ") }
}

/// A JSON string is a CEL string.
fn test(field: &str, glob: &Glob) -> String {
    match glob.as_str() {
        literal if glob.is_literal() => format!("{field} == {}", json!(literal)),
        "?*" => format!("{field} != ''"),
        pattern => {
            let piece = |letter: char| match letter {
                '*' => ".*".into(),
                '?' => ".".into(),
                letter => regex_syntax::escape(&letter.to_string()),
            };
            format!("{field}.matches({})", json!(format!("^{}$", pattern.chars().map(piece).collect::<String>())))
        }
    }
}

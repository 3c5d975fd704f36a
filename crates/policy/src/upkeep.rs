//! What a rule that generates or changes other objects asks of the controller that writes them.

use std::collections::BTreeSet;

use ephor_api::cel::MatchResources;
use ephor_api::classic as api;
use ephor_formats::glob;
use serde_json::{Value, json};
use xxhash_rust::xxh3::xxh3_64;

use crate::matcher::Filters;
use crate::{KindPattern, Operation, Policy, ResourceType, Stage};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Upkeep {
    /// [`Stage::Generate`] or [`Stage::MutateExisting`].
    pub stage: Stage,
    /// Empty for a CEL policy, which has one such rule and no name for it.
    pub rule: String,
    /// Objects that are there before the rule trigger it too: `generateExisting` or `mutateExistingOnPolicyUpdate`.
    pub existing_triggers: bool,
    /// Generated objects follow their trigger, source and rule.
    pub synchronize: bool,
    /// Generated objects stay when the rule is deleted: `orphanDownstreamOnPolicyDelete`.
    pub orphan: bool,
    pub server_side_apply: bool,
    /// The background controller's own requests do not trigger the rule.
    pub skip_background_requests: bool,
    pub nature: Nature,
}

/// What a rule's text tells of whether, and how, it can be run again without its request.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Nature {
    /// Changes with the rule.
    pub digest: u64,
    /// The names that a classic generate rule gives its objects and their sources, as written.
    pub aim: String,
    /// The kinds of those objects, as far as they are known before the rule runs.
    pub(crate) kinds: Vec<KindPattern>,
    /// The words in a GeneratingPolicy's expressions and templates, which are all that tells its kinds.
    pub(crate) words: BTreeSet<String>,
    /// Globs on the namespace and the name of each source, unless variables hide both.
    pub(crate) sources: Vec<[String; 2]>,
    /// The deletion of a trigger runs the rule, and does not undo it.
    pub on_delete: bool,
    /// It has a `clone`, or is a GeneratingPolicy: the copies that it made outlive it.
    pub keeps_copies: bool,
    /// A MutatingPolicy whose targets are the objects that it matches.
    pub targets_its_triggers: bool,
    /// A MutatingPolicy whose targets come from an expression.
    pub computes_targets: bool,
    /// `match` or `exclude` names users or roles.
    pub filters_requesters: bool,
    /// Without a requester it gives other objects, or none.
    pub reads_requester: bool,
    pub reads_old_object: bool,
    /// Some of its triggers are requests to a subresource, of which nothing is stored.
    pub on_subresource: bool,
    /// It reads the clock or draws random values, so that no two runs agree.
    pub volatile: bool,
}

impl Upkeep {
    /// Its objects go with their trigger only if the rule matches the requester who deletes that.
    pub fn minds_who_deletes(&self) -> bool {
        self.synchronize && self.nature.filters_requesters && !self.nature.on_delete
    }
}

impl Nature {
    pub(crate) fn of_rule(
        spec: &api::PolicySpec,
        rule: &api::Rule,
        kinds: Vec<KindPattern>,
        reads_roles: bool,
    ) -> Self {
        let conditions = spec.webhook_configuration.as_ref().map(|webhook| &webhook.match_conditions);
        let source = json!([rule, conditions]);
        let written = Self::of_text(&source);
        let included = Filters::written(&rule.r#match).0;
        let excluded = rule.exclude.iter().flat_map(|exclude| Filters::written(exclude).0);
        let names_users = |filter: &api::ResourceFilter| {
            !(filter.roles.is_empty() && filter.cluster_roles.is_empty() && filter.subjects.is_empty())
        };
        let only_users = |filter: &api::ResourceFilter| names_users(filter) && filter.resources == Default::default();
        let resources = || included.iter().map(|filter| &filter.resources);
        let patterns = || {
            let all = rule.generate.iter();
            all.flat_map(|all| all.foreach.iter().map(|entry| &entry.pattern).chain([&all.pattern]))
        };
        Nature {
            aim: patterns().map(|it| json!([it.resource, it.clone, it.clone_list]).to_string()).collect(),
            kinds,
            sources: patterns().filter_map(source_globs).collect(),
            on_delete: resources().flat_map(|it| &it.operations).any(|verb| verb.as_str() == "DELETE"),
            keeps_copies: patterns().any(|pattern| !pattern.clone.name.is_empty()),
            filters_requesters: included.iter().cloned().chain(excluded).any(|filter| names_users(&filter)),
            reads_requester: written.reads_requester
                || reads_roles
                || included.iter().any(only_users)
                || any_text(&source, &names_service_account),
            on_subresource: resources()
                .flat_map(|it| &it.kinds)
                .any(|kind| !KindPattern::parse(kind).subresource.as_str().is_empty()),
            ..written
        }
    }

    pub(crate) fn of_spec(spec: &impl serde::Serialize, constraints: Option<&MatchResources>) -> Self {
        let rules = || constraints.into_iter().flat_map(|constraints| &constraints.resource_rules);
        let source = json!(spec);
        let mut words = BTreeSet::new();
        if let Some(generate) = source.get("generate") {
            [generate].into_iter().chain(source.get("variables")).for_each(|part| collect_words(part, &mut words));
        }
        Nature {
            words,
            on_delete: rules().flat_map(|rule| &rule.operations).any(|operation| operation == "DELETE"),
            keeps_copies: true,
            on_subresource: rules().flat_map(|rule| &rule.resources).any(|resource| resource.contains('/')),
            ..Self::of_text(&source)
        }
    }

    pub fn may_generate(&self, resource: ResourceType<'_>) -> bool {
        self.kinds.iter().any(|kind| kind.matches_type(resource))
    }

    /// Whether objects that the rule made earlier are worth looking for among this type.
    pub fn suggests(&self, resource: ResourceType<'_>) -> bool {
        self.may_generate(resource) || self.words.contains(resource.kind) || self.words.contains(resource.plural)
    }

    /// Whether the rule's text names this object, or its namespace, as a source.
    pub fn may_copy(&self, namespace: &str, name: &str) -> bool {
        self.sources.iter().any(|[there, named]| glob::matches(there, namespace) && glob::matches(named, name))
    }

    /// A word in the wrong place only makes the controller more careful.
    fn of_text(source: &Value) -> Self {
        let mentions = |words: &[&str]| any_text(source, &|text| words.iter().any(|word| text.contains(word)));
        Nature {
            digest: xxh3_64(source.to_string().as_bytes()),
            reads_requester: mentions(&["request.userInfo", "request.?userInfo"]),
            reads_old_object: mentions(&["oldObject"]),
            volatile: mentions(&["random(", "time_now", "time_since(", "time.now("]),
            ..Nature::default()
        }
    }
}

fn source_globs(pattern: &api::GeneratePattern) -> Option<[String; 2]> {
    let written = match (&pattern.clone, &pattern.clone_list) {
        (clone, _) if !clone.name.is_empty() => [clone.namespace.as_str(), &clone.name],
        (_, list) if !list.kinds.is_empty() => [list.namespace.as_str(), ""],
        _ => return None,
    };
    let globs = written.map(|text| if text.is_empty() || text.contains("{{") { "*" } else { text });
    (globs != ["*"; 2]).then(|| globs.map(String::from))
}

fn any_text(value: &Value, holds: &dyn Fn(&str) -> bool) -> bool {
    match value {
        Value::String(text) => holds(text),
        Value::Array(items) => items.iter().any(|item| any_text(item, holds)),
        Value::Object(members) => {
            members.iter().any(|(key, member)| key.contains("{{") && holds(key) || any_text(member, holds))
        }
        _ => false,
    }
}

fn collect_words(value: &Value, words: &mut BTreeSet<String>) {
    match value {
        Value::String(text) => words.extend(text.split(|letter: char| !letter.is_alphanumeric()).map(String::from)),
        Value::Array(items) => items.iter().for_each(|item| collect_words(item, words)),
        Value::Object(members) => members.values().for_each(|member| collect_words(member, words)),
        _ => {}
    }
}

/// The built-in variables, and not the field of a Pod.
fn names_service_account(text: &str) -> bool {
    let is_variable = |(start, _)| text.get(..start).is_some_and(|before| !before.ends_with('.'));
    (text.contains("{{") || !text.contains('\n')) && text.match_indices("serviceAccountName").any(is_variable)
}

impl Policy {
    /// Whether objects of this type can trigger the rule by being created or updated.
    pub fn may_trigger(&self, upkeep: &Upkeep, resource: ResourceType<'_>) -> bool {
        let mut rules = self.rules.iter().filter(|rule| rule.stage == upkeep.stage);
        rules.find(|rule| rule.name().unwrap_or_default() == upkeep.rule).is_some_and(|rule| {
            [Operation::Create, Operation::Update].into_iter().any(|verb| rule.matcher.may_match(verb, resource))
        })
    }
}

#[cfg(test)]
mod tests {
    use ephor_json::Document;

    use super::*;
    use crate::Options;

    #[test]
    fn a_generating_policy_suggests_the_kinds_that_it_names() {
        let spec = json!({
            "matchConstraints": {"resourceRules": [{"resources": ["namespaces"]}]},
            "variables": [{"name": "source", "expression": "resource.Get('v1', 'secrets', 'vault', 'key')"}],
            "generate": [{"expression": "generator.Apply('shop', [variables.source, {'kind': 'ConfigMap'}])"}],
        });
        let nature = Nature::of_spec(&spec, None);
        let suggested = [("Secret", "secrets"), ("ConfigMap", "configmaps"), ("Namespace", "namespaces")]
            .map(|(kind, plural)| nature.suggests(ResourceType { group: "", version: "v1", plural, kind }));
        assert_eq!(suggested, [true, true, false]);
    }

    #[test]
    fn a_rule_says_what_it_needs_of_its_request() {
        let namespaces = json!({"resources": {"kinds": ["Namespace"]}});
        for (filter, data, expected) in [
            (&namespaces, json!({"serviceAccountName": "{{request.object.spec.serviceAccountName}}"}), ""),
            (&namespaces, json!({"a": "{{ serviceAccountNamespace }}"}), "requester"),
            (&namespaces, json!({"{{request.userInfo.username}}": "{{request.oldObject.kind}}"}), "requester old"),
            (&namespaces, json!({"a": "{{random('[a-z]')}}"}), "volatile"),
            (&json!({"resources": {"kinds": ["Pod"]}, "clusterRoles": ["a"]}), json!({}), "filters"),
            (&json!({"resources": {"kinds": ["Pod/exec"], "operations": ["DELETE"]}}), json!({}), "delete subresource"),
        ] {
            let generate = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "a", "data": {"data": data}});
            let spec = json!({"rules": [{"name": "a", "match": {"any": [filter]}, "generate": generate}]});
            let policy = json!({"apiVersion": "kyverno.io/v1", "kind": "ClusterPolicy", "spec": spec});
            let policy = Policy::compile(Document::encode(&policy).unwrap().root(), &Options::default()).unwrap();
            let nature = &policy.upkeep()[0].nature;
            let found = [
                ("filters", nature.filters_requesters),
                ("requester", nature.reads_requester),
                ("old", nature.reads_old_object),
                ("volatile", nature.volatile),
                ("delete", nature.on_delete),
                ("subresource", nature.on_subresource),
            ];
            assert_eq!(found.iter().filter(|it| it.1).map(|it| it.0).collect::<Vec<_>>().join(" "), expected);
        }
    }
}

//! The rights that a policy needs of the controllers, as far as its text tells.

use ephor_formats::glob;
use ephor_json::Json;
use ephor_policy::{Candidates, KindPattern, Policy, Stage};
use ephor_runtime::discovery::Resource;

use super::install::{BACKGROUND, CLEANUP, REPORTS};
use super::tree::{items, spec_values, texts};

/// An empty namespace or name means all.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Need<'a> {
    pub(super) controller: &'static str,
    pub(super) group: &'a str,
    pub(super) plural: &'a str,
    pub(super) namespace: &'a str,
    pub(super) name: &'a str,
    pub(super) verbs: &'static [&'static str],
}

struct Needs<'a> {
    served: &'a [Resource],
    /// The policy's own.
    namespace: &'a str,
    found: Vec<Need<'a>>,
}

const CHANGE: &[&str] = &["get", "update"];

pub(super) fn of<'a>(object: Json<'a>, policy: &'a Policy, served: &'a [Resource]) -> Vec<Need<'a>> {
    let mut needs = Needs { served, namespace: &policy.identity().namespace, found: Vec::new() };
    let is_scanned = |it: &Resource| policy.is_reported() && it.plural != "events" && policy.scans(it.as_type());
    needs.on_all(REPORTS, &["get", "list", "watch"], is_scanned);
    if policy.kind().deletes() {
        for it in Candidates::of(policy.kind(), object).unwrap_or_default() {
            needs.on_all(CLEANUP, &["list", "delete"], |resource| {
                it.groups.iter().any(|group| glob::matches(group, &resource.group))
                    && glob::matches(&it.kind, &resource.kind)
                    && glob::matches(&it.plural, &resource.plural)
            });
        }
    } else if policy.kind().is_classic() {
        items(object, &["spec", "rules"]).for_each(|rule| needs.classic_rule(rule));
    } else {
        for upkeep in policy.upkeep() {
            match upkeep.stage {
                Stage::Generate => needs.generating(object, upkeep.synchronize),
                _ => needs.mutating(object),
            }
        }
    }
    needs.found.sort_unstable();
    needs.found.dedup();
    needs.found
}

fn to_generate(synchronize: bool) -> &'static [&'static str] {
    if synchronize { &["get", "create", "update", "delete"] } else { &["get", "create"] }
}

impl<'a> Needs<'a> {
    fn classic_rule(&mut self, rule: Json<'a>) {
        items(rule, &["mutate", "targets"]).for_each(|target| self.on_target(CHANGE, target));
        let Some(generation) = rule.get("generate") else { return };
        let verbs = to_generate(generation.get("synchronize") == Some(Json::Bool(true)));
        for pattern in items(generation, &["foreach"]).chain([generation]) {
            self.on_target(verbs, pattern);
            for kind in texts(pattern, &["cloneList", "kinds"]).map(KindPattern::parse) {
                self.on_first(verbs, pattern, |resource| kind.matches_type(resource.as_type()));
            }
        }
    }

    fn generating(&mut self, object: Json<'a>, synchronize: bool) {
        let values = spec_values(object);
        for (api_version, kind) in values.iter().filter_map(|(_, value)| value.as_str()).flat_map(spelt_out_types) {
            self.on_first(to_generate(synchronize), Json::Null, |resource| is_type(resource, api_version, kind));
        }
    }

    fn mutating(&mut self, object: Json<'a>) {
        let targets = object.at(&["spec", "targetMatchConstraints"]).or(object.at(&["spec", "matchConstraints"]));
        for rule in items(targets.unwrap_or_default(), &["resourceRules"]) {
            let names = |field, name: &str| texts(rule, &[field]).any(|pattern| glob::matches(pattern, name));
            self.on_all(BACKGROUND, CHANGE, |it| names("apiGroups", &it.group) && names("resources", &it.plural));
        }
    }

    fn on_target(&mut self, verbs: &'static [&'static str], target: Json<'a>) {
        self.on_first(verbs, target, |it| is_type(it, target.text_at(&["apiVersion"]), target.text_at(&["kind"])));
    }

    /// `place` may have the namespace and the name of the objects.
    fn on_first(&mut self, verbs: &'static [&'static str], place: Json<'a>, wanted: impl Fn(&Resource) -> bool) {
        let Some(Resource { group, plural, .. }) = self.served.iter().find(|it| wanted(it)) else { return };
        let literal =
            |field| Some(place.text_at(&[field])).filter(|it| !it.contains(['{', '*', '?'])).unwrap_or_default();
        let namespace = if self.namespace.is_empty() { literal("namespace") } else { self.namespace };
        self.found.push(Need { controller: BACKGROUND, group, plural, namespace, name: literal("name"), verbs });
    }

    fn on_all(&mut self, controller: &'static str, verbs: &'static [&'static str], wanted: impl Fn(&Resource) -> bool) {
        let namespace = self.namespace;
        let reached =
            self.served.iter().filter(|it| it.watchable && (it.namespaced || namespace.is_empty()) && wanted(it));
        self.found.extend(reached.map(|it| Need {
            controller,
            group: &it.group,
            plural: &it.plural,
            namespace,
            name: "",
            verbs,
        }));
    }
}

fn is_type(resource: &Resource, api_version: &str, kind: &str) -> bool {
    let (group, _) = api_version.split_once('/').unwrap_or_default();
    resource.kind == kind && (api_version.is_empty() || resource.group == group)
}

/// Each `apiVersion` and `kind` that stand side by side in an expression or a template.
fn spelt_out_types(text: &str) -> Vec<(&str, &str)> {
    let words = text.split(|letter: char| !letter.is_alphanumeric() && !"./-".contains(letter));
    let words: Vec<&str> = words.filter(|word| !["", "dyn"].contains(word)).collect();
    let pairs = words.windows(4).filter_map(|window| match *window {
        ["apiVersion", api_version, "kind", kind] | ["kind", kind, "apiVersion", api_version] => {
            Some((api_version, kind))
        }
        _ => None,
    });
    pairs.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_type_is_read_from_cel_and_yaml_and_not_from_a_reference() {
        let cel = r#"{"kind": dyn("RoleBinding"), "apiVersion": dyn("rbac.authorization.k8s.io/v1"),
            "roleRef": dyn({"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole"})}"#;
        assert_eq!(spelt_out_types(cel), [("rbac.authorization.k8s.io/v1", "RoleBinding")]);
        assert_eq!(spelt_out_types("apiVersion: v1\nkind: Secret\n"), [("v1", "Secret")]);
    }
}

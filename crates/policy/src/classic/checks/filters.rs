//! The checks on `match` and `exclude`.

use ephor_api::classic::{MatchResources, ResourceDescription, ResourceFilter, ResourceFilters, Rule, Subject};
use ephor_formats::glob;
use serde_json::Value;

use super::{Findings, generate, indexed, mutate};
use crate::matcher::Selector;

const ONLY_METADATA: &str =
    "policy can only deal with the metadata field of the resource if the rule does not match any kind";

/// A `match` or an `exclude` of any kind of object.
#[derive(Clone, Copy)]
pub(super) struct Block<'a> {
    any: &'a [ResourceFilter],
    all: &'a [ResourceFilter],
    inline: Option<Filter<'a>>,
}

#[derive(Clone, Copy)]
pub(super) struct Filter<'a> {
    pub(super) resources: &'a ResourceDescription,
    roles: &'a [String],
    cluster_roles: &'a [String],
    subjects: &'a [Subject],
}

pub(super) fn of(block: &MatchResources) -> Block<'_> {
    let MatchResources { any, all, resources, roles, cluster_roles, subjects } = block;
    Block { any, all, inline: Some(Filter { resources, roles, cluster_roles, subjects }) }
}

pub(super) fn of_lists(block: &ResourceFilters) -> Block<'_> {
    Block { any: &block.any, all: &block.all, inline: None }
}

/// A rule's `match` and `exclude`, each with its path.
pub(super) fn of_rule<'a>(field: &str, rule: &'a Rule) -> impl Iterator<Item = (String, Block<'a>)> + use<'a> {
    let exclude = rule.exclude.as_ref().map(|block| (format!("{field}.exclude"), of(block)));
    [(format!("{field}.match"), of(&rule.r#match))].into_iter().chain(exclude)
}

impl<'a> Block<'a> {
    /// The filters that take effect, each with its path.
    pub(super) fn filters(self, field: &str) -> Vec<(String, Filter<'a>)> {
        let listed = indexed(format!("{field}.any"), self.any).chain(indexed(format!("{field}.all"), self.all));
        let listed = listed.map(|(field, ResourceFilter { resources, roles, cluster_roles, subjects })| {
            (field, Filter { resources, roles, cluster_roles, subjects })
        });
        listed.chain(self.inline.filter(|_| !self.has_list()).map(|filter| (field.into(), filter))).collect()
    }

    pub(super) fn kinds(self) -> impl Iterator<Item = &'a str> {
        self.filters("").into_iter().flat_map(|(_, filter)| &filter.resources.kinds).map(String::as_str)
    }

    /// The path of each filter on the requester.
    pub(super) fn user_fields(self, field: &str) -> Vec<String> {
        let inline = self.inline.filter(|_| self.has_list()).map(|filter| (field.to_owned(), filter));
        let fields = self.filters(field).into_iter().chain(inline).flat_map(|(field, filter)| {
            let lengths = [filter.roles.len(), filter.cluster_roles.len(), filter.subjects.len()];
            let used = ["roles", "clusterRoles", "subjects"].into_iter().zip(lengths).filter(|(_, length)| *length > 0);
            used.map(move |(key, _)| format!("{field}.{key}"))
        });
        fields.collect()
    }

    pub(super) fn check(self, found: &mut Findings, field: &str, namespaced: bool) {
        if !self.any.is_empty() && !self.all.is_empty() {
            found.refuse(field, "Can't specify any and all together");
        }
        if self.has_list() && self.inline.is_some_and(|inline| *inline.resources != ResourceDescription::default()) {
            found.refuse(field, "can't specify any/all together with resources");
        }
        for (field, filter) in self.filters(field) {
            filter.check_users(found, &field);
            check_resources(found, &format!("{field}.resources"), filter.resources, namespaced);
        }
    }

    /// Whether this `exclude` leaves nothing of a `match`, or of one of its alternatives.
    pub(super) fn cancels(self, matched: Block<'_>) -> bool {
        match (self.inline, matched.inline) {
            (Some(exclude), Some(filter)) if !self.has_list() && !matched.has_list() => exclude.covers(filter),
            _ => self.any.iter().any(|filter| matched.any.contains(filter)),
        }
    }

    fn has_list(self) -> bool {
        !self.any.is_empty() || !self.all.is_empty()
    }
}

impl Filter<'_> {
    fn check_users(self, found: &mut Findings, field: &str) {
        for (field, Subject { kind, name, namespace, .. }) in indexed(format_args!("{field}.subjects"), self.subjects) {
            if !["User", "Group", "ServiceAccount"].contains(&kind.as_str()) {
                found.invalid(format_args!("{field}.kind"), kind, "kind must be 'User', 'Group', or 'ServiceAccount'");
            }
            if name.is_empty() {
                found.require(format_args!("{field}.name"), "a subject needs a name");
            }
            if kind == "ServiceAccount" && namespace.is_empty() {
                found.require(format_args!("{field}.namespace"), "namespace is required when Kind is ServiceAccount");
            }
        }
        for (field, role) in indexed(format_args!("{field}.roles"), self.roles) {
            if role.split(':').count() != 2 {
                found.invalid(field, role, "Role is expected to be in namespace:name format");
            }
        }
    }

    fn covers(self, matched: Filter<'_>) -> bool {
        fn within<T: PartialEq>(outer: &[T], inner: &[T]) -> bool {
            outer.is_empty() || !inner.is_empty() && inner.iter().all(|item| outer.contains(item))
        }
        let (outer, inner) = (self.resources, matched.resources);
        let is_named = |name: &String| outer.names.iter().any(|pattern| glob::matches(pattern, name));
        let has_users = !(self.roles.is_empty() && self.cluster_roles.is_empty() && self.subjects.is_empty());
        (has_users || *outer != ResourceDescription::default())
            && within(self.roles, matched.roles)
            && within(self.cluster_roles, matched.cluster_roles)
            && within(self.subjects, matched.subjects)
            && within(&outer.kinds, &inner.kinds)
            && within(&outer.namespaces, &inner.namespaces)
            && within(&outer.operations, &inner.operations)
            && (outer.name.is_empty() || glob::matches(&outer.name, &inner.name))
            && (outer.names.is_empty() || !inner.names.is_empty() && inner.names.iter().all(is_named))
            && (&outer.selector, &outer.namespace_selector, &outer.annotations)
                == (&inner.selector, &inner.namespace_selector, &inner.annotations)
    }
}

fn check_resources(found: &mut Findings, field: &str, resources: &ResourceDescription, namespaced: bool) {
    if !resources.name.is_empty() && !resources.names.is_empty() {
        found.refuse(field, "Both name and names can not be specified together");
    }
    if namespaced && !resources.namespaces.is_empty() {
        found.forbid(format_args!("{field}.namespaces"), "Filtering namespaces not allowed in namespaced policies");
    }
    let Some(selector) = &resources.selector else { return };
    let mut labels = selector.match_labels.iter().flatten();
    if !labels.any(|(key, value)| glob::has_wildcards(key) || glob::has_wildcards(value)) {
        let field = format!("{field}.selector");
        match Selector::compile(selector) {
            Ok(selector) if selector.is_empty() => {
                found.refuse(field, "The requirements are not specified in selector")
            }
            Ok(_) => {}
            Err(cause) => found.refuse(field, cause),
        }
    }
}

pub(super) fn check_rule(found: &mut Findings, field: &str, rule: &Rule, background: bool, namespaced: bool) {
    for (field, block) in of_rule(field, rule) {
        block.check(found, &field, namespaced);
        for (field, filter) in block.filters(&field) {
            if let Some(cause) = wildcard_refusal(&filter.resources.kinds, rule, background) {
                found.refuse(format_args!("{field}.resources.kinds"), cause);
            }
        }
    }
    let matched = of(&rule.r#match);
    for (field, _) in matched.filters(&format!("{field}.match")).iter().filter(|(_, it)| it.resources.kinds.is_empty())
    {
        let cause = "at least one element must be specified in a kind block, the kind attribute is mandatory when \
                     working with the resources element";
        found.refuse(format_args!("{field}.resources.kinds"), cause);
    }
    if rule.exclude.as_ref().is_some_and(|exclude| of(exclude).cancels(matched)) {
        found.refuse(format_args!("{field}.exclude"), "Rule is matching an empty set");
    }
}

fn wildcard_refusal(kinds: &[String], rule: &Rule, background: bool) -> Option<&'static str> {
    let loops = rule.validate.as_ref().is_some_and(|validate| !validate.foreach.is_empty());
    if !kinds.iter().any(|kind| kind == "*") {
        None
    } else if background {
        Some(
            "wildcard policy not allowed in background mode. Set spec.background=false to disable background mode for \
             this policy rule",
        )
    } else if kinds.len() > 1 {
        Some("wildcard policy can not deal with more than one kind")
    } else if loops || generate::of(rule).is_some() || !rule.verify_images.is_empty() {
        Some("wildcard policy does not support rule type")
    } else {
        reaches_past_metadata(rule).then_some(ONLY_METADATA)
    }
}

fn reaches_past_metadata(rule: &Rule) -> bool {
    let validate = rule.validate.iter();
    let patterns = validate.flat_map(|it| it.any_pattern.as_array().into_iter().flatten().chain([&it.pattern]));
    let patterns = patterns.chain(rule.mutate.iter().map(|mutate| &mutate.patch_strategic_merge));
    let mut keys = patterns.filter_map(Value::as_object).flat_map(|pattern| pattern.keys());
    // Kyverno looks into a JSON patch only if it is written as JSON.
    let patch = mutate::of(rule).and_then(|mutate| serde_json::from_str::<Vec<Value>>(&mutate.patches_json6902).ok());
    let mut paths = patch.iter().flatten().filter_map(|operation| operation.get("path")?.as_str());
    keys.any(|key| key != "metadata") || paths.any(|path| !path.starts_with("/metadata"))
}

//! The checks on generate rules that need no cluster.

use ephor_api::classic::{CloneSource, GeneratePattern, Generation, ResourceSpec, Rule};
use ephor_formats::glob;

use super::variables::has_variables;
use super::{Findings, count, indexed, validate};

/// An empty `generate` counts as none, since tools that round-trip a policy leave one behind.
pub(super) fn of(rule: &Rule) -> Option<&Generation> {
    rule.generate.as_ref().filter(|generate| **generate != Generation::default())
}

/// What a rule generates, each with its path.
pub(super) fn patterns<'a>(rule_field: &str, rule: &'a Rule) -> Vec<(String, &'a GeneratePattern)> {
    let field = format!("{rule_field}.generate");
    match of(rule) {
        None => Vec::new(),
        Some(it) if it.foreach.is_empty() => vec![(field, &it.pattern)],
        Some(it) => {
            indexed(format!("{field}.foreach"), &it.foreach).map(|(field, entry)| (field, &entry.pattern)).collect()
        }
    }
}

pub(super) fn check(found: &mut Findings, field: &str, rule: &Rule, namespace: Option<&str>) {
    let Some(it) = of(rule) else { return };
    let GeneratePattern { resource, data, clone, clone_list } = &it.pattern;
    if count([!data.is_null(), *clone != CloneSource::default(), !clone_list.kinds.is_empty(), !it.foreach.is_empty()])
        > 1
    {
        let detail = "only one of generate patterns(data, clone, cloneList and foreach) can be specified";
        return found.forbid(format_args!("{field}.generate"), detail);
    }
    if rule.r#match.resources.kinds.contains(&resource.kind) {
        found.refuse(
            format_args!("{field}.generate.kind"),
            "generation kind and match resource kind should not be the same",
        );
    }
    for (field, pattern) in patterns(field, rule) {
        target(found, &field, pattern);
        source(found, &field, pattern);
        namespace.into_iter().for_each(|own| confinement(found, &field, pattern, own));
    }
}

fn target(found: &mut Findings, field: &str, pattern: &GeneratePattern) {
    let ResourceSpec { api_version, kind, name, .. } = &pattern.resource;
    let lists = !pattern.clone_list.kinds.is_empty();
    for (key, value) in [("apiVersion", api_version), ("kind", kind), ("name", name)] {
        if !lists && value.is_empty() {
            found.forbid(format_args!("{field}.{key}"), format_args!("{key} can not be empty"));
        } else if lists && !value.is_empty() && key != "apiVersion" {
            found.refuse(
                format_args!("{field}.{key}"),
                format!("with cloneList, generate.{key}. should not be specified"),
            );
        }
    }
}

fn source(found: &mut Findings, field: &str, pattern: &GeneratePattern) {
    let GeneratePattern { data, clone, clone_list, .. } = pattern;
    validate::each_anchor(&format!("{field}.data"), data, &mut |field, key, _| {
        found.refuse(field, format!("anchors not supported on generate resources: unsupported anchor {key}"));
    });
    if glob::has_wildcards(&serde_json::to_string(&clone_list.selector).unwrap_or_default()) {
        found.refuse(format_args!("{field}.cloneList.selector"), "wildcard characters `*/?` not supported");
    }
    let sources = [("clone", &clone.name), ("clone", &clone.namespace), ("cloneList", &clone_list.namespace)];
    if let Some((key, _)) = sources.iter().find(|(_, text)| has_variables(text)) {
        let field = format!("{field}.{key}");
        found.warn(&field, format!("variables in {field} would lead to incorrect synchronization behavior"));
    }
}

/// A Policy reads and writes in its own namespace.
fn confinement(found: &mut Findings, field: &str, pattern: &GeneratePattern, own: &str) {
    let GeneratePattern { resource, clone, clone_list, .. } = pattern;
    for (is_used, key, namespace, action) in [
        (true, "namespace", &resource.namespace, "generate resources in"),
        (!clone.name.is_empty(), "clone.namespace", &clone.namespace, "clone resources from"),
        (!clone_list.kinds.is_empty(), "cloneList.namespace", &clone_list.namespace, "clone resources from"),
    ] {
        if is_used && namespace != own {
            let detail =
                format!("a namespaced policy cannot {action} other namespaces, expected: {own}, received: {namespace}");
            found.forbid(format_args!("{field}.{key}"), detail);
        }
    }
}

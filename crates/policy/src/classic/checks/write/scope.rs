//! Whether the kinds that a policy names exist, and have the scope that it takes them to have.

use ephor_api::classic::{CleanupPolicySpec, GeneratePattern, PolicySpec};
use ephor_formats::glob;

use super::cluster::Cluster;
use crate::Needed;
use crate::classic::checks::filters::{self, Block};
use crate::classic::checks::{Findings, generate, indexed};
use crate::evaluate::Halt;
use crate::matcher::KindPattern;

const INVALID_KIND: &str = "the kind defined in the all match resource is invalid";

/// False if a kind is unknown. That is only a warning, since a policy may come before its CRD.
pub(super) fn check_policy(
    found: &mut Findings,
    spec: &PolicySpec,
    namespaced: bool,
    cluster: Cluster<'_>,
) -> Result<bool, Needed> {
    let mut kinds_exist = true;
    for (field, rule) in indexed("spec.rules", &spec.rules) {
        let is_scanned = spec.background && rule.validate.is_some();
        for (field, kind) in filters::of_rule(&field, rule).flat_map(|(field, block)| kinds(&field, block)) {
            let types = Halt::split(cluster.types(kind))?;
            if is_scanned && (names_subresource(kind) || types.iter().flatten().any(|it| !it.subresource.is_empty())) {
                found.refuse(&field, format!("{INVALID_KIND}: background scan enabled with subresource {kind}"));
            } else if !types.as_ref().is_ok_and(|types| !types.is_empty()) {
                let cause = types.err().unwrap_or_else(|| "failed to find resource".into());
                found.warn(
                    &field,
                    format!("{INVALID_KIND}: unable to convert GVK to GVR for kinds {kind}, err: {cause}"),
                );
                kinds_exist = false;
            }
            if namespaced {
                inside_namespace(found, &field, kind, cluster)?;
            }
        }
        for (field, pattern) in generate::patterns(&field, rule) {
            target(found, &field, pattern, namespaced, cluster)?;
            clone_list(found, &format!("{field}.cloneList"), pattern, namespaced, cluster)?;
        }
    }
    Ok(kinds_exist)
}

pub(super) fn check_cleanup_policy(
    found: &mut Findings,
    spec: &CleanupPolicySpec,
    namespaced: bool,
    cluster: Cluster<'_>,
) -> Result<(), Needed> {
    let blocks = [("spec.match", &spec.r#match)].into_iter().chain(spec.exclude.iter().map(|it| ("spec.exclude", it)));
    let kinds = blocks.filter(|_| namespaced).flat_map(|(field, block)| kinds(field, filters::of_lists(block)));
    kinds.into_iter().try_for_each(|(field, kind)| inside_namespace(found, &field, kind, cluster))
}

/// Each kind but `*`, with its path.
pub(super) fn kinds<'a>(field: &str, block: Block<'a>) -> Vec<(String, &'a str)> {
    let filters = block.filters(field).into_iter();
    let kinds =
        filters.flat_map(|(field, filter)| indexed(format!("{field}.resources.kinds"), &filter.resources.kinds));
    kinds.filter(|(_, kind)| *kind != "*").map(|(field, kind)| (field, kind.as_str())).collect()
}

pub(super) fn names_subresource(kind: &str) -> bool {
    !KindPattern::parse(kind).subresource.as_str().is_empty()
}

fn inside_namespace(found: &mut Findings, field: &str, kind: &str, cluster: Cluster<'_>) -> Result<(), Needed> {
    if !glob::has_wildcards(kind) && cluster.is_cluster_wide(kind)? == Some(true) {
        found.forbid(field, format_args!("Cluster type resource '{kind}' not allowed in namespaced policy"));
    }
    Ok(())
}

fn target(
    found: &mut Findings,
    field: &str,
    pattern: &GeneratePattern,
    namespaced: bool,
    cluster: Cluster<'_>,
) -> Result<(), Needed> {
    let Some(kind) = super::rights::literal_kind(&pattern.resource) else { return Ok(()) };
    let detail = match (cluster.is_cluster_wide(&kind)?, pattern.resource.namespace.is_empty()) {
        (Some(true), _) if namespaced => &format!("the target must be a namespaced resource: {kind}"),
        (Some(true), false) => "target namespace must not be set for a cluster-wide resource",
        (Some(false), true) => "target namespace must be set for a namespaced resource",
        _ => return Ok(()),
    };
    found.forbid(format_args!("{field}.namespace"), detail);
    Ok(())
}

fn clone_list(
    found: &mut Findings,
    field: &str,
    pattern: &GeneratePattern,
    namespaced: bool,
    cluster: Cluster<'_>,
) -> Result<(), Needed> {
    let list = &pattern.clone_list;
    let scopes = list.kinds.iter().map(|kind| cluster.is_cluster_wide(kind)).collect::<Result<Vec<_>, _>>()?;
    let (key, detail) = match (scopes.contains(&Some(true)), scopes.contains(&Some(false)), list.namespace.is_empty()) {
        (true, ..) if namespaced => ("kinds", "the source in cloneList must be a namespaced resource"),
        (true, true, _) => ("kinds", "mixed scope of target resources is forbidden"),
        (true, false, false) => ("namespace", "namespace is forbidden for cluster-wide target resources"),
        (false, true, true) => ("namespace", "namespace is required for namespaced target resources"),
        _ => return Ok(()),
    };
    found.forbid(format_args!("{field}.{key}"), detail);
    Ok(())
}

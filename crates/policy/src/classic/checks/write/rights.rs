//! Whether the controllers may do what a policy asks of them.

use ephor_api::classic::{CleanupPolicySpec, PolicySpec, ResourceSpec, Rule};
use ephor_formats::glob;

use super::cluster::{Access, Cluster};
use super::{Accounts, scope};
use crate::classic::checks::variables::has_variables;
use crate::classic::checks::{Findings, filters, generate, indexed, mutate};
use crate::evaluate::Halt;
use crate::{Needed, Problem, Severity};

/// `namespace` is empty for a ClusterPolicy. `severity` is that of a right without which a rule cannot work.
pub(super) fn check_policy(
    found: &mut Findings,
    spec: &PolicySpec,
    namespace: &str,
    accounts: Accounts<'_>,
    severity: Severity,
    cluster: Cluster<'_>,
) -> Result<(), Needed> {
    let mut rights = Rights { found, namespace, accounts, severity, cluster };
    for (field, rule) in indexed("spec.rules", &spec.rules) {
        rights.generate(&field, rule)?;
        rights.mutate(&field, rule)?;
        rights.report(&field, rule)?;
    }
    Ok(())
}

pub(super) fn check_cleanup_policy(
    found: &mut Findings,
    spec: &CleanupPolicySpec,
    namespace: &str,
    user: &str,
    cluster: Cluster<'_>,
) -> Result<(), Needed> {
    for (field, filter) in
        filters::of_lists(&spec.r#match).filters("spec.match").into_iter().filter(|_| !user.is_empty())
    {
        let names: Vec<_> = filter.resources.names.iter().map(|name| literal(name)).collect();
        for (field, kind) in indexed(format_args!("{field}.resources.kinds"), &filter.resources.kinds) {
            for name in if names.is_empty() { &[""] } else { names.as_slice() } {
                let access = Access { user, kind, namespace, name };
                match Halt::split(cluster.lacking(access, &["delete", "list"]))?.as_deref() {
                    Ok([]) => continue,
                    Ok(verbs @ [verb, ..]) => {
                        let remedy =
                            Halt::split(cluster.remedy("cleanup-controller", access, verbs))?.unwrap_or_default();
                        found.refuse(
                            &field,
                            format!("cleanup controller has no permission to {verb} kind {kind}{remedy}"),
                        )
                    }
                    Err(cause) => found.refuse(&field, cause),
                }
                break;
            }
        }
    }
    Ok(())
}

struct Rights<'a> {
    found: &'a mut Findings,
    namespace: &'a str,
    accounts: Accounts<'a>,
    severity: Severity,
    cluster: Cluster<'a>,
}

impl Rights<'_> {
    fn generate(&mut self, field: &str, rule: &Rule) -> Result<(), Needed> {
        let Accounts { admission, background, .. } = self.accounts;
        let needs: &[(&str, &[&str])] = match generate::of(rule).is_some_and(|it| it.synchronize) {
            true => &[(background, &["get", "create", "update", "delete"]), (admission, &["list", "get"])],
            false => &[(background, &["get", "create"])],
        };
        for (field, pattern) in generate::patterns(field, rule) {
            let target = &pattern.resource;
            let listed = pattern.clone_list.kinds.iter().filter(|kind| !has_variables(kind)).cloned();
            for (position, kind) in literal_kind(target).into_iter().chain(listed).enumerate() {
                // Kyverno checks only the first kind of a list.
                let severity = if position == 0 { self.severity } else { Severity::Warning };
                for (user, verbs) in needs {
                    let shortfall = self.shortfall(self.access(user, &kind, target), verbs)?;
                    self.found.0.extend(shortfall.map(|cause| Problem::new(severity, &field, cause)));
                }
            }
        }
        Ok(())
    }

    fn mutate(&mut self, field: &str, rule: &Rule) -> Result<(), Needed> {
        let Some(it) = mutate::of(rule) else { return Ok(()) };
        // Kyverno does not check the targets of a `foreach`.
        let severity = if it.foreach.is_empty() { self.severity } else { Severity::Warning };
        let user = self.accounts.background;
        for (field, target) in indexed(format_args!("{field}.mutate.targets"), &it.targets) {
            let Some(kind) = literal_kind(&target.resource) else { continue };
            if let Some(cause) = self.shortfall(self.access(user, &kind, &target.resource), &["get", "update"])? {
                let cause = format!(
                    "auth check fails, additional privileges are required for the service account '{user}': {cause}"
                );
                self.found.0.push(Problem::new(severity, field, cause));
            }
        }
        Ok(())
    }

    fn report(&mut self, field: &str, rule: &Rule) -> Result<(), Needed> {
        for (field, kind) in scope::kinds(&format!("{field}.match"), filters::of(&rule.r#match)) {
            if !scope::names_subresource(kind)
                && !glob::has_wildcards(kind)
                && self.cluster.is_cluster_wide(kind)?.is_some()
            {
                let access = Access { user: self.accounts.reports, kind, namespace: "", name: "" };
                self.shortfall(access, &["get", "list", "watch"])?
                    .into_iter()
                    .for_each(|cause| self.found.warn(&field, cause));
            }
        }
        Ok(())
    }

    fn access<'t>(&'t self, user: &'t str, kind: &'t str, target: &'t ResourceSpec) -> Access<'t> {
        let namespace = if self.namespace.is_empty() { literal(&target.namespace) } else { self.namespace };
        Access { user, kind, namespace, name: literal(&target.name) }
    }

    /// Why the user cannot use all these verbs, if it cannot.
    fn shortfall(&self, access: Access<'_>, verbs: &[&str]) -> Result<Option<String>, Needed> {
        let Access { user, kind, namespace, .. } = access;
        if user.is_empty() {
            return Ok(None);
        }
        let place = if namespace.is_empty() { String::new() } else { format!(" in namespace {namespace}") };
        Ok(match Halt::split(self.cluster.lacking(access, verbs))? {
            Ok(lacking) if lacking.is_empty() => None,
            Ok(lacking) => {
                let controllers = [(self.accounts.background, "background"), (self.accounts.admission, "admission")];
                let remedy = controllers.into_iter().find(|(account, _)| *account == user).map(|(_, controller)| {
                    Halt::split(self.cluster.remedy(&format!("{controller}-controller"), access, &lacking))
                });
                let remedy = remedy.transpose()?.and_then(Result::ok).unwrap_or_default();
                Some(format!("{user} requires permissions {} for resource {kind}{place}{remedy}", lacking.join(",")))
            }
            Err(cause) => Some(cause),
        })
    }
}

/// A target's kind as a `match` would write it, unless it is known only when the rule runs.
pub(super) fn literal_kind(ResourceSpec { api_version, kind, .. }: &ResourceSpec) -> Option<String> {
    let kind = Some(kind).filter(|kind| !literal(kind).is_empty() && !has_variables(api_version))?;
    Some(if api_version.is_empty() { kind.clone() } else { format!("{api_version}/{kind}") })
}

/// Empty, which means any, for a text with variables or wildcards.
fn literal(text: &str) -> &str {
    if has_variables(text) || glob::has_wildcards(text) { "" } else { text }
}

//! The verdict on a write of a `kyverno.io` object: its own problems, and those that only the cluster can show.

mod cluster;
mod rights;
mod scope;
mod update;

use ephor_api::classic::{CleanupPolicySpec, PolicySpec};
use ephor_json::Json;
use ephor_lookup::Answers;

use self::cluster::Cluster;
use super::{Findings, other_kinds};
use crate::problem::read_spec;
use crate::{Exception, Identity, Needed, Options, Policy, PolicyKind, Problem, Severity};

/// The user names of the controllers, such as `system:serviceaccount:kyverno:kyverno-reports-controller`. The rights
/// of an empty one are not checked.
#[derive(Clone, Copy, Debug, Default)]
pub struct Accounts<'a> {
    pub admission: &'a str,
    pub background: &'a str,
    pub reports: &'a str,
    pub cleanup: &'a str,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct WriteVerdict {
    /// Every reason for a refusal, each after its field.
    pub denial: Option<String>,
    pub warnings: Vec<String>,
}

/// Judges a create or an update of a policy, an exception or a GlobalContextEntry of `kyverno.io`; `None` for any other
/// object. `stored` is null on a create. As with [`evaluate`](crate::evaluate), answer what is [`Needed`] and call again.
///
/// An update that leaves the spec alone is refused only for an annotation that it sets: see [`Problem::refuses`].
pub fn check_write(
    object: Json<'_>,
    stored: Json<'_>,
    options: &Options,
    accounts: Accounts<'_>,
    answers: &Answers,
) -> Result<Option<WriteVerdict>, Needed> {
    let kind = object.text_at(&["kind"]);
    let is_classic = object.text_at(&["apiVersion"]).starts_with("kyverno.io/");
    if !is_classic || successor(kind).is_none() && kind != "GlobalContextEntry" {
        return Ok(None);
    }
    let mut found = Findings::default();
    let is_new = stored.is_null() || stored.get("spec") != object.get("spec");
    if let Some(kind) = PolicyKind::of(object) {
        if is_new {
            against_cluster(&mut found, kind, object, stored, accounts, Cluster(answers))?;
        }
        // Last, so that it runs once however many lookups there are.
        let policy = Policy::compile(object, options);
        found.0.splice(..0, policy.iter().flat_map(Policy::problems).cloned());
    } else if let Some(exception) = Exception::compile(object) {
        found.0.extend_from_slice(exception.problems());
    } else {
        match read_spec(object) {
            Ok(spec) => other_kinds::check_global_context(&mut found, object.text_at(&["metadata", "name"]), &spec),
            Err(problem) => found.0.push(problem),
        }
    }
    Ok(Some(verdict(kind, &found.0, object, stored)))
}

/// A spec that cannot be read is passed over, since compiling it says why.
fn against_cluster(
    found: &mut Findings,
    kind: PolicyKind,
    object: Json<'_>,
    stored: Json<'_>,
    accounts: Accounts<'_>,
    cluster: Cluster<'_>,
) -> Result<(), Needed> {
    let namespace = Identity::of(object, kind.is_namespaced()).namespace;
    if matches!(kind, PolicyKind::ClusterCleanupPolicy | PolicyKind::CleanupPolicy) {
        let Ok(spec) = read_spec::<CleanupPolicySpec>(object) else { return Ok(()) };
        scope::check_cleanup_policy(found, &spec, kind.is_namespaced(), cluster)?;
        return rights::check_cleanup_policy(found, &spec, &namespace, accounts.cleanup, cluster);
    }
    let Ok(spec) = read_spec::<PolicySpec>(object) else { return Ok(()) };
    let moves_targets = read_spec(stored).is_ok_and(|stored| update::check(found, &spec, &stored));
    let kinds_exist = scope::check_policy(found, &spec, kind.is_namespaced(), cluster)?;
    // Kyverno asks for no rights in these two cases, so policies that it admits may lack them.
    let severity = if kinds_exist && !moves_targets { Severity::Refusal } else { Severity::Warning };
    rights::check_policy(found, &spec, &namespace, accounts, severity, cluster)
}

fn verdict(kind: &str, problems: &[Problem], object: Json<'_>, stored: Json<'_>) -> WriteVerdict {
    let deprecation = successor(kind).map(|successor| {
        format!(
            "{kind} (kyverno.io) is deprecated and will be removed in a future release; migrate to {successor} \
             (policies.kyverno.io), see https://kyverno.io/docs/guides/migration-to-cel/"
        )
    });
    let (refusals, others): (Vec<_>, Vec<_>) = problems.iter().partition(|problem| problem.refuses(object, stored));
    let mut warnings = Vec::from_iter(deprecation.filter(|_| refusals.is_empty()));
    for problem in others {
        // Scripts look for Kyverno's warnings from their first word.
        let warning = if problem.is_refused() { problem.to_string() } else { problem.cause.clone() };
        if !warnings.contains(&warning) {
            warnings.push(warning);
        }
    }
    WriteVerdict { denial: (!refusals.is_empty()).then(|| Problem::join(refusals)), warnings }
}

fn successor(kind: &str) -> Option<&'static str> {
    Some(match kind {
        "ClusterPolicy" => "ValidatingPolicy, MutatingPolicy, GeneratingPolicy or ImageValidatingPolicy",
        "Policy" => {
            "NamespacedValidatingPolicy, NamespacedMutatingPolicy, NamespacedGeneratingPolicy or \
             NamespacedImageValidatingPolicy"
        }
        "ClusterCleanupPolicy" => "DeletingPolicy",
        "CleanupPolicy" => "NamespacedDeletingPolicy",
        "PolicyException" => "PolicyException",
        _ => return None,
    })
}

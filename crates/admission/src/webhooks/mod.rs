//! The webhooks: which there are, and where each is served.
//!
//! [`FAMILIES`] has a row for each way in which a policy kind is called, and [`FIXED`] one for each webhook that does
//! not depend on policies. Configurations and request routing are both derived from these two tables.

mod exclusions;
mod groups;
mod kinds;
mod resources;

use ephor_policy::{Phase, PolicyKind, Stage};
use ephor_runtime::Identity;
use ephor_runtime::settings::Settings;
use ephor_runtime::webhooks::{Configuration, Webhook, rule};

pub(crate) use self::groups::{Group, Selection, groups, groups_of};
pub(crate) use self::kinds::Served;
pub(crate) use self::resources::{Concession, Context, RESOURCE_CONFIGURATIONS, catch_all_webhooks, resource_webhooks};

/// One kind of policy in one phase of admission.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Family {
    pub(crate) kind: PolicyKind,
    pub(crate) phase: Phase,
    pub(crate) stage: Stage,
    base_name: &'static str,
    prefix: &'static str,
}

const fn mutating(kind: PolicyKind, base_name: &'static str, prefix: &'static str) -> Family {
    Family { kind, phase: Phase::Mutating, stage: Stage::Mutate, base_name, prefix }
}

const fn validating(kind: PolicyKind, base_name: &'static str, prefix: &'static str) -> Family {
    Family { kind, phase: Phase::Validating, stage: Stage::Validate, base_name, prefix }
}

/// The webhooks that classic policies of both kinds share go by the rows of ClusterPolicy.
static FAMILIES: &[Family] = &[
    validating(PolicyKind::ValidatingPolicy, "vpol.validate.kyverno.svc", "/vpol"),
    validating(PolicyKind::NamespacedValidatingPolicy, "nvpol.validate.kyverno.svc", "/nvpol"),
    validating(PolicyKind::ClusterPolicy, "validate.kyverno.svc", "/validate"),
    validating(PolicyKind::Policy, "validate.kyverno.svc", "/validate"),
    validating(PolicyKind::GeneratingPolicy, "gpol.validate.kyverno.svc", "/gpol"),
    validating(PolicyKind::NamespacedGeneratingPolicy, "ngpol.validate.kyverno.svc", "/ngpol"),
    validating(PolicyKind::ImageValidatingPolicy, "ivpol.validate.kyverno.svc", "/ivpol/validate"),
    validating(PolicyKind::NamespacedImageValidatingPolicy, "ivpol.validate.kyverno.svc", "/nivpol/validate"),
    mutating(PolicyKind::ImageValidatingPolicy, "ivpol.mutate.kyverno.svc", "/ivpol/mutate"),
    mutating(PolicyKind::NamespacedImageValidatingPolicy, "ivpol.mutate.kyverno.svc", "/nivpol/mutate"),
    mutating(PolicyKind::MutatingPolicy, "mpol.validate.kyverno.svc", "/mpol"),
    mutating(PolicyKind::NamespacedMutatingPolicy, "nmpol.validate.kyverno.svc", "/nmpol"),
    mutating(PolicyKind::ClusterPolicy, "mutate.kyverno.svc", "/mutate"),
    mutating(PolicyKind::Policy, "mutate.kyverno.svc", "/mutate"),
];

/// What a fixed webhook does with an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Check {
    Policy,
    Exception,
    GlobalContextEntry,
    /// Kyverno has the webhook, and tools look for it.
    Nothing,
}

struct Fixed {
    configuration: &'static str,
    phase: Phase,
    /// `None` names it after the Service, and gives it the ConfigMap's match conditions.
    name: Option<&'static str>,
    path: &'static str,
    check: Check,
    subjects: Subjects,
}

enum Subjects {
    EveryPolicyKind,
    Resources(&'static str, &'static [&'static str]),
    /// Leases with Kyverno's label, of which Ephor has none.
    HealthLease,
}

const FIXED: [Fixed; 6] = [
    Fixed {
        configuration: "kyverno-policy-validating-webhook-cfg",
        phase: Phase::Validating,
        name: Some("validate-policy.kyverno.svc"),
        path: "/policyvalidate",
        check: Check::Policy,
        subjects: Subjects::EveryPolicyKind,
    },
    Fixed {
        configuration: "kyverno-policy-mutating-webhook-cfg",
        phase: Phase::Mutating,
        name: Some("mutate-policy.kyverno.svc"),
        path: "/policymutate",
        check: Check::Nothing,
        subjects: Subjects::Resources("kyverno.io", &["clusterpolicies", "policies"]),
    },
    Fixed {
        configuration: "kyverno-verify-mutating-webhook-cfg",
        phase: Phase::Mutating,
        name: Some("monitor-webhooks.kyverno.svc"),
        path: "/verifymutate",
        check: Check::Nothing,
        subjects: Subjects::HealthLease,
    },
    Fixed {
        configuration: "kyverno-exception-validating-webhook-cfg",
        phase: Phase::Validating,
        name: None,
        path: "/exceptionvalidate",
        check: Check::Exception,
        subjects: Subjects::Resources("kyverno.io", &["policyexceptions"]),
    },
    Fixed {
        configuration: "kyverno-cel-exception-validating-webhook-cfg",
        phase: Phase::Validating,
        name: None,
        path: "/celexception/validate",
        check: Check::Exception,
        subjects: Subjects::Resources("policies.kyverno.io", &["policyexceptions"]),
    },
    Fixed {
        configuration: "kyverno-global-context-validating-webhook-cfg",
        phase: Phase::Validating,
        name: None,
        path: "/globalcontextvalidate",
        check: Check::GlobalContextEntry,
        subjects: Subjects::Resources("kyverno.io", &["globalcontextentries"]),
    },
];

/// What a path asks for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Endpoint<'a> {
    Policies(&'static Family, Selection<'a>),
    Check(Check, Phase),
}

impl<'a> Endpoint<'a> {
    /// The endpoint, and the part of the path that is the same for all its calls.
    pub(crate) fn of(path: &'a str) -> Option<(Self, &'static str)> {
        let policies = |family: &'static Family| {
            Some((Endpoint::Policies(family, Selection::parse(family, path)?), family.prefix))
        };
        let fixed =
            || FIXED.iter().find(|fixed| fixed.path == path).map(|it| (Endpoint::Check(it.check, it.phase), it.path));
        FAMILIES.iter().find_map(policies).or_else(fixed)
    }

    pub(crate) fn phase(self) -> Phase {
        match self {
            Endpoint::Policies(family, _) => family.phase,
            Endpoint::Check(_, phase) => phase,
        }
    }
}

pub(crate) fn configuration_names() -> impl Iterator<Item = &'static str> {
    FIXED.iter().map(|fixed| fixed.configuration).chain(RESOURCE_CONFIGURATIONS.map(|(name, _)| name))
}

pub(crate) fn fixed_configurations(
    identity: &Identity,
    settings: &Settings,
    timeout_seconds: i32,
) -> Vec<Configuration> {
    let configuration = |fixed: &Fixed| {
        let name = fixed.name.map_or_else(|| format!("{}.{}.svc", identity.service, identity.namespace), String::from);
        let mut webhook = Webhook::new(name, fixed.path, fixed.phase);
        match fixed.name {
            Some(_) => webhook.timeout_seconds = timeout_seconds,
            None => webhook.match_conditions.clone_from(&settings.match_conditions),
        }
        match fixed.phase {
            Phase::Mutating => webhook.reinvocation_policy = Some("IfNeeded"),
            Phase::Validating => webhook.side_effects = "None",
        }
        let writes = ["CREATE", "UPDATE"];
        webhook.rules = match fixed.subjects {
            Subjects::EveryPolicyKind => {
                // The cleanup controller checks its own two kinds.
                let kinds = PolicyKind::ALL.into_iter().filter(|kind| !kind.is_cleanup_policy());
                kinds.map(|kind| rule(kind.group(), &[kind.plural()], &writes)).collect()
            }
            Subjects::Resources(group, resources) => vec![rule(group, resources, &writes)],
            Subjects::HealthLease => {
                webhook.failure_policy = "Ignore";
                webhook.object_selector.match_labels =
                    Some([("app.kubernetes.io/name".into(), "kyverno".into())].into());
                vec![rule("coordination.k8s.io", &["leases"], &["UPDATE"])]
            }
        };
        Configuration { name: fixed.configuration, phase: fixed.phase, webhooks: vec![webhook] }
    };
    FIXED.iter().map(configuration).collect()
}

#[cfg(test)]
mod tests;

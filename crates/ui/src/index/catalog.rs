//! What the pages tell about policies and exceptions.

use std::collections::{BTreeMap, HashSet};

use ephor_json::Json;
use ephor_policy::PolicyKind;
use ephor_policy::annotations::{self, EXPIRES};
use serde_json::{Value, json};

use super::model::Severity;
use super::read::{list, seconds};
use super::{Index, name_key};

pub(crate) const BINDING: &str = "ValidatingAdmissionPolicyBinding";

#[derive(Default)]
pub(super) struct Catalog {
    /// By key and kind.
    pub(super) policies: BTreeMap<(String, PolicyKind), Policy>,
    /// By key and API version.
    pub(super) exceptions: BTreeMap<(String, String), Exception>,
    /// By name: the ValidatingAdmissionPolicy, and whether it denies.
    bindings: BTreeMap<String, (String, bool)>,
}

#[derive(Debug)]
pub(crate) struct Policy {
    pub(crate) kind: PolicyKind,
    /// As results name it: `name`, or `namespace/name`.
    pub(crate) key: String,
    pub(crate) namespace: String,
    pub(crate) title: String,
    pub(crate) description: String,
    pub(crate) category: String,
    pub(crate) severity: Severity,
    /// `None` if it validates nothing.
    pub(crate) mode: Option<Mode>,
    /// Scans judge the resources that exist. Without them, it has results only for recent requests.
    pub(crate) is_scanned: bool,
    pub(crate) is_paused: bool,
    pub(super) definition: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mode {
    Audit,
    /// Enforce for some rules, namespaces or bindings.
    Mixed,
    Enforce,
}

#[derive(Debug)]
pub(crate) struct Exception {
    /// `namespace/name`.
    pub(crate) key: String,
    pub(crate) namespace: String,
    pub(crate) api_version: String,
    pub(crate) policies: Vec<Exempted>,
    pub(crate) expires: Option<i64>,
    pub(crate) definition: String,
}

#[derive(Debug)]
pub(crate) struct Exempted {
    pub(crate) source: &'static str,
    pub(crate) policy: String,
    pub(crate) rules: Vec<String>,
}

impl Index {
    /// Takes in a policy, a binding or an exception.
    pub(crate) fn put_definition(&mut self, object: Json<'_>) {
        let (catalog, key) = (&mut self.catalog, key(object));
        if let Some(kind) = policy_kind(object.text_at(&["kind"])) {
            catalog.policies.insert((key, kind), Policy::read(object, kind));
        } else if object.text_at(&["kind"]) == BINDING {
            catalog.bindings.insert(key, (object.text_at(&["spec", "policyName"]).into(), denies(object)));
        } else {
            catalog.exceptions.insert((key, object.text_at(&["apiVersion"]).into()), Exception::read(object));
        }
        catalog.bind();
    }

    pub(crate) fn remove_definition(&mut self, object: Json<'_>) {
        let gone = key(object);
        self.catalog.retain(object.text_at(&["apiVersion"]), object.text_at(&["kind"]), |key| key != gone);
    }

    pub(crate) fn keep_definitions(&mut self, api_version: &str, kind: &str, listed: &HashSet<u64>) {
        self.catalog.retain(api_version, kind, |key| {
            let (namespace, name) = key.split_once('/').unwrap_or(("", key));
            listed.contains(&name_key(namespace, name))
        });
    }
}

impl Catalog {
    pub(super) fn policy(&self, source: &str, key: &str) -> Option<&Policy> {
        self.policies.get(&(key.to_owned(), kind_behind(source, key)?))
    }

    fn retain(&mut self, api_version: &str, kind: &str, keeps: impl Fn(&str) -> bool) {
        match kind {
            BINDING => self.bindings.retain(|key, _| keeps(key)),
            "PolicyException" => self.exceptions.retain(|(key, its), _| its != api_version || keeps(key)),
            _ => self.policies.retain(|(key, its), _| its.name() != kind || keeps(key)),
        }
        self.bind();
    }

    fn bind(&mut self) {
        for policy in self.policies.values_mut().filter(|it| it.kind == PolicyKind::ValidatingAdmissionPolicy) {
            policy.mode = Mode::of(self.bindings.values().filter(|it| it.0 == policy.key).map(|it| it.1));
        }
    }
}

impl Policy {
    fn read(object: Json<'_>, kind: PolicyKind) -> Self {
        let annotation = |name| object.text_at(&["metadata", "annotations", &format!("policies.kyverno.io/{name}")]);
        let is_off = |path: &[&str]| object.at(path) == Some(Json::Bool(false));
        let is_labelled = |name| object.at(&["metadata", "labels", name]).is_some();
        Policy {
            kind,
            key: key(object),
            namespace: object.text_at(&["metadata", "namespace"]).into(),
            title: annotation("title").into(),
            description: annotation("description").into(),
            category: annotation("category").into(),
            severity: Severity::parse(annotation("severity")).unwrap_or(Severity::Unset),
            mode: match kind.name() {
                _ if kind.is_classic() => Mode::of(classic_actions(object).into_iter()),
                name if name.ends_with("ValidatingPolicy") => Mode::of([denies(object)].into_iter()),
                _ => None,
            },
            is_scanned: !is_off(&["spec", "background"])
                && !is_off(&["spec", "evaluation", "background", "enabled"])
                && !is_labelled("reports.kyverno.io/disabled")
                && (!PolicyKind::NATIVE.contains(&kind) || is_labelled("reports.kyverno.io/enabled")),
            is_paused: annotations::Mode::of(object) == annotations::Mode::Paused,
            definition: definition(object),
        }
    }

    pub(crate) fn source(&self) -> &'static str {
        self.kind.report_source()
    }
}

impl Mode {
    /// From whether each part of a policy enforces.
    fn of(enforcing: impl Iterator<Item = bool>) -> Option<Mode> {
        let modes = enforcing.map(|enforces| if enforces { Mode::Enforce } else { Mode::Audit });
        modes.reduce(|a, b| if a == b { a } else { Mode::Mixed })
    }
}

/// Whether each validating rule enforces, and each of its overrides.
fn classic_actions(policy: Json<'_>) -> Vec<bool> {
    let mut actions = Vec::new();
    for rule in list(policy, &["spec", "rules"]) {
        let validation = rule.get("validate").filter(|it| it.as_object().is_some_and(|fields| !fields.is_empty()));
        for part in validation.iter().chain(list(*rule, &["verifyImages"])) {
            actions.push(match part.text_at(&["failureAction"]) {
                "" => policy.text_at(&["spec", "validationFailureAction"]),
                own => own,
            });
            let overrides = match list(*part, &["failureActionOverrides"]) {
                [] => list(policy, &["spec", "validationFailureActionOverrides"]),
                own => own,
            };
            actions.extend(overrides.iter().map(|entry| entry.text_at(&["action"])));
        }
    }
    actions.into_iter().map(|action| action.eq_ignore_ascii_case("Enforce")).collect()
}

fn denies(object: Json<'_>) -> bool {
    let actions = list(object, &["spec", "validationActions"]);
    actions.is_empty() || actions.contains(&Json::Str("Deny"))
}

impl Exception {
    fn read(object: Json<'_>) -> Self {
        let namespace = object.text_at(&["metadata", "namespace"]);
        let classic = list(object, &["spec", "exceptions"]).iter().map(|entry| Exempted {
            source: PolicyKind::ClusterPolicy.report_source(),
            policy: entry.text_at(&["policyName"]).into(),
            rules: list(*entry, &["ruleNames"]).iter().filter_map(|rule| rule.as_str()).map(Into::into).collect(),
        });
        let cel = list(object, &["spec", "policyRefs"]).iter().map(|entry| Exempted {
            source: policy_kind(entry.text_at(&["kind"])).map_or("", PolicyKind::report_source),
            policy: entry.text_at(&["name"]).into(),
            rules: Vec::new(),
        });
        let ends = [&["spec", "expiresAt"][..], &["metadata", "annotations", EXPIRES]];
        Exception {
            key: key(object),
            namespace: namespace.into(),
            api_version: object.text_at(&["apiVersion"]).into(),
            policies: classic.chain(cel).collect(),
            expires: ends.into_iter().filter_map(|path| seconds(object.text_at(path))).min(),
            definition: definition(object),
        }
    }
}

/// `named` is from a result, and may lack the namespace that `key` has.
pub(crate) fn is_same_exception(named: &str, key: &str) -> bool {
    named == key || key.split_once('/').is_some_and(|(_, name)| name == named)
}

/// The kind of the policy that a result names. `None` for another producer's.
pub(crate) fn kind_behind(source: &str, policy: &str) -> Option<PolicyKind> {
    let mut kinds = PolicyKind::ALL.into_iter().chain(PolicyKind::NATIVE);
    kinds.find(|kind| kind.report_source() == source && kind.is_namespaced() == policy.contains('/'))
}

pub(super) fn policy_kind(name: &str) -> Option<PolicyKind> {
    PolicyKind::ALL.into_iter().chain(PolicyKind::NATIVE).find(|kind| kind.name() == name)
}

fn key(object: Json<'_>) -> String {
    match ["namespace", "name"].map(|field| object.text_at(&["metadata", field])) {
        ["", name] => name.into(),
        [namespace, name] => format!("{namespace}/{name}"),
    }
}

/// The object as it would stand in Git.
fn definition(object: Json<'_>) -> String {
    let names = ["name", "namespace"].into_iter().filter_map(|field| Some((field, object.at(&["metadata", field])?)));
    let metadata: Value = names.map(|(field, value)| (field, json!(value))).collect();
    let (api_version, kind, spec) = (object.get("apiVersion"), object.get("kind"), object.get("spec"));
    let manifest = json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec});
    ephor_formats::yaml::manifest(&manifest).unwrap_or_else(|error| format!("# {error}"))
}

//! The roles that a requester holds. Bindings are watched only from the first time that anything asks.

use std::sync::OnceLock;

use ephor_formats::account;
use ephor_json::Json;
use futures::future::join_all;
use k8s_openapi::api::rbac::v1::{ClusterRoleBinding, RoleBinding};
use serde::Serialize;

use crate::watch::Source;
use crate::{Mirror, Process};

pub(super) struct Roles {
    process: Process,
    bindings: OnceLock<[Mirror<Binding>; 2]>,
}

/// Sorted, and without repeats.
#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct HeldRoles {
    /// Each is `<namespace>:<name>`.
    pub roles: Vec<String>,
    pub cluster_roles: Vec<String>,
}

#[derive(Debug, PartialEq)]
struct Binding {
    role: String,
    is_cluster_role: bool,
    usernames: Vec<String>,
    groups: Vec<String>,
}

impl Roles {
    pub(super) fn new(process: &Process) -> Self {
        Roles { process: process.clone(), bindings: OnceLock::new() }
    }

    pub(super) async fn held_by(&self, username: &str, groups: &[&str]) -> HeldRoles {
        let start = |source| Mirror::start_late(&self.process, &source, |binding, _| Binding::of(binding));
        let sources = || [Source::of::<RoleBinding>(), Source::of::<ClusterRoleBinding>()];
        let mut mirrors = self.bindings.get_or_init(|| sources().map(start)).clone();
        join_all(mirrors.iter_mut().map(Mirror::listed)).await;
        let mut held = HeldRoles::default();
        for mirror in &mirrors {
            mirror.read(|bindings| bindings.values().for_each(|binding| held.add(binding, username, groups)));
        }
        held
    }
}

impl HeldRoles {
    /// What these RoleBindings and ClusterRoleBindings give to a requester.
    pub fn given_by(bindings: &[Json<'_>], username: &str, groups: &[&str]) -> Self {
        let mut held = HeldRoles::default();
        bindings.iter().for_each(|binding| held.add(&Binding::of(*binding), username, groups));
        held
    }

    fn add(&mut self, binding: &Binding, username: &str, groups: &[&str]) {
        let names = if binding.is_cluster_role { &mut self.cluster_roles } else { &mut self.roles };
        if binding.binds(username, groups)
            && let Err(position) = names.binary_search(&binding.role)
        {
            names.insert(position, binding.role.clone());
        }
    }
}

impl Binding {
    fn of(object: Json<'_>) -> Self {
        let (namespace, name) = (object.text_at(&["metadata", "namespace"]), object.text_at(&["roleRef", "name"]));
        // As in Kyverno, a ClusterRole counts even if it is bound in one namespace only.
        let is_cluster_role = object.text_at(&["roleRef", "kind"]) == "ClusterRole";
        let role = if is_cluster_role { name.into() } else { format!("{namespace}:{name}") };
        let mut binding = Binding { role, is_cluster_role, usernames: Vec::new(), groups: Vec::new() };
        for subject in object.get("subjects").and_then(Json::as_array).unwrap_or_default() {
            let name = subject.text_at(&["name"]);
            match (subject.text_at(&["kind"]), subject.text_at(&["namespace"])) {
                ("Group", _) => binding.groups.push(name.into()),
                ("ServiceAccount", "") => binding.usernames.push(account::username(namespace, name)),
                ("ServiceAccount", home) => binding.usernames.push(account::username(home, name)),
                _ => binding.usernames.push(name.into()),
            }
        }
        binding
    }

    fn binds(&self, username: &str, groups: &[&str]) -> bool {
        self.usernames.iter().any(|name| name == username)
            || self.groups.iter().any(|name| groups.contains(&name.as_str()))
    }
}

//! `match` and `exclude`.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;

use crate::define::atomic;

object! {
    #[schemars(extend("not" = { "required": ["any", "all"] }))]
    pub struct MatchResources {
        /// Filters of which one must match.
        any: Vec<ResourceFilter>,
        /// Filters that must all match.
        all: Vec<ResourceFilter>,
        /// Deprecated here: put it under any or all.
        resources: ResourceDescription,
        /// Roles of the requester, as namespace:name.
        roles: Vec<String>,
        /// ClusterRoles of the requester.
        cluster_roles: Vec<String>,
        /// Users, groups or ServiceAccounts that make the request.
        subjects: Vec<Subject>,
    }

    #[schemars(extend("not" = { "required": ["any", "all"] }))]
    pub struct ResourceFilters {
        /// Filters of which one must match.
        any: Vec<ResourceFilter>,
        /// Filters that must all match.
        all: Vec<ResourceFilter>,
    }

    pub struct ResourceFilter {
        /// What the object must be.
        resources: ResourceDescription,
        /// Roles of the requester, as namespace:name.
        roles: Vec<String>,
        /// ClusterRoles of the requester.
        cluster_roles: Vec<String>,
        /// Users, groups or ServiceAccounts that make the request.
        subjects: Vec<Subject>,
    }

    #[schemars(extend("not" = { "required": ["name", "names"] }))]
    pub struct ResourceDescription {
        /// Kinds, such as Pod, apps/v1/Deployment or Pod/exec.
        kinds: Vec<String>,
        /// Deprecated: use names.
        name: String,
        /// Object names, with * and ?.
        names: Vec<String>,
        /// Namespace names, with * and ?.
        namespaces: Vec<String>,
        /// Annotations that the object must have.
        annotations: BTreeMap<String, String>,
        /// Labels that the object must have.
        selector: Option<LabelSelector>,
        /// Labels that its namespace must have.
        namespace_selector: Option<LabelSelector>,
        /// The request's operation.
        operations: Vec<Operation>,
    }

    #[schemars(transform = atomic)]
    pub struct Subject {
        /// User, Group or ServiceAccount.
        kind: String = required,
        name: String = required,
        namespace: String,
        api_group: String,
    }
}

choice! {
    pub enum Operation {
        Create = "CREATE",
        Update = "UPDATE",
        Delete = "DELETE",
        Connect = "CONNECT",
    }
}

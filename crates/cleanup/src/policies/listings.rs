//! From the kinds that a policy names to the lists that a run makes.

use std::sync::Arc;
use std::time::Duration;

use ephor_formats::api::group_and_version;
use ephor_formats::glob;
use ephor_policy::Candidates;
use ephor_runtime::Causes;
use ephor_runtime::discovery::{Discovery, Resource};

use super::sweep::Listing;
use crate::{Shared, rights};

/// Runs that are due together share what they discover.
const DISCOVERY_AGE: Duration = Duration::from_secs(10);

/// `namespace` is the policy's own, or empty.
pub(super) async fn listings(
    shared: &Shared,
    candidates: &Candidates,
    namespace: &str,
) -> Result<Vec<Listing>, String> {
    let explain = |error: kube::Error| Causes(&error).to_string();
    let mut types = types(&shared.discovery, candidates).await.map_err(explain)?;
    if types.is_empty() {
        return Err("the cluster has no such resource".into());
    }
    types.retain(|resource| resource.namespaced || namespace.is_empty());
    // The right to list may be limited to some names, and so may the list.
    let names = if candidates.names.is_empty() { &[String::new()] } else { candidates.names.as_slice() };
    let mut found = Vec::new();
    for resource in &types {
        for name in names {
            // A wildcard, or a kind that several groups have, means those types that the operator has opened.
            let client = shared.process.client();
            if types.len() == 1
                || rights::may(client, &["delete", "list"], resource, [namespace, name]).await.map_err(explain)?
            {
                found.push(Listing { resource: Arc::clone(resource), namespace: namespace.into(), name: name.clone() });
            }
        }
    }
    if found.is_empty() && !types.is_empty() {
        return Err("the cleanup controller may list and delete none of its types".into());
    }
    Ok(found)
}

/// Each type once, in its preferred version among those that are named.
async fn types(discovery: &Discovery, candidates: &Candidates) -> kube::Result<Vec<Arc<Resource>>> {
    let any = |patterns: &[String], text| patterns.iter().any(|pattern| glob::matches(pattern, text));
    let (mut found, mut broken) = (Vec::<Arc<Resource>>::new(), None);
    let api_versions = discovery.api_versions().await?;
    for api_version in &api_versions {
        let (group, version) = group_and_version(api_version);
        if !any(&candidates.groups, group) || !any(&candidates.versions, version) {
            continue;
        }
        let resources = discovery.no_older_than(DISCOVERY_AGE, api_version).await;
        for resource in resources.map_err(|error| broken = Some(error)).unwrap_or_default().iter() {
            let is_named =
                glob::matches(&candidates.kind, &resource.kind) && glob::matches(&candidates.plural, &resource.plural);
            if is_named && resource.watchable && !found.iter().any(|known| known.is_same_type(resource)) {
                found.push(Arc::new(resource.clone()));
            }
        }
    }
    // A broken API service matters only if it may be the one that is meant.
    broken.filter(|_| found.is_empty()).map_or(Ok(found), Err)
}

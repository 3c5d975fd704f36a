//! Whether the reports controller may read what a policy matches. It needs to for results from admission too.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use ephor_formats::api::group_and_version;
use ephor_formats::glob;
use ephor_policy::Policy;
use ephor_runtime::access;
use ephor_runtime::discovery::Discovery;
use futures::future::join_all;
use k8s_openapi::api::authorization::v1::ResourceAttributes;
use kube::Client;
use tokio::time::Instant;

use super::Leader;

/// Policies that come together share their answers.
const MEMORY: Duration = Duration::from_secs(2);

pub(super) struct Permissions {
    client: Client,
    discovery: Discovery,
    user: String,
    /// By namespace, group, version, resource and verb: the reason for a denial.
    answers: HashMap<[String; 5], Option<String>>,
    since: Instant,
}

impl Permissions {
    /// With no user, there is no reports controller to lack anything.
    pub(super) fn new(leader: &Leader) -> Self {
        Permissions {
            client: leader.process.client().clone(),
            discovery: leader.discovery.clone(),
            user: leader.flags.reports_service_account_name.clone(),
            answers: HashMap::new(),
            since: Instant::now(),
        }
    }

    /// What is denied, in Kyverno's words.
    pub(super) async fn missing(&mut self, policy: &Policy) -> kube::Result<Vec<String>> {
        if self.since.elapsed() > MEMORY {
            (self.answers, self.since) = (HashMap::new(), Instant::now());
        }
        let mut missing = Vec::new();
        if self.user.is_empty() {
            return Ok(missing);
        }
        let mut named = Vec::new();
        for names in policy.named_resources() {
            named.extend(self.spelt_out(names).await?);
        }
        for [group, version, resource] in &named {
            for verb in ["get", "list", "watch"] {
                let question = [&policy.identity().namespace, group, version, resource, verb].map(String::from);
                if !self.answers.contains_key(&question) {
                    let denial = self.ask(question.clone()).await?;
                    self.answers.insert(question.clone(), denial);
                }
                let reason = self.answers.get(&question).into_iter().flatten();
                missing.extend(reason.map(|reason| format!("{verb} {group}/{version}, Resource={resource}: {reason}")));
            }
        }
        Ok(missing)
    }

    /// A wildcard stands for what is served, since RBAC reads `*` as a demand for a right to all that may ever be.
    /// Every resource of every group is just that.
    async fn spelt_out(&self, names: &[String; 3]) -> kube::Result<Vec<[String; 3]>> {
        let [group, version, resource] = names;
        if (group == "*") == resource.starts_with('*') {
            return Ok(vec![names.clone()]);
        }
        let mut versions = self.discovery.api_versions().await?;
        versions.retain(|api_version| {
            let (its_group, its_version) = group_and_version(api_version);
            glob::matches(group, its_group) && glob::matches(version, its_version)
        });
        let lists = join_all(versions.iter().map(|version| self.discovery.resources(version))).await;
        let served = lists.iter().flatten().flat_map(|list| list.iter());
        let scanned = served.filter(|it| it.watchable && glob::matches(resource.trim_end_matches("/*"), &it.plural));
        let distinct: BTreeMap<_, _> = scanned.map(|it| ((&it.group, &it.plural), &it.version)).collect();
        Ok(distinct.into_iter().map(|((group, plural), version)| [group, version, plural].map(String::clone)).collect())
    }

    async fn ask(&self, question: [String; 5]) -> kube::Result<Option<String>> {
        let [namespace, group, version, resource, verb] = question.map(Some);
        let attributes = ResourceAttributes { namespace, group, version, resource, verb, ..Default::default() };
        let status = access::review(&self.client, &self.user, &[], attributes).await?;
        Ok((!status.allowed).then(|| status.reason.unwrap_or_default()))
    }
}

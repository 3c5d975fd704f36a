//! Whether the reports controller may read what a policy matches.

use std::collections::HashMap;
use std::time::Duration;

use ephor_policy::Policy;
use k8s_openapi::api::authorization::v1::{ResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec};
use kube::api::PostParams;
use kube::{Api, Client};
use tokio::time::Instant;

/// Policies that come together share their answers.
const MEMORY: Duration = Duration::from_secs(2);

pub(super) struct Permissions {
    reviews: Api<SubjectAccessReview>,
    user: String,
    /// By namespace, group, version, resource and verb: the reason for a denial.
    answers: HashMap<[String; 5], Option<String>>,
    since: Instant,
}

impl Permissions {
    /// With no user, there is no reports controller to lack anything.
    pub(super) fn new(client: &Client, user: &str) -> Self {
        Permissions {
            reviews: Api::all(client.clone()),
            user: user.into(),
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
        if self.user.is_empty() || !policy.runs_in_background() {
            return Ok(missing);
        }
        for [group, version, resource] in policy.named_resources() {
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

    async fn ask(&self, question: [String; 5]) -> kube::Result<Option<String>> {
        let [namespace, group, version, resource, verb] = question.map(Some);
        let account = self.user.strip_prefix("system:serviceaccount:").and_then(|rest| rest.split_once(':'));
        let groups = account.map(|(namespace, _)| {
            vec![
                "system:serviceaccounts".into(),
                format!("system:serviceaccounts:{namespace}"),
                "system:authenticated".into(),
            ]
        });
        let spec = SubjectAccessReviewSpec {
            user: Some(self.user.clone()),
            groups,
            resource_attributes: Some(ResourceAttributes {
                namespace,
                group,
                version,
                resource,
                verb,
                ..Default::default()
            }),
            ..Default::default()
        };
        let review =
            self.reviews.create(&PostParams::default(), &SubjectAccessReview { spec, ..Default::default() }).await?;
        let status = review.status.unwrap_or_default();
        Ok((!status.allowed).then(|| status.reason.unwrap_or_default()))
    }
}

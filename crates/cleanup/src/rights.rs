//! What this controller may do, which is up to the cluster's operator.

use ephor_runtime::discovery::Resource;
use k8s_openapi::api::authorization::v1::{ResourceAttributes, SelfSubjectAccessReview, SelfSubjectAccessReviewSpec};
use kube::api::PostParams;
use kube::{Api, Client};

/// Whether it may use all these verbs. An empty namespace or name means all.
pub(crate) async fn may(
    client: &Client,
    verbs: &[&str],
    resource: &Resource,
    [namespace, name]: [&str; 2],
) -> kube::Result<bool> {
    for verb in verbs {
        let [verb, group, resource, namespace, name] =
            [*verb, &resource.group, &resource.plural, namespace, name].map(|text| Some(text.to_owned()));
        let attributes = ResourceAttributes { verb, group, resource, namespace, name, ..Default::default() };
        let spec = SelfSubjectAccessReviewSpec { resource_attributes: Some(attributes), ..Default::default() };
        let question = SelfSubjectAccessReview { spec, ..Default::default() };
        let answer = Api::all(client.clone()).create(&PostParams::default(), &question).await?;
        if !answer.status.is_some_and(|status| status.allowed) {
            return Ok(false);
        }
    }
    Ok(true)
}

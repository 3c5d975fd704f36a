//! Asks the API server what somebody else may do.

use ephor_formats::account;
use k8s_openapi::api::authorization::v1::{
    ResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec, SubjectAccessReviewStatus,
};
use kube::api::PostParams;
use kube::{Api, Client};

/// `groups` adds to those that the user's name implies.
pub async fn review(
    client: &Client,
    user: &str,
    groups: &[String],
    attributes: ResourceAttributes,
) -> kube::Result<SubjectAccessReviewStatus> {
    let spec = SubjectAccessReviewSpec {
        user: Some(user.into()),
        groups: Some([groups, &account::implied_groups(user)].concat()),
        resource_attributes: Some(attributes),
        ..Default::default()
    };
    let review = SubjectAccessReview { spec, ..Default::default() };
    Ok(Api::all(client.clone()).create(&PostParams::default(), &review).await?.status.unwrap_or_default())
}

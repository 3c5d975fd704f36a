//! Answers the webhooks' reviews.

use std::sync::Arc;
use std::time::Duration;

use ephor_formats::account;
use ephor_json::{Document, Json};
use ephor_policy::{Accounts, WriteVerdict, check_write};
use ephor_runtime::lookups::Writes;
use ephor_runtime::server::{Call, Handler, Reply};
use http::StatusCode;
use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::webhooks::{POLICY_PATH, TTL_PATH};
use crate::{Shared, ttl};

/// A ClusterRole that is applied together with its policy takes a moment to be aggregated.
const AGGREGATION: Duration = Duration::from_secs(1);

pub(crate) struct Reviewer(pub(crate) Arc<Shared>);

impl Handler for Reviewer {
    async fn handle(&self, call: Call<'_>) -> Reply {
        let review: Document = match serde_json::from_slice(&call.body) {
            Ok(review) => review,
            Err(error) => return Reply::text(StatusCode::BAD_REQUEST, format!("malformed AdmissionReview: {error}")),
        };
        let Some(request) = review.root().get("request").filter(|request| request.as_object().is_some()) else {
            return Reply::text(StatusCode::BAD_REQUEST, "malformed AdmissionReview: request must be an object");
        };
        let [object, stored] = ["object", "oldObject"].map(|field| request.get(field).unwrap_or_default());
        let verdict = match call.path {
            POLICY_PATH => match self.check_policy(object, stored, call.deadline).await {
                refused if refused.denial.is_some() && Instant::now() + AGGREGATION * 2 < call.deadline => {
                    sleep(AGGREGATION).await;
                    self.check_policy(object, stored, call.deadline).await
                }
                verdict => verdict,
            },
            TTL_PATH => WriteVerdict { denial: None, warnings: ttl::complaint(object).into_iter().collect() },
            _ => return Reply::text(StatusCode::NOT_FOUND, "no webhook is served at this path"),
        };
        if self.0.flags.dump_payload {
            // A labelled object may be a Secret.
            let shown = if call.path == POLICY_PATH { request } else { request.get("name").unwrap_or_default() };
            tracing::info!(path = call.path, allowed = verdict.denial.is_none(), request = %shown, "review");
        }
        reply(request.text_at(&["uid"]), verdict)
    }
}

impl Reviewer {
    async fn check_policy(&self, object: Json<'_>, stored: Json<'_>, deadline: Instant) -> WriteVerdict {
        let Shared { process, flags, lookups, .. } = &*self.0;
        let user = account::username(&process.identity().namespace, &flags.service_account_name);
        let (options, accounts) = (flags.process.policy_options(), Accounts { cleanup: &user, ..Accounts::default() });
        let mut inquiry = lookups.begin(Writes::DryRun, deadline);
        inquiry.settle(|answers| check_write(object, stored, &options, accounts, answers)).await.unwrap_or_default()
    }
}

fn reply(uid: &str, WriteVerdict { denial, warnings }: WriteVerdict) -> Reply {
    // A warning travels in a header.
    let warnings: Vec<String> = warnings.iter().map(|warning| warning.replace(char::is_control, " ")).collect();
    let status = denial.map(|message| json!({"status": "Failure", "message": message}));
    let response = json!({"uid": uid, "allowed": status.is_none(), "status": status, "warnings": warnings});
    let review = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response});
    Reply::json(review.to_string().into_bytes())
}

//! Evaluates one object.

use std::time::Duration;

use ephor_api::report::PolicyResult;
use ephor_json::{Arena, Json};
use ephor_lookup::Lookup;
use ephor_policy::{Operation, Origin, Request, Response, Stage};
use ephor_runtime::discovery::Resource;
use ephor_runtime::lookups::{Inquiry, Writes};
use tokio::time::Instant;

use crate::controller::Controller;
use crate::dependencies::Dependency;
use crate::plan::{ObjectType, Plan};

const LOOKUP_TIME: Duration = Duration::from_secs(30);

#[derive(Default)]
pub(crate) struct Scan<'p> {
    responses: Vec<Response<'p>>,
    pub(crate) results: Vec<PolicyResult>,
    pub(crate) dependencies: Vec<Dependency>,
    /// It asked for something that no cache holds, so repeating it is not free.
    pub(crate) went_outside: bool,
    /// A lookup failed, perhaps only for now.
    pub(crate) incomplete: bool,
}

impl<'p> Scan<'p> {
    /// `object` is in the type's watched version.
    pub(crate) async fn of(
        controller: &Controller,
        plan: &'p Plan,
        object_type: &ObjectType,
        object: Json<'_>,
    ) -> kube::Result<Self> {
        let _turn = controller.evaluations.acquire().await;
        let mut inquiry = controller.lookups.begin(Writes::DryRun, Instant::now() + LOOKUP_TIME);
        let mut scan = Scan::default();
        for (position, version) in object_type.scanned.iter().enumerate() {
            let converted = if position == 0 { None } else { read_in(version, object, controller).await? };
            let Some(object) =
                converted.as_ref().map(|converted| converted.root()).or((position == 0).then_some(object))
            else {
                continue;
            };
            let arena = Arena::new();
            let request = Request::simulate(&arena, object, &version.plural, Operation::Create, Origin::Scan);
            if controller.flags.skip_resource_filters || !controller.settings.current().filters_out(&request) {
                scan.evaluate(
                    controller,
                    plan,
                    |policy| object_type.version_for(policy) == Some(version),
                    &request,
                    &mut inquiry,
                )
                .await;
            }
        }
        crate::results::sort(&mut scan.results);
        for (lookup, answer) in inquiry.answers().iter() {
            scan.dependencies.extend(controller.dependencies.of(lookup));
            scan.went_outside |= !matches!(lookup, Lookup::Namespace { .. } | Lookup::Schema { .. });
            scan.incomplete |= answer.is_err();
        }
        Ok(scan)
    }

    async fn evaluate(
        &mut self,
        controller: &Controller,
        plan: &'p Plan,
        wanted: impl Fn(&ephor_policy::Policy) -> bool,
        request: &Request<'_>,
        inquiry: &mut Inquiry,
    ) {
        let mut candidates = plan.policies.candidates(request);
        candidates.retain(|active| wanted(active.policy()));
        let mut responses = Vec::with_capacity(candidates.len());
        for stage in [Stage::Mutate, Stage::VerifyImages, Stage::Validate] {
            let policies: Vec<_> = candidates.iter().copied().filter(|it| it.policy().has_stage(stage)).collect();
            if policies.is_empty() {
                continue;
            }
            let all = inquiry.evaluate_each(&policies, stage, request).await;
            responses.extend(all.into_iter().filter(|it| !it.results.is_empty()).map(|response| (stage, response)));
        }
        ephor_policy::pool_verifications(responses.iter_mut().flat_map(|(_, response)| &mut response.results));
        self.results.reserve(responses.iter().map(|(_, response)| response.results.len()).sum());
        self.responses.reserve(responses.len());
        for (stage, response) in responses {
            let entry = |result| controller.flags.reporting.entry(request, stage, response.policy, result);
            self.results.extend(response.results.iter().filter_map(entry));
            self.responses.push(response);
        }
    }

    /// The events of the policies for which `is_news` holds, by the `policy` of their results.
    pub(crate) fn tell(&self, controller: &Controller, plural: &str, object: Json<'_>, is_news: impl Fn(&str) -> bool) {
        let arena = Arena::new();
        let request = Request::simulate(&arena, object, plural, Operation::Create, Origin::Scan);
        for response in self.responses.iter().filter(|response| is_news(&response.policy.identity().key)) {
            controller.events.judged(&request, response);
        }
    }
}

async fn read_in(
    version: &Resource,
    object: Json<'_>,
    controller: &Controller,
) -> kube::Result<Option<ephor_json::Document>> {
    let (namespace, name) = (object.text_at(&["metadata", "namespace"]), object.text_at(&["metadata", "name"]));
    version.source().within(namespace).get(controller.process.client(), name).await
}

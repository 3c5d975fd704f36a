//! Policies and reviews, through the entry point.

use std::hint::black_box;
use std::sync::{Arc, LazyLock};

use ephor_formats::workload::AUTOGEN_ANNOTATION;
use ephor_formats::yaml;
use ephor_json::{Arena, Deferred, Document, Json};
use ephor_policy::{Exception, Operation, Options, Origin, Policy, PolicySet, Request, Stage, diff, evaluate};
use serde_json::json;

use crate::{answers, pod, seeds};

const STAGES: [Stage; 6] =
    [Stage::Mutate, Stage::VerifyImages, Stage::Validate, Stage::MutateExisting, Stage::Generate, Stage::Delete];

/// The input is JSON, which serves as a validation pattern and as a strategic merge patch.
pub(crate) fn pattern(input: &str) -> bool {
    let arena = Arena::new();
    let Ok(pattern) = Json::parse(&arena, input) else { return false };
    let pods = json!({"any": [{"resources": {"kinds": ["Pod"]}}]});
    let rules = json!([
        {"name": "check", "match": pods, "validate": {"pattern": pattern}},
        {"name": "change", "match": pods, "mutate": {"patchStrategicMerge": pattern}},
    ]);
    let metadata = json!({"name": "p", "annotations": {AUTOGEN_ANNOTATION: "none"}});
    let policy =
        json!({"apiVersion": "kyverno.io/v1", "kind": "ClusterPolicy", "metadata": metadata, "spec": {"rules": rules}});
    Document::encode(&policy).is_ok_and(|policy| judge_object(&compile(&[policy]), pod().root()))
}

/// The input is YAML with policies and exceptions. They judge a Pod, and whatever else the input holds.
pub(crate) fn manifests(input: &str) -> bool {
    let Ok(documents) = yaml::documents(input) else { return false };
    let policies = compile(&documents);
    let objects = documents.iter().take(4).chain([pod()]);
    objects.filter(|object| judge_object(&policies, object.root())).count() > 0
}

/// The input is the request of an AdmissionReview, for the policies that seed [`manifests`].
pub(crate) fn review(input: &str) -> bool {
    static POLICIES: LazyLock<PolicySet> =
        LazyLock::new(|| compile(&yaml::documents(&seeds!("policies.txt").replace("===", "---")).unwrap_or_default()));
    let (arena, mut deferred) = (Arena::new(), Deferred::default());
    let review = Json::parse_deferring(&arena, input, &mut deferred).ok();
    if let Ok(other) = Json::read(&arena, &mut serde_json::Deserializer::from_str(input)) {
        assert!(review.is_none_or(|review| review == other), "serde_json reads it as {other}");
    }
    let Some(review) = review else { return false };
    Request::from_review(&arena, review).is_ok_and(|request| judge(&POLICIES, &request))
}

fn compile(documents: &[Document]) -> PolicySet {
    let objects = || documents.iter().map(Document::root);
    let policies = objects().filter_map(|object| Policy::compile(object, &Options::default()));
    PolicySet::new(policies.map(Arc::new), objects().filter_map(Exception::compile).map(Arc::new))
}

fn judge_object(policies: &PolicySet, object: Json<'_>) -> bool {
    let (arena, plural) = (Arena::new(), format!("{}s", object.text_at(&["kind"]).to_lowercase()));
    [(Operation::Create, Origin::Admission), (Operation::Update, Origin::Admission), (Operation::Create, Origin::Scan)]
        .map(|(operation, origin)| judge(policies, &Request::simulate(&arena, object, &plural, operation, origin)))
        .contains(&true)
}

/// Returns whether any rule gave a result. A trace must not change one.
fn judge(policies: &PolicySet, request: &Request<'_>) -> bool {
    let mut judged = false;
    for active in policies.candidates(request) {
        for stage in STAGES.into_iter().filter(|&stage| active.policy().has_stage(stage)) {
            let [plain, traced] = [answers(), answers().traced()].map(|answers| {
                let arena = Arena::new();
                let response = evaluate(active, stage, request, &answers, &arena).ok()?;
                let patch =
                    response.patched.as_ref().map(|after| diff(&arena, request.object, after.root()).to_string());
                judged |= !response.results.is_empty();
                let results = response.results.iter().map(|result| (result.outcome, result.message.to_string()));
                Some((results.collect::<Vec<_>>(), patch))
            });
            assert_eq!(black_box(plain), traced);
        }
    }
    judged
}

//! The request that a rule is run on: one that admission saw, or one made up for an object that exists.

use std::sync::Arc;
use std::time::Duration;

use ephor_json::{Arena, Document, Json};
use ephor_lookup::Lookup;
use ephor_policy::{Focus, Given, Operation, Origin, Outcome, Request, RuleResult, SkipReason, Stage};
use ephor_runtime::background::with_secret_data_of;
use ephor_runtime::discovery::Resource;
use ephor_runtime::lookups::Writes;
use tokio::time::Instant;

use crate::address::Address;
use crate::agenda::Interest;
use crate::controller::Term;
use crate::fault::{Fault, Outlook};
use crate::generate::marks::{metadata, with_metadata};
use crate::rules::Rule;

const LOOKUP_TIME: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub(crate) struct Occasion {
    /// An AdmissionRequest.
    pub(crate) review: Document,
    /// `userInfo`, `roles` and `clusterRoles`, as they were at admission.
    pub(crate) requester: Option<Document>,
    /// For a subresource, the parent's.
    pub(crate) kind: String,
}

/// What a rule made of an occasion.
pub(crate) struct Finding<'r> {
    pub(crate) results: Vec<RuleResult<'r>>,
    /// Of the errors among the results.
    outlook: Outlook,
    /// The lists that it read.
    pub(crate) lists: Vec<Interest>,
    /// The Namespace that it read, which a cache may have given.
    pub(crate) namespace: Option<Arc<Document>>,
}

impl Occasion {
    pub(crate) fn made_up(
        resource: &Resource,
        object: Json<'_>,
        operation: Operation,
        requester: Option<Document>,
    ) -> Self {
        let arena = Arena::new();
        let request = Request::simulate(&arena, object, &resource.plural, operation, Origin::Background);
        let mut review = request.review.as_object().unwrap_or_default();
        // The API server does so, and a rule must give the same objects as it gave for the real request.
        if request.resource.is_namespace() {
            review = review.with(&arena, "namespace", Json::Str(request.name));
        }
        if let Some(user) = requester.as_ref().and_then(|requester| requester.root().get("userInfo")) {
            review = review.with(&arena, "userInfo", user);
        }
        Occasion { review: Json::Object(review).into(), kind: resource.kind.clone(), requester }
    }

    pub(crate) fn operation(&self) -> Option<Operation> {
        Operation::parse(self.review.root().text_at(&["operation"]))
    }

    /// Whether the request has left an object that can be read again.
    pub(crate) fn is_stored(&self) -> bool {
        let review = self.review.root();
        matches!(self.operation(), Some(Operation::Create | Operation::Update))
            && review.text_at(&["subResource"]).is_empty()
            && !review.text_at(&["object", "metadata", "name"]).is_empty()
    }

    /// This request, with the trigger as it now is.
    pub(crate) fn with_object(&self, rule: &Rule, object: Json<'_>) -> Self {
        let (arena, review) = (Arena::new(), self.review.root().as_object().unwrap_or_default());
        let old = match review.get("oldObject").unwrap_or_default() {
            old if old.is_null() || rule.upkeep.nature.reads_old_object => with_secret_data_of(&arena, old, object),
            // Admission has left it out. A selector is tried on both objects, and must not find an empty one.
            _ => object,
        };
        // Rules stamp targets with it to restart Pods. It is the version that the update was made to.
        let asked = self.review.root().text_at(&["object", "metadata", "resourceVersion"]);
        let object = match rule.upkeep.stage {
            Stage::MutateExisting if !asked.is_empty() => {
                with_metadata(&arena, object, metadata(object).with(&arena, "resourceVersion", Json::Str(asked)))
            }
            _ => object,
        };
        let review = review.with(&arena, "object", object).with(&arena, "oldObject", old);
        Occasion { review: Json::Object(review).into(), requester: self.requester.clone(), kind: self.kind.clone() }
    }

    pub(crate) fn request<'a>(&'a self, arena: &'a Arena) -> Result<Request<'a>, Fault> {
        let malformed = |error| Fault::new(Outlook::Hopeless, format!("malformed admission request: {error}"));
        let mut request = Request::from_review(arena, self.review.root()).map_err(malformed)?;
        request.resource.kind = &self.kind;
        // This controller may not read role bindings, so a requester is always given, if only an empty one.
        let nobody = [("clusterRoles", Json::Array(&[])), ("roles", Json::Array(&[]))];
        let nobody = Json::object(arena, nobody.into_iter().chain([("userInfo", Json::object(arena, []))]));
        let requester = self.requester.as_ref().map_or(nobody, Document::root);
        Ok(Request { origin: Origin::Background, given: Given { requester, ..Given::default() }, ..request })
    }

    pub(crate) async fn evaluate<'r>(
        &self,
        term: &Term,
        rule: &'r Rule,
        focus: Focus<'_>,
    ) -> Result<Finding<'r>, Fault> {
        let arena = Arena::new();
        let focus = Focus { rule: Some(rule.upkeep.rule.as_str()).filter(|_| rule.key.is_classic()), ..focus };
        let request = Request { focus, ..self.request(&arena)? };
        let mut inquiry = term.lookups.begin(Writes::Real, Instant::now() + LOOKUP_TIME);
        let results = inquiry.evaluate(&rule.active, rule.upkeep.stage, &request).await.results;
        let mut finding = Finding { results, outlook: Outlook::Hopeless, lists: Vec::new(), namespace: None };
        for (lookup, answer) in inquiry.answers().iter() {
            match (lookup, answer) {
                (_, Err(_)) => finding.outlook = Outlook::Doubtful,
                (_, Ok(answer)) if answer.root().is_null() => finding.outlook = Outlook::Doubtful,
                (Lookup::Namespace { .. }, Ok(answer)) => finding.namespace = Some(answer.clone()),
                (Lookup::List { collection, labels }, Ok(answer)) => {
                    let kind = answer.root().text_at(&["kind"]).strip_suffix("List").unwrap_or_default();
                    let address = Address::new([&collection.api_version, kind, &collection.namespace, ""]);
                    finding.lists.push(Interest { address, seen: 0, labels: labels.clone() });
                }
                _ => {}
            }
        }
        // If the API server is away, that is no fault of the rule, and this says so.
        if inquiry.answers().iter().any(|(_, answer)| answer.is_err()) {
            term.cluster.get(&rule.key.policy).await?;
        }
        Ok(finding)
    }
}

impl Finding<'_> {
    /// The rule does not apply to the trigger. An error or an exception does not say that.
    pub(crate) fn is_mismatch(&self) -> bool {
        self.results.iter().all(|result| result.outcome == Outcome::Skip(SkipReason::Conditions))
    }

    pub(crate) fn fault(&self, result: &RuleResult<'_>) -> Option<Fault> {
        matches!(result.outcome, Outcome::Error | Outcome::Fail).then(|| {
            // An expression only complains of a null.
            let missing = result.missing_sources.iter().map(ToString::to_string);
            let unsaid = missing.filter(|missing| !result.message.contains(missing));
            Fault::new(self.outlook, unsaid.fold(result.message.to_string(), |text, it| format!("{text}; {it}")))
        })
    }
}

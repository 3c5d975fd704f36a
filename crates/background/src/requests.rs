//! UpdateRequests: the work that admission has accepted. Each is deleted once it is done, or has failed five times.
//!
//! Admission writes one before the API server has stored the change, and cannot know whether it ever will. So each
//! first waits for its change to land.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use ephor_formats::api::api_version;
use ephor_json::{Arena, Document, Json};
use ephor_policy::{Operation, PolicyKind, rerun_token};
use ephor_runtime::background::{self, NOTICE};
use ephor_runtime::metrics::Metric;
use ephor_runtime::watch::Change;
use futures::StreamExt;
use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::address::{Address, is_terminating, uid};
use crate::controller::Term;
use crate::fault::{Fault, MOST_FAILURES, Outlook, pause};
use crate::job::{self, Cause};
use crate::occasion::Occasion;
use crate::rules::RuleKey;
use crate::{feeds, pass};

const MOST_AT_ONCE: usize = 256;
/// How long one try waits for a creation or a deletion.
const LANDING: Duration = Duration::from_secs(3);
/// An update that changes nothing never lands. After the usual timeout of a webhook, the work goes ahead.
const UPDATE_LANDING: Duration = Duration::from_secs(10);
/// From this age on, even faults that should pass count as failures.
const OLD: SignedDuration = SignedDuration::from_hours(1);

static PENDING: LazyLock<Metric> = LazyLock::new(|| {
    Metric::gauge("kyverno_updaterequest_total", "UpdateRequests that are being worked on.", &["resource_namespace"])
});
static DROPPED: LazyLock<Metric> = LazyLock::new(|| {
    Metric::counter("kyverno_controller_drop_total", "UpdateRequests that were given up.", &["controller_name"])
});

pub(crate) async fn follow(term: Arc<Term>) {
    let (term, namespace) = (&*term, &term.process.identity().namespace);
    // Those that are being worked on, and whether each has changed meanwhile.
    let active = &Mutex::new(HashMap::<String, bool>::new());
    let count = move |active: &HashMap<_, _>| PENDING.set(&[namespace], active.len() as f64);
    count(&active.lock());
    let take_up = |change| async move {
        let Change::Applied(request) = change else { return };
        let address = Address::of(request.root());
        drop(request);
        if active.lock().insert(address.name.clone(), true).is_some() {
            return;
        }
        loop {
            {
                let mut active = active.lock();
                if active.insert(address.name.clone(), false) == Some(false) {
                    active.remove(&address.name);
                    return count(&active);
                }
                count(&active);
            }
            see_through(term, &address).await;
        }
    };
    let changes = background::update_requests(&term.process).metadata_only().watch(term.process.client());
    changes.for_each_concurrent(MOST_AT_ONCE, take_up).await;
}

/// Ends when there is no UpdateRequest of this name.
async fn see_through(term: &Term, address: &Address) {
    let mut setbacks = 0;
    loop {
        let wait = match attempt(term, address).await {
            Ok(None) => return,
            Ok(Some(wait)) => wait,
            Err(fault) => {
                setbacks += 1;
                pause(fault.outlook, setbacks)
            }
        };
        sleep(wait).await;
    }
}

/// How long to wait before looking again, if there is any need to.
async fn attempt(term: &Term, address: &Address) -> Result<Option<Duration>, Fault> {
    let Some(stored) = term.cluster.get(address).await? else { return Ok(None) };
    let request = stored.root();
    let retries = if let Some(Json::Int(count)) = request.at(&["status", "retryCount"]) { count } else { 0 };
    let failures = u32::try_from(retries).unwrap_or_default().saturating_add(1);
    let created: Timestamp = request.text_at(&["metadata", "creationTimestamp"]).parse().unwrap_or_default();
    let outcome = match request.text_at(&["status", "state"]) {
        "Completed" | "Skip" => Ok(()),
        _ => perform(term, request).await,
    };
    match outcome {
        Ok(()) => {}
        Err(fault) if fault.outlook == Outlook::Passing && Timestamp::now().duration_since(created) < OLD => {
            return Err(fault);
        }
        Err(fault) if fault.outlook != Outlook::Hopeless && failures < MOST_FAILURES => {
            let status = json!({"state": "Failed", "message": fault.message, "retryCount": failures});
            let failed = Document::build(|arena| {
                let status = Json::read(arena, status).unwrap_or_default();
                Json::Object(request.copy_into(arena).as_object().unwrap_or_default().with(arena, "status", status))
            });
            term.cluster.update(address, "status", failed.root()).await?;
            return Ok(Some(pause(Outlook::Doubtful, failures)));
        }
        Err(fault) => {
            let policy = request.text_at(&["spec", "policy"]);
            tracing::warn!(request = address.name, policy, error = fault.message, "giving up");
            DROPPED.add(&["background"], 1.0);
        }
    }
    // Until the ledger is stored, this request is all that remembers the trigger.
    term.ledger.pages.stored().await;
    let judged = term.cluster.judged(request).await?;
    while let Err(fault) = term.cluster.delete(address, &judged).await {
        // Only a newer request in the same place calls for the work to be done again.
        if fault.code == 409 {
            return Ok(Some(Duration::ZERO));
        }
        sleep(pause(fault.outlook, 3)).await;
    }
    Ok(None)
}

async fn perform(term: &Term, request: Json<'_>) -> Result<(), Fault> {
    let spec = request.get("spec").unwrap_or_default();
    let occasion = occasion(term, spec).await?;
    if request.at(&["metadata", "labels", NOTICE]).is_some() {
        let changed = spec.get("resource").unwrap_or_default();
        return take_notice(term, &Address::typed(changed, changed), occasion.as_ref()).await;
    }
    let mut faults = Vec::new();
    for item in spec.get("ruleContext").and_then(Json::as_array).filter(|all| !all.is_empty()).unwrap_or(&[spec]) {
        faults.extend(perform_item(term, spec, *item, occasion.as_ref()).await.err());
    }
    Fault::of_all(faults)
}

async fn perform_item(term: &Term, spec: Json<'_>, item: Json<'_>, occasion: Option<&Occasion>) -> Result<(), Fault> {
    let key = rule_key(spec, item.text_at(&["rule"]))?;
    let Some(rule) = term.rule(key.id()) else {
        // Admission may have learnt of a new policy first.
        return key.confirm(term, None).await.map(drop);
    };
    let named = item.get("trigger").or_else(|| item.get("resource")).unwrap_or_default();
    let (trigger, trigger_uid) = match occasion {
        Some(occasion) if named.text_at(&["kind"]).is_empty() => {
            let arena = Arena::new();
            let subject = occasion.request(&arena)?.subject();
            (Address::of(subject), uid(subject).to_owned())
        }
        _ => (Address::typed(named, named), named.text_at(&["uid"]).to_owned()),
    };
    let is_set = |field| item.get(field) == Some(Json::Bool(true));
    let is_dismissal = is_set("deleteDownstream")
        && rule.upkeep.minds_who_deletes()
        && occasion.is_some_and(|occasion| occasion.operation() == Some(Operation::Delete));
    let cause = match occasion {
        // Kyverno's own requests ask for a deletion outright. Here that is only a reason to look.
        _ if is_set("deleteDownstream") && !is_dismissal || is_set("cacheRestore") => Cause::Recheck,
        // Kyverno asks for a whole pass in this way, and every start makes one.
        None if trigger.name.is_empty() => return Ok(()),
        None => Cause::Pass,
        Some(occasion) if has_landed(term, occasion, &trigger, &trigger_uid).await? => match is_dismissal {
            true => Cause::Dismissal(&trigger_uid),
            false => Cause::Request(occasion),
        },
        Some(occasion) => {
            let verb = if occasion.operation() == Some(Operation::Delete) { "deleted" } else { "stored" };
            return Err(Fault::new(Outlook::Doubtful, format!("the trigger {trigger} has not been {verb}")));
        }
    };
    job::run(term, key.id(), &trigger, cause).await
}

/// Stands in for a watch that the controller has no right to.
async fn take_notice(term: &Term, changed: &Address, occasion: Option<&Occasion>) -> Result<(), Fault> {
    let Some(occasion) = occasion else { return Ok(()) };
    let [new, old] = ["object", "oldObject"].map(|field| occasion.review.root().get(field).unwrap_or_default());
    let has_landed = has_landed(term, occasion, changed, uid(if new.is_null() { old } else { new })).await?;
    term.agenda.notice(changed, None);
    if !old.is_null() && !["", rerun_token(old)].contains(&rerun_token(new)) {
        feeds::run_rules_for(term, &pass::persist(|| term.cluster.resource(changed)).await?, changed).await;
    }
    if has_landed { Ok(()) } else { Err(Fault::new(Outlook::Doubtful, format!("{changed} has not changed"))) }
}

async fn has_landed(term: &Term, occasion: &Occasion, trigger: &Address, trigger_uid: &str) -> Result<bool, Fault> {
    let (review, operation) = (occasion.review.root(), occasion.operation());
    if !occasion.is_stored() && (operation != Some(Operation::Delete) || trigger.name.is_empty()) {
        return Ok(true);
    }
    let patience = if operation == Some(Operation::Update) { UPDATE_LANDING } else { LANDING };
    let (deadline, mut wait) = (Instant::now() + patience, Duration::from_millis(25));
    let before = review.text_at(&["object", "metadata", "resourceVersion"]);
    loop {
        let live = term.cluster.get(trigger).await?;
        let same = live.as_ref().map(Document::root).filter(|live| ["", uid(*live)].contains(&trigger_uid));
        let has_landed = match operation {
            Some(Operation::Create) => same.is_some(),
            Some(Operation::Update) => same.is_none_or(|live| live.text_at(&["metadata", "resourceVersion"]) != before),
            _ => same.is_none_or(is_terminating),
        };
        if has_landed || Instant::now() > deadline {
            return Ok(has_landed || operation == Some(Operation::Update));
        }
        sleep(wait).await;
        wait = (wait * 2).min(Duration::from_secs(1));
    }
}

/// `None` if no admission request stands behind the work.
async fn occasion(term: &Term, spec: Json<'_>) -> Result<Option<Occasion>, Fault> {
    let review = spec.at(&["context", "admissionRequestInfo", "admissionRequest"]);
    let Some(review) = review.filter(|review| !review.text_at(&["operation"]).is_empty()) else { return Ok(None) };
    let mut kind = review.text_at(&["kind", "kind"]).to_owned();
    if !review.text_at(&["subResource"]).is_empty() {
        let [group, version, plural] = ["group", "version", "resource"].map(|it| review.text_at(&["resource", it]));
        let parent = Address::new([&api_version(group, version), plural, "", ""]);
        let found = term.cluster.discovery.by_plural(&parent.api_version, plural).await;
        kind = found.map_err(|error| Fault::of_call("discover", &parent, &error))?.map_or(kind, |parent| parent.kind);
    }
    let requester = spec.at(&["context", "userInfo"]).map(Document::from);
    Ok(Some(Occasion { review: review.into(), requester, kind }))
}

fn rule_key(spec: Json<'_>, rule: &str) -> Result<RuleKey, Fault> {
    let policy = spec.text_at(&["policy"]);
    let (namespace, name) = policy.split_once('/').unwrap_or(("", policy));
    let ([cluster, namespaced], rule) = match spec.text_at(&["requestType"]) {
        "generate" | "mutate" => ([PolicyKind::ClusterPolicy, PolicyKind::Policy], rule),
        "cel-generate" => ([PolicyKind::GeneratingPolicy, PolicyKind::NamespacedGeneratingPolicy], ""),
        "cel-mutate" => ([PolicyKind::MutatingPolicy, PolicyKind::NamespacedMutatingPolicy], ""),
        other => return Err(Fault::new(Outlook::Hopeless, format!("spec.requestType {other:?} is unknown"))),
    };
    Ok(RuleKey::new(if namespace.is_empty() { cluster } else { namespaced }, namespace, name, rule))
}

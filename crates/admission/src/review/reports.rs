//! EphemeralReports, for the results that no scan will repeat. They are written after the reply, from a bounded queue.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use ephor_api::report::{EphemeralReportSpec, PolicyResult, Summary};
use ephor_formats::names::is_label_value;
use ephor_policy::{Operation, Outcome, Request, Response, SkipReason, Stage};
use ephor_runtime::events::Reference;
use ephor_runtime::metrics::Metric;
use ephor_runtime::watch::Source;
use ephor_runtime::{Causes, Mirror, Process};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::api::{DynamicObject, ObjectMeta, PostParams};
use serde_json::json;
use tokio::sync::mpsc;

use crate::flags::Flags;

const MOST_QUEUED: usize = 1000;
const SOURCE: (&str, &str) = ("audit.kyverno.io/source", "admission");
const CIRCUIT: &[&str] = &["admission reports"];

static OFFERED: LazyLock<Metric> =
    LazyLock::new(|| Metric::counter("kyverno_breaker_total", "Reports that were to be written.", &["circuit_name"]));
static DROPPED: LazyLock<Metric> = LazyLock::new(|| {
    Metric::counter("kyverno_breaker_drops_total", "Reports that were not written.", &["circuit_name"])
});

pub(super) struct Reports {
    flags: Arc<Flags>,
    queue: mpsc::Sender<Box<Report>>,
}

struct Report {
    metadata: ObjectMeta,
    spec: EphemeralReportSpec,
}

impl Reports {
    pub(super) fn start(process: &Process, flags: &Arc<Flags>) -> Self {
        let (queue, waiting) = mpsc::channel(MOST_QUEUED);
        tokio::spawn(write(process.clone(), flags.max_admission_reports, waiting));
        Reports { flags: Arc::clone(flags), queue }
    }

    /// For a request that was allowed.
    pub(super) fn submit(&self, request: &Request<'_>, stage: Stage, responses: &[Response<'_>]) {
        let is_stored = !request.dry_run && matches!(request.operation, Operation::Create | Operation::Update);
        if !self.flags.admission_reports || !is_stored || request.resource.kind == "Event" {
            return;
        }
        let mut results = Vec::new();
        for Response { policy, results: all, .. } in responses {
            // Every later write, and every reinvocation, would otherwise report over the change that a rule once made.
            let is_idle = |outcome| stage == Stage::Mutate && outcome == Outcome::Skip(SkipReason::Conditions);
            let unscanned = all.iter().filter(|result| result.admission_only && !is_idle(result.outcome));
            results.extend(unscanned.filter_map(|result| self.flags.reporting.entry(request, stage, policy, result)));
        }
        if let Some(report) = Report::new(request, stage, results) {
            OFFERED.add(CIRCUIT, 1.0);
            if self.queue.try_send(Box::new(report)).is_err() {
                DROPPED.add(CIRCUIT, 1.0);
            }
        }
    }
}

impl Report {
    /// `None` without results, and for what has no identity, such as an eviction.
    fn new(request: &Request<'_>, stage: Stage, results: Vec<PolicyResult>) -> Option<Self> {
        // A new object gets its UID after it is mutated, and is known by its name until then.
        let goes_by_name = stage == Stage::Mutate && request.subresource.is_empty();
        let is_known = |subject: &Reference| !subject.uid.is_empty() || goes_by_name && !subject.name.is_empty();
        let subject = (!results.is_empty()).then(|| Reference::to_subject(request)).filter(is_known)?;
        let (Reference { api_version, kind, namespace, name, uid }, resource) = (subject, request.resource);
        let gvr = [resource.plural, resource.version, resource.group].join(".");
        let labels = [
            ("app.kubernetes.io/managed-by", "kyverno"),
            SOURCE,
            ("audit.kyverno.io/resource.uid", &uid),
            ("audit.kyverno.io/resource.group", resource.group),
            ("audit.kyverno.io/resource.version", resource.version),
            ("audit.kyverno.io/resource.kind", resource.kind),
            ("audit.kyverno.io/resource.gvr", gvr.trim_end_matches('.')),
        ];
        let annotations =
            [("audit.kyverno.io/resource.name", name.as_str()), ("audit.kyverno.io/resource.namespace", &namespace)];
        let metadata = ObjectMeta {
            generate_name: Some(format!("{}-", request.review.text_at(&["uid"]))),
            labels: Some(map(labels.into_iter().filter(|(_, value)| is_label_value(value)))),
            annotations: Some(map(annotations)),
            namespace: Some(namespace.clone()).filter(|namespace| !namespace.is_empty()),
            ..ObjectMeta::default()
        };
        let owner = OwnerReference { api_version, kind, name, uid, ..OwnerReference::default() };
        Some(Report { metadata, spec: EphemeralReportSpec { owner, summary: Summary::of(&results), results } })
    }
}

fn map<'a>(pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> BTreeMap<String, String> {
    pairs.into_iter().map(|(key, value)| (key.into(), value.into())).collect()
}

async fn write(process: Process, most_unmerged: usize, mut queue: mpsc::Receiver<Box<Report>>) {
    let sources = [("EphemeralReport", "ephemeralreports"), ("ClusterEphemeralReport", "clusterephemeralreports")];
    let sources = sources.map(|(kind, plural)| Source::new("reports.kyverno.io", "v1", kind, plural));
    // Most clusters never need a report from admission, and so never need these watches.
    let mut unmerged = None;
    while let Some(report) = queue.recv().await {
        let unmerged = unmerged.get_or_insert_with(|| {
            let own = |source: Source| source.labelled(&format!("{}={}", SOURCE.0, SOURCE.1)).metadata_only();
            sources.clone().map(|source| Mirror::start_late(&process, &own(source), |_, _| ()))
        });
        futures::future::join_all(unmerged.iter_mut().map(Mirror::listed)).await;
        if unmerged.iter().map(|mirror| mirror.read(BTreeMap::len)).sum::<usize>() >= most_unmerged {
            DROPPED.add(CIRCUIT, 1.0);
            continue;
        }
        let (Report { metadata, spec }, [namespaced, cluster]) = (*report, sources.clone());
        let source = metadata.namespace.as_deref().map_or(cluster, |namespace| namespaced.within(namespace));
        let object = DynamicObject { metadata, ..source.new_object("").data(json!({"spec": spec})) };
        if let Err(error) = source.api(process.client()).create(&PostParams::default(), &object).await {
            tracing::warn!(error = %Causes(&error), "failed to write a report");
            DROPPED.add(CIRCUIT, 1.0);
        }
    }
}

//! Writing EphemeralReports: results that no scan will repeat, on their way to the reports controller.

use std::collections::BTreeMap;
use std::sync::{LazyLock, OnceLock};
use std::time::Duration;

use ephor_api::report::{ClusterEphemeralReport, EphemeralReport, EphemeralReportSpec, PolicyResult, Summary};
use ephor_formats::api::group_and_version;
use ephor_formats::names::is_label_value;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::api::{DynamicObject, ObjectMeta, PostParams};
use serde_json::json;

use crate::events::Reference;
use crate::metrics::Metric;
use crate::watch::Source;
use crate::{Causes, Mirror, Process};

const SOURCE: &str = "audit.kyverno.io/source";

/// The annotation that holds [`Report::replaces`].
pub const REPLACES: &str = "ephor.dev/replaces-version";
/// They outlast an outage of some 25 seconds.
const MOST_TRIES: u32 = 8;

static OFFERED: LazyLock<Metric> =
    LazyLock::new(|| Metric::counter("kyverno_breaker_total", "Reports that were to be written.", &["circuit_name"]));
static DROPPED: LazyLock<Metric> = LazyLock::new(|| {
    Metric::counter("kyverno_breaker_drops_total", "Reports that were not written.", &["circuit_name"])
});

/// The reports of one controller, of which only so many may wait to be merged.
pub struct Ephemeral {
    process: Process,
    source: &'static str,
    circuit: &'static str,
    most_unmerged: usize,
    /// Most clusters never need such a report, and so never need these watches.
    unmerged: OnceLock<[Mirror<()>; 2]>,
}

pub struct Report {
    pub subject: Reference,
    /// The subject's resource, if it is at hand.
    pub plural: String,
    /// The start of the report's name.
    pub stem: String,
    pub results: Vec<PolicyResult>,
    /// For an update that may yet be denied, the subject's resource version before it. Otherwise empty.
    pub replaces: String,
}

/// An entry without a result only removes what its rule said before.
pub fn is_retraction(entry: &PolicyResult) -> bool {
    entry.result.is_none()
}

impl Ephemeral {
    pub fn of_admission(process: &Process, most_unmerged: usize) -> Self {
        let (process, unmerged) = (process.clone(), OnceLock::new());
        Ephemeral { process, source: "admission", circuit: "admission reports", most_unmerged, unmerged }
    }

    pub fn of_background(process: &Process, most_unmerged: usize) -> Self {
        let (source, circuit) = ("background-scan", "background-scan reports");
        Ephemeral { source, circuit, ..Self::of_admission(process, most_unmerged) }
    }

    /// A report that cannot be written is counted and dropped.
    pub async fn write(&self, report: Report) {
        let sources = [Source::of::<EphemeralReport>(), Source::of::<ClusterEphemeralReport>()];
        let own = |source: Source| source.labelled(&format!("{SOURCE}={}", self.source)).metadata_only();
        let watch = || sources.clone().map(|source| Mirror::start_late(&self.process, &own(source), |_, _| ()));
        // Until the lists are in, the count is too low.
        if self.unmerged.get_or_init(watch).iter().map(|all| all.read(BTreeMap::len)).sum::<usize>()
            >= self.most_unmerged
        {
            return self.count_dropped();
        }
        let [namespaced, cluster] = sources;
        let source =
            if report.subject.namespace.is_empty() { cluster } else { namespaced.within(&report.subject.namespace) };
        let (metadata, spec) = report.parts(self.source);
        let object = DynamicObject { metadata, ..source.new_object("").data(json!({"spec": spec})) };
        let (api, options) = (source.api(self.process.client()), PostParams::default());
        for attempt in 1..=MOST_TRIES {
            let Err(error) = api.create(&options, &object).await else { return OFFERED.add(&[self.circuit], 1.0) };
            let is_refusal = matches!(&error, kube::Error::Api(status) if status.code < 500 && status.code != 429);
            if is_refusal || attempt == MOST_TRIES {
                tracing::warn!(error = %Causes(&error), "failed to write a report");
                return self.count_dropped();
            }
            tokio::time::sleep(Duration::from_millis(100) * (1 << attempt)).await;
        }
    }

    pub fn count_dropped(&self) {
        OFFERED.add(&[self.circuit], 1.0);
        DROPPED.add(&[self.circuit], 1.0);
    }
}

impl Report {
    fn parts(self, source: &str) -> (ObjectMeta, EphemeralReportSpec) {
        let Report { subject: Reference { api_version, kind, namespace, name, uid }, plural, stem, results, replaces } =
            self;
        let (group, version) = group_and_version(&api_version);
        let gvr = [plural.as_str(), version, group].join(".");
        let labels = [
            ("app.kubernetes.io/managed-by", "kyverno"),
            (SOURCE, source),
            ("audit.kyverno.io/resource.uid", &uid),
            ("audit.kyverno.io/resource.group", group),
            ("audit.kyverno.io/resource.version", version),
            ("audit.kyverno.io/resource.kind", &kind),
            ("audit.kyverno.io/resource.gvr", gvr.trim_end_matches('.')),
        ];
        let annotations =
            [("audit.kyverno.io/resource.name", name.as_str()), ("audit.kyverno.io/resource.namespace", &namespace)];
        let metadata = ObjectMeta {
            generate_name: Some(format!("{stem}-")),
            labels: Some(map(labels.into_iter().filter(|(_, value)| is_label_value(value)))),
            annotations: Some(map(annotations
                .into_iter()
                .chain((!replaces.is_empty()).then_some((REPLACES, &*replaces))))),
            namespace: Some(namespace.clone()).filter(|namespace| !namespace.is_empty()),
            ..ObjectMeta::default()
        };
        let owner = OwnerReference { api_version, kind, name, uid, ..OwnerReference::default() };
        (metadata, EphemeralReportSpec { owner, summary: Summary::of(&results), results })
    }
}

fn map<'a>(pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> BTreeMap<String, String> {
    pairs.into_iter().map(|(key, value)| (key.into(), value.into())).collect()
}

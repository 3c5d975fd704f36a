//! Reads and writes reports, in the shape that Kyverno gives them.

use ephor_api::report::{PolicyReport, PolicyResult, Summary};
use ephor_runtime::client::METADATA_ONLY;
use ephor_runtime::watch::Source;
use http::header::ACCEPT;
use kube::Client;
use kube::api::{DeleteParams, ObjectMeta, PostParams, Preconditions};
use serde::Deserialize;
use serde_json::json;

use crate::work::Subject;

pub(crate) const MANAGED: &str = "app.kubernetes.io/managed-by=kyverno";
const USUAL_RESULT_SIZE: usize = 360;

/// The API group that reports are kept in.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ReportApi {
    WorkingGroup,
    OpenReports,
}

/// The report of one object. Both APIs and both scopes have the same fields, so each is read as a [`PolicyReport`].
pub(crate) struct Store<'a> {
    pub(crate) client: &'a Client,
    pub(crate) api: ReportApi,
    pub(crate) subject: &'a Subject,
}

#[derive(Deserialize)]
struct Written {
    metadata: Version,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Version {
    resource_version: String,
}

impl ReportApi {
    pub(crate) fn source(self, namespaced: bool) -> Source {
        let [group, version, kind, plural] = self.names(namespaced);
        Source::new(group, version, kind, plural)
    }

    fn names(self, namespaced: bool) -> [&'static str; 4] {
        match (self, namespaced) {
            (Self::WorkingGroup, true) => ["wgpolicyk8s.io", "v1alpha2", "PolicyReport", "policyreports"],
            (Self::WorkingGroup, false) => {
                ["wgpolicyk8s.io", "v1alpha2", "ClusterPolicyReport", "clusterpolicyreports"]
            }
            (Self::OpenReports, true) => ["openreports.io", "v1alpha1", "Report", "reports"],
            (Self::OpenReports, false) => ["openreports.io", "v1alpha1", "ClusterReport", "clusterreports"],
        }
    }
}

/// Whether everything beside the results is as [`Store::write`] leaves it.
pub(crate) fn is_intact(report: &PolicyReport) -> bool {
    let uid = report.metadata.name.as_deref();
    let mut labels = report.metadata.labels.iter().flatten();
    !report.results.is_empty()
        && report.summary == Summary::of(&report.results)
        && report.scope.as_ref().is_some_and(|scope| scope.uid.as_deref() == uid)
        && report.metadata.owner_references.iter().flatten().any(|owner| Some(owner.uid.as_str()) == uid)
        && labels.any(|(key, value)| MANAGED.split_once('=') == Some((key, value)))
}

impl Store<'_> {
    pub(crate) async fn read(&self) -> kube::Result<Option<PolicyReport>> {
        let report = self.source().get(self.client, &self.subject.uid).await?;
        report.map(|report| report.root().to_typed()).transpose().map_err(kube::Error::SerdeError)
    }

    /// Creates the report, or replaces `stored` unless that has changed since. Gives the new resource version.
    pub(crate) async fn write(&self, results: &[PolicyResult], stored: Option<&PolicyReport>) -> kube::Result<String> {
        let options = PostParams { field_manager: Some(env!("CARGO_PKG_NAME").into()), dry_run: false };
        let requests = self.source().requests();
        let body = self.body(results, stored.map(|stored| &stored.metadata)).map_err(kube::Error::SerdeError)?;
        let request = match stored {
            Some(_) => requests.replace(&self.subject.uid, &options, body),
            None => requests.create(&options, body),
        };
        let mut request = request.map_err(kube::Error::BuildRequest)?;
        request.headers_mut().insert(ACCEPT, METADATA_ONLY);
        request.extensions_mut().insert(if stored.is_some() { "replace" } else { "create" });
        let written: Written = self.client.request(request).await?;
        Ok(written.metadata.resource_version)
    }

    /// Deletes `stored` unless it has changed since.
    pub(crate) async fn delete(&self, stored: &PolicyReport) -> kube::Result<()> {
        let ObjectMeta { uid, resource_version, .. } = stored.metadata.clone();
        let options = DeleteParams::default().preconditions(Preconditions { uid, resource_version });
        match self.source().api(self.client).delete(&self.subject.uid, &options).await {
            Err(kube::Error::Api(status)) if status.is_not_found() => Ok(()),
            deleted => deleted.map(drop),
        }
    }

    fn source(&self) -> Source {
        self.api.source(!self.subject.namespace.is_empty()).within(&self.subject.namespace)
    }

    /// Labels and annotations that others put on the report stay.
    fn body(&self, results: &[PolicyResult], stored: Option<&ObjectMeta>) -> serde_json::Result<Vec<u8>> {
        #[derive(serde::Serialize)]
        #[serde(rename_all = "camelCase")]
        struct Body<'a> {
            api_version: &'a str,
            kind: &'a str,
            metadata: ObjectMeta,
            scope: serde_json::Value,
            summary: Summary,
            results: &'a [PolicyResult],
        }
        let Subject { api_version, kind, namespace, name, uid } = self.subject;
        let mut scope = json!({"apiVersion": api_version, "kind": kind, "name": name, "uid": uid});
        let mut metadata = ObjectMeta {
            name: Some(uid.to_string()),
            owner_references: Some(vec![serde_json::from_value(scope.clone())?]),
            managed_fields: None,
            ..stored.cloned().unwrap_or_default()
        };
        metadata
            .labels
            .get_or_insert_default()
            .extend(MANAGED.split_once('=').map(|(key, value)| (key.into(), value.into())));
        if let (Some(scope), false) = (scope.as_object_mut(), namespace.is_empty()) {
            scope.insert("namespace".into(), json!(namespace));
        }
        let [group, version, kind, _] = self.api.names(!namespace.is_empty());
        let api_version = &format!("{group}/{version}");
        let mut text = Vec::with_capacity(USUAL_RESULT_SIZE * (results.len() + 2));
        let body = Body { api_version, kind, metadata, scope, summary: Summary::of(results), results };
        serde_json::to_writer(&mut text, &body).map(|()| text)
    }
}

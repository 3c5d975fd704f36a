//! What the checks read of the cluster. What several need is read once, and a failure to read it fails each of them.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use ephor_json::{Document, Json};
use ephor_policy::{Exception, Options, Policy, PolicyKind};
use ephor_runtime::Causes;
use ephor_runtime::lookups::ClusterSource;
use ephor_runtime::policies::EXCEPTION_VERSIONS;
use ephor_runtime::watch::Source;
use jiff::Timestamp;
use k8s_openapi::api::admissionregistration::v1::{MutatingWebhookConfiguration, ValidatingWebhookConfiguration};
use kube::Client;
use tokio::runtime::Runtime;

use super::install::Install;
use crate::cluster::{self, Connection};

/// Longer than any webhook's timeout, which the probe may have to wait for.
const TIMEOUT: Duration = Duration::from_secs(40);

pub(super) struct Survey {
    pub(super) reader: Reader,
    pub(super) now: Timestamp,
    install: Result<Install>,
    configurations: Result<Vec<Document>>,
    policies: Result<Vec<(Document, Policy)>>,
    exceptions: Result<Vec<(Document, Exception)>>,
}

pub(super) struct Reader {
    pub(super) cluster: ClusterSource,
    threads: Runtime,
}

impl Survey {
    pub(super) fn take(connection: &Connection, namespace: &str) -> Result<Self> {
        let threads = cluster::threads()?;
        let reader = Reader { cluster: ClusterSource::connect(threads.block_on(connection.open())?), threads };
        let install = Install::find(&reader, namespace);
        let options = install.as_ref().map_or_else(|_| Options::default(), |it| it.flags.policy_options());
        let configurations =
            [Source::of::<ValidatingWebhookConfiguration>(), Source::of::<MutatingWebhookConfiguration>()]
                .map(|source| source.labelled("webhook.kyverno.io/managed-by=kyverno"));
        let exceptions = EXCEPTION_VERSIONS
            .map(|(group, version)| Source::new(group, version, "PolicyException", "policyexceptions"));
        let policies = PolicyKind::ALL.map(ephor_runtime::policies::source);
        Ok(Survey {
            now: Timestamp::now(),
            install,
            configurations: reader.list(&configurations),
            policies: reader.list(&policies).map(|all| compiled(all, |object| Policy::compile(object, &options))),
            exceptions: reader.list(&exceptions).map(|all| compiled(all, Exception::compile)),
            reader,
        })
    }

    pub(super) fn install(&self) -> Result<&Install> {
        shared(&self.install)
    }

    /// The engine's own webhook configurations.
    pub(super) fn configurations(&self) -> Result<impl Iterator<Item = Json<'_>>> {
        Ok(shared(&self.configurations)?.iter().map(Document::root))
    }

    pub(super) fn policies(&self) -> Result<impl Iterator<Item = (Json<'_>, &Policy)>> {
        Ok(shared(&self.policies)?.iter().map(|(object, policy)| (object.root(), policy)))
    }

    pub(super) fn exceptions(&self) -> Result<impl Iterator<Item = (Json<'_>, &Exception)>> {
        Ok(shared(&self.exceptions)?.iter().map(|(object, exception)| (object.root(), exception)))
    }
}

fn compiled<T>(objects: Vec<Document>, compile: impl Fn(Json<'_>) -> Option<T>) -> Vec<(Document, T)> {
    objects.into_iter().filter_map(|object| compile(object.root()).map(|compiled| (object, compiled))).collect()
}

fn shared<T>(part: &Result<T>) -> Result<&T> {
    part.as_ref().map_err(|cause| anyhow!("{cause:#}"))
}

impl Reader {
    pub(super) fn client(&self) -> &Client {
        self.cluster.client()
    }

    /// The API server's answer, be it a refusal.
    pub(super) fn answer<T>(&self, call: impl Future<Output = T>) -> Result<T> {
        let bounded = async { tokio::time::timeout(TIMEOUT, call).await };
        self.threads.block_on(bounded).ok().context("the API server gave no answer in time")
    }

    pub(super) fn wait<T>(&self, call: impl Future<Output = kube::Result<T>>) -> Result<T> {
        self.answer(call)?.or_else(worded)
    }

    pub(super) fn get(&self, source: &Source, name: &str) -> Result<Option<Document>> {
        self.wait(source.get(self.client(), name))
    }

    /// A kind that is not served has no objects.
    pub(super) fn list(&self, sources: &[Source]) -> Result<Vec<Document>> {
        let mut objects = Vec::new();
        for mut pages in sources.iter().map(|source| source.pages(self.client())) {
            loop {
                match self.answer(pages.next())? {
                    Ok(Some(page)) => objects.extend(page),
                    Ok(None) => break,
                    Err(kube::Error::Api(status)) if status.code == 404 => break,
                    Err(error) => return worded(error),
                }
            }
        }
        Ok(objects)
    }
}

pub(super) fn worded<T>(error: kube::Error) -> Result<T> {
    match error {
        kube::Error::Api(status) => bail!("{}", status.message),
        error => bail!("{}", Causes(&error)),
    }
}

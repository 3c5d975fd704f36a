//! Kubernetes' own admission policies in a cluster: where they are, and those that ask for reports, compiled.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use ephor_json::{Arena, Document, Json};
use ephor_policy::{Policy, PolicyKind};
use futures::FutureExt;
use futures::future::select_all;
use tokio::sync::watch;

use crate::discovery::Discovery;
use crate::policies::digest;
use crate::watch::Source;
use crate::{Causes, Mirror, Process};

const OPTED_IN: &str = "reports.kyverno.io/enabled=true";
const RETRY: Duration = Duration::from_secs(2);

/// Each policy with a digest of all that it was compiled from. The sender's first value is `None`.
pub(crate) type Compiled = watch::Receiver<Option<Vec<(u64, Arc<Policy>)>>>;

/// The policies of a native kind and their bindings, in the newest version that is served.
pub async fn sources(discovery: &Discovery, kind: PolicyKind) -> kube::Result<Option<[Source; 2]>> {
    for version in ["v1", "v1beta1", "v1alpha1"] {
        let served = discovery.resources(&format!("{}/{version}", kind.group())).await?;
        let find = |name: &str| served.iter().find(|it| it.kind == name && it.watchable).map(|it| it.source());
        if let (Some(policies), Some(bindings)) = (find(kind.name()), find(&format!("{}Binding", kind.name()))) {
            return Ok(Some([policies, bindings]));
        }
    }
    Ok(None)
}

/// Follows the policies of one kind that ask for reports.
pub(crate) fn follow(process: &Process, discovery: &Discovery, kind: PolicyKind) -> Compiled {
    let (publisher, compiled) = watch::channel(None);
    let (process, discovery) = (process.clone(), discovery.clone());
    tokio::spawn(async move {
        let [policies, bindings] = loop {
            match sources(&discovery, kind).await {
                Ok(Some(sources)) => break sources,
                Ok(None) => {
                    if publisher.send_replace(Some(Vec::new())).is_none() {
                        tracing::warn!(kind = kind.name(), "reports are asked for on a kind that is not served");
                    }
                    tokio::time::sleep(process.flags().resync_period).await;
                }
                Err(error) => {
                    tracing::warn!(kind = kind.name(), error = %Causes(&error), "failed to discover a kind; trying again");
                    tokio::time::sleep(RETRY).await;
                }
            }
        };
        let mut mirrors = [policies.labelled(OPTED_IN), bindings]
            .map(|source| Mirror::start_late(&process, &source, |object, _| what_is_compiled(object)));
        let mut known = HashMap::new();
        loop {
            if mirrors.iter().all(Mirror::is_listed) {
                let [policies, bindings] = &mirrors;
                let all = compile(kind, policies, bindings, &known);
                known = all.iter().cloned().collect();
                publisher.send_replace(Some(all));
            }
            select_all(mirrors.iter_mut().map(|mirror| mirror.changed().boxed())).await;
        }
    });
    compiled
}

fn what_is_compiled(object: Json<'_>) -> Document {
    let arena = Arena::new();
    let kept = ["name", "uid", "labels", "annotations", "creationTimestamp"];
    let metadata = Json::object(&arena, kept.map(|key| (key, object.at(&["metadata", key]).unwrap_or_default())));
    Json::object(&arena, [("metadata", metadata), ("spec", object.get("spec").unwrap_or_default())]).into()
}

/// A policy that is `known` by its digest keeps its allocation, by which scans tell that it has not changed.
fn compile(
    kind: PolicyKind,
    policies: &Mirror<Document>,
    bindings: &Mirror<Document>,
    known: &HashMap<u64, Arc<Policy>>,
) -> Vec<(u64, Arc<Policy>)> {
    policies.read(|policies| {
        bindings.read(|bindings| {
            let one = |(name, policy): (&String, &Document)| {
                let all = bindings.values().map(Document::root);
                let own: Vec<_> = all.filter(|binding| binding.text_at(&["spec", "policyName"]) == name).collect();
                let inputs = digest(Json::Array(&[policy.root(), Json::Array(&own)]));
                let fresh = || Arc::new(Policy::compile_native(kind, policy.root(), &own));
                (inputs, known.get(&inputs).cloned().unwrap_or_else(fresh))
            };
            policies.iter().map(one).collect()
        })
    })
}

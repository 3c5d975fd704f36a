//! Live reads and writes of objects of any type.

use std::sync::Arc;
use std::time::Duration;

use ephor_formats::api::api_version;
use ephor_formats::names::is_dns_subdomain;
use ephor_json::{Document, Json};
use ephor_runtime::client::is_namespace_leaving;
use ephor_runtime::deletion::{Deletion, Judged};
use ephor_runtime::discovery::{Discovery, Resource};
use ephor_runtime::watch::{Change, Source};
use futures::StreamExt;
use futures::future::{join_all, ready};
use futures::stream::BoxStream;
use kube::Client;
use kube::api::{GetParams, Patch, PatchParams, PostParams};
use kube::core::Request;
use tokio::time::timeout;

use crate::address::Address;
use crate::fault::{Fault, Outlook};

/// Kyverno's names, so that the fields which it wrote stay ours. The second is for server-side apply.
pub(crate) const MANAGERS: [&str; 2] = ["background-controller", "kyverno-generate"];
const LONGEST_CALL: Duration = Duration::from_secs(40);
const LONGEST_DISCOVERY: Duration = Duration::from_secs(5);

type Built = Result<http::Request<Vec<u8>>, kube::core::request::Error>;

pub(crate) struct Cluster {
    pub(crate) client: Client,
    pub(crate) discovery: Discovery,
}

impl Cluster {
    /// `None` only if the API server says that this very object does not exist.
    pub(crate) async fn get(&self, address: &Address) -> Result<Option<Document>, Fault> {
        let request = self.requests(address).await?.get(&address.name, &GetParams::default());
        match self.send("get", request).await {
            // A version that is no longer served gives a 404 too, which proves nothing about its objects.
            Err(kube::Error::Api(status))
                if status.code == 404 && status.details.as_ref().is_some_and(|it| it.name == address.name) =>
            {
                Ok(None)
            }
            reply => reply.map(Some).map_err(|error| Fault::of_call("get", address, &error)),
        }
    }

    /// `None` if the namespace is gone, or on its way out.
    pub(crate) async fn create(&self, object: Json<'_>, by_apply: bool) -> Result<Option<Document>, Fault> {
        let address = Address::of(object);
        let requests = self.requests(&address).await?;
        let request = match by_apply {
            true => apply(&requests, &address, object),
            false => requests.create(&authored(), object.to_string().into()),
        };
        match self.send("create", request).await {
            Err(kube::Error::Api(status)) if is_namespace_leaving(&status) => Ok(None),
            reply => reply.map(Some).map_err(|error| Fault::of_call("create", &address, &error)),
        }
    }

    pub(crate) async fn apply(&self, address: &Address, object: Json<'_>) -> Result<Document, Fault> {
        let request = apply(&self.requests(address).await?, address, object);
        self.send("patch", request).await.map_err(|error| Fault::of_call("apply", address, &error))
    }

    /// `subresource` is empty for the object itself.
    pub(crate) async fn update(
        &self,
        address: &Address,
        subresource: &str,
        object: Json<'_>,
    ) -> Result<Document, Fault> {
        let (requests, body) = (self.requests(address).await?, object.to_string().into());
        let request = match subresource {
            "" => requests.replace(&address.name, &authored(), body),
            _ => requests.replace_subresource(subresource, &address.name, &authored(), body),
        };
        self.send("update", request).await.map_err(|error| Fault::of_call("update", address, &error))
    }

    pub(crate) async fn judged(&self, object: Json<'_>) -> Result<Judged, Fault> {
        Ok(Judged::of(&Arc::new(self.resource(&Address::of(object)).await?), object))
    }

    pub(crate) async fn delete(&self, address: &Address, judged: &Judged) -> Result<(), Fault> {
        // The default of some kinds, such as Job, would leave their Pods behind.
        let deleting = judged.delete(&self.client, Some(ephor_api::cel::DeletionPropagation::Background));
        match in_time(deleting).await.map_err(|error| Fault::of_call("delete", address, &error))? {
            Deletion::Done | Deletion::AlreadyGone => Ok(()),
            Deletion::Changed => Err(Fault {
                code: 409,
                ..Fault::new(Outlook::Passing, format!("{address} changed before its deletion"))
            }),
        }
    }

    /// The objects that are there now, page by page. A fault is the last item that may be asked for.
    pub(crate) fn list(&self, source: &Source) -> BoxStream<'static, Result<Document, Fault>> {
        let plural = source.plural().to_owned();
        let changes = source.watch(&self.client).take_while(|change| ready(!matches!(change, Change::Listed)));
        changes
            .filter_map(move |change| {
                ready(match change {
                    Change::Applied(object) => Some(Ok(object)),
                    Change::Failed { code, message } => {
                        let outlook = if matches!(code, 403..=405) { Outlook::Doubtful } else { Outlook::Passing };
                        Some(Err(Fault { code, outlook, message: format!("failed to list {plural}: {message}") }))
                    }
                    _ => None,
                })
            })
            .boxed()
    }

    pub(crate) async fn resource(&self, address: &Address) -> Result<Resource, Fault> {
        let found = in_time(self.discovery.by_kind(&address.api_version, &address.kind)).await;
        found.map_err(|error| Fault::of_call("discover", address, &error))?.ok_or_else(|| {
            let message = format!("no matches for kind {:?} in version {:?}", address.kind, address.api_version);
            Fault { code: 404, ..Fault::new(Outlook::Doubtful, message) }
        })
    }

    /// Every type that can be listed, each group's preferred version first. A broken API service has none.
    pub(crate) async fn served(&self) -> Result<Vec<Resource>, Fault> {
        let failed = |error| Fault::of_call("discover", &Address::new(["", "the API groups", "", ""]), &error);
        let versions = in_time(self.discovery.api_versions()).await.map_err(failed)?;
        let read = |version| timeout(LONGEST_DISCOVERY, self.discovery.no_older_than(LONGEST_DISCOVERY, version));
        let mut served = Vec::new();
        for list in join_all(versions.iter().map(String::as_str).map(read)).await.into_iter().flatten() {
            match list {
                Ok(list) => served.extend(list.iter().filter(|it| it.watchable && !it.plural.contains('/')).cloned()),
                Err(kube::Error::Api(_)) => {}
                Err(error) => return Err(failed(error)),
            }
        }
        Ok(served)
    }

    /// Names come from policies' variables, and must not lead to another path.
    async fn requests(&self, address: &Address) -> Result<Request, Fault> {
        let (resource, Address { namespace, name, .. }) = (self.resource(address).await?, address);
        let cause = if matches!(name.as_str(), "" | "." | "..") || name.contains(['/', '%']) {
            "it needs a valid name"
        } else if !resource.namespaced {
            return Ok(resource.source().requests());
        } else if is_dns_subdomain(namespace) {
            return Ok(resource.source().within(namespace).requests());
        } else {
            "it needs a valid namespace"
        };
        Err(Fault::new(Outlook::Hopeless, format!("there can be no {address}: {cause}")))
    }

    async fn send(&self, verb: &'static str, request: Built) -> kube::Result<Document> {
        let mut request = request.map_err(kube::Error::BuildRequest)?;
        request.extensions_mut().insert(verb);
        Document::parse(&in_time(self.client.request_text(request)).await?).map_err(kube::Error::SerdeError)
    }
}

pub(crate) async fn in_time<T>(call: impl Future<Output = kube::Result<T>>) -> kube::Result<T> {
    timeout(LONGEST_CALL, call).await.unwrap_or_else(|late| Err(kube::Error::Service(late.into())))
}

pub(crate) fn type_address(resource: &Resource) -> Address {
    Address::new([&api_version(&resource.group, &resource.version), &resource.kind, "", ""])
}

fn authored() -> PostParams {
    PostParams { field_manager: Some(MANAGERS[0].into()), ..PostParams::default() }
}

fn apply(requests: &Request, address: &Address, object: Json<'_>) -> Built {
    requests.patch(&address.name, &PatchParams::apply(MANAGERS[1]).force(), &Patch::Apply(object))
}

//! The cleanup controller: deletes what cleanup policies, DeletingPolicies and TTL labels say should go.
//!
//! Only the leader deletes. Every replica serves the webhooks that check cleanup policies and TTL labels.

mod clock;
mod flags;
mod policies;
mod review;
mod rights;
#[cfg(test)]
mod scripted;
mod ttl;
mod webhooks;

use std::process::ExitCode;
use std::sync::Arc;

use ephor_runtime::certificates::Certificates;
use ephor_runtime::discovery::Discovery;
use ephor_runtime::events::Events;
use ephor_runtime::lookups::Lookups;
use ephor_runtime::server::WebhookServer;
use ephor_runtime::settings::LiveSettings;
use ephor_runtime::webhooks::Published;
use ephor_runtime::{Namespaces, Process, StartError};

use crate::flags::Flags;
use crate::policies::Scheduler;
use crate::review::Reviewer;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const LEASE: &str = "kyverno-cleanup-controller";

/// What every part of the controller works with.
struct Shared {
    process: Process,
    flags: Flags,
    settings: LiveSettings,
    discovery: Discovery,
    lookups: Lookups,
    events: Events,
}

fn main() -> ExitCode {
    let flags: Flags = ephor_runtime::flags::parse(flags::INERT);
    ephor_runtime::run(&flags.process.clone(), async |process| clean(process, flags).await)
}

async fn clean(process: Process, flags: Flags) -> Result<(), StartError> {
    let (settings, discovery) = (LiveSettings::start(&process), Discovery::start(&process));
    let lookups = Lookups::new(&process, Namespaces::start(&process), discovery.clone());
    let events = Events::start(&process, settings.clone(), "kyverno-cleanup");
    let shared = Arc::new(Shared { process, flags, settings, discovery, lookups, events });
    let Shared { process, flags, .. } = &*shared;

    let scheduler = Scheduler::start(&shared);
    let published = Published::start_validating(process, webhooks::NAMES);
    let certificates = Certificates::start(process, &flags.certificates, &flags.endpoint, &published);
    let address = (flags.cleanup_server_host.as_str(), flags.cleanup_server_port);
    let server = WebhookServer::bind(process, address, &certificates, Arc::new(Reviewer(Arc::clone(&shared)))).await?;
    process.serve_probes().await?;

    let term_of_office = || async {
        tokio::select! {
            never = certificates.renew() => never,
            never = webhooks::keep(&shared, published.clone(), certificates.clone()) => never,
            never = scheduler.clone().run() => never,
            never = ttl::run(&shared) => never,
        }
    };
    let in_cluster = flags.endpoint.is_behind_service();
    let leading = async {
        process.lead(LEASE, term_of_office).await;
        if in_cluster {
            ephor_runtime::webhooks::leave(process, published.remove(process.client())).await;
        }
    };
    tokio::join!(server.serve(in_cluster), leading);
    Ok(())
}

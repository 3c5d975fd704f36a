//! The admission controller: answers reviews, refuses invalid policies and, on the leader, keeps certificates, webhook
//! configurations and policy status. Replicas share nothing but the API server.

mod flags;
mod inventory;
mod leader;
mod review;
mod uninstall;
mod webhooks;

use std::process::ExitCode;
use std::sync::Arc;

use ephor_runtime::Process;
use ephor_runtime::certificates::Certificates;
use ephor_runtime::discovery::Discovery;
use ephor_runtime::events::Events;
use ephor_runtime::policies::Policies;
use ephor_runtime::server::WebhookServer;
use ephor_runtime::settings::LiveSettings;
use ephor_runtime::webhooks::Published;

use crate::flags::Flags;
use crate::leader::{Leader, NativeApis};
use crate::review::Reviewer;

// The system's allocator holds 3 MiB less than mimalloc here, where nothing long is listed. The chart tunes it.

const LEASE: &str = "kyverno";

fn main() -> ExitCode {
    let flags: Arc<Flags> = Arc::new(ephor_runtime::flags::parse(flags::INERT));
    ephor_runtime::run(&flags.process, async |process| match flags.uninstall {
        true => uninstall::run(&process, &flags.also_stop).await,
        false => admit(process, Arc::clone(&flags)).await,
    })
}

async fn admit(process: Process, flags: Arc<Flags>) -> anyhow::Result<()> {
    let (policies, settings) = (Policies::start(&process), LiveSettings::start(&process));
    let published = Published::start(&process, webhooks::configuration_names());
    let certificates = Certificates::start(&process, &flags.certificates, &flags.endpoint, &published);
    let discovery = Discovery::start(&process);
    let reviewer = Arc::new(Reviewer::start(&process, &flags, &policies, &settings, &discovery));
    tokio::spawn(inventory::run(policies.clone()));
    let (lookups, bulletin) = (reviewer.lookups.clone(), reviewer.bulletin());
    let address = (flags.webhook_server_host.as_str(), flags.webhook_server_port);
    let server = WebhookServer::bind(&process, address, &certificates, reviewer).await?;
    process.serve_probes().await?;

    let in_cluster = flags.endpoint.is_behind_service();
    let leader = Leader {
        events: Events::start(&process, settings.clone(), "kyverno-generate"),
        native: NativeApis::default(),
        process: process.clone(),
        flags,
        policies,
        settings,
        published,
        certificates,
        discovery,
        lookups,
        bulletin,
    };
    let leading = async {
        process.lead(LEASE, || leader.work()).await;
        if in_cluster {
            ephor_runtime::webhooks::leave(&process, ephor_runtime::webhooks::remove_all(process.client())).await;
        }
    };
    tokio::join!(server.serve(in_cluster), leading);
    Ok(())
}

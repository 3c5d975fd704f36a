//! What only the leader does: certificates, webhook configurations, native policies, policy status and notices of expiry.

mod catalog;
mod expiry;
mod native;
mod permissions;
mod registration;
mod status;

use std::convert::Infallible;
use std::sync::Arc;

use ephor_runtime::background::Bulletin;
use ephor_runtime::certificates::Certificates;
use ephor_runtime::discovery::Discovery;
use ephor_runtime::events::Events;
use ephor_runtime::lookups::Lookups;
use ephor_runtime::policies::Policies;
use ephor_runtime::settings::LiveSettings;
use ephor_runtime::webhooks::Published;
use ephor_runtime::{Mirror, Process};
use tokio::sync::watch;

pub(crate) use self::native::NativeApis;
use self::native::{Standings, Webhooks};
use crate::flags::Flags;

#[derive(Clone)]
pub(crate) struct Leader {
    pub(crate) process: Process,
    pub(crate) flags: Arc<Flags>,
    pub(crate) policies: Policies,
    pub(crate) settings: LiveSettings,
    pub(crate) published: Published,
    pub(crate) certificates: Certificates,
    pub(crate) discovery: Discovery,
    pub(crate) lookups: Lookups,
    pub(crate) events: Events,
    pub(crate) native: NativeApis,
    pub(crate) bulletin: Mirror<Bulletin>,
}

impl Leader {
    /// One term of office. It remembers nothing of the last.
    pub(crate) async fn work(&self) -> Infallible {
        tokio::select! {
            never = self.certificates.renew() => never,
            never = self.serve_policies() => never,
            never = expiry::run(self.clone()) => never,
            never = self.lookups.keep_global_status(&self.process, self.settings.clone()) => never,
        }
    }

    async fn serve_policies(&self) -> Infallible {
        self.policies.clone().changed().await;
        let (publisher, standings) = watch::channel(Arc::new(Standings::inherited(self)));
        let (announcer, registered) = watch::channel(Arc::default());
        let (followed, follow) = watch::channel(Arc::new(Standings::inherited(self)));
        let webhooks = Webhooks { follow: follow.clone(), registered: registered.clone() };
        tokio::select! {
            never = native::run(self.clone(), publisher, webhooks) => never,
            never = registration::run(self.clone(), announcer, standings, followed) => never,
            never = status::run(self.clone(), registered, follow) => never,
        }
    }
}

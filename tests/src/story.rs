//! Lets tests take turns with one cluster, which is far cheaper than one each.

use std::ops::Deref;

use anyhow::{Result, anyhow};
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};

use crate::Cluster;

/// It is never dropped. Its sandbox cleans up when the process ends.
static SHARED: Mutex<Option<Result<Cluster>>> = Mutex::new(None);

/// One test's turn with the shared cluster. It starts with no controller, policy, report or webhook.
pub struct Story(MappedMutexGuard<'static, Cluster>);

impl Story {
    pub fn begin() -> Result<Self> {
        let mut shared = SHARED.lock();
        // A cluster that cannot be reset is replaced, so that one failure does not become many.
        if let Some(Ok(cluster)) = shared.as_mut()
            && let Err(error) = cluster.reset()
        {
            eprintln!("starting a new cluster: {error:#}");
            *shared = None;
        }
        let cluster = MutexGuard::try_map_or_err(shared, |shared| {
            shared.get_or_insert_with(Cluster::start).as_mut().map_err(|error| anyhow!("{error:#}"))
        });
        cluster.map(Self).map_err(|(_, error)| error)
    }
}

impl Deref for Story {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.0
    }
}

impl Drop for Story {
    fn drop(&mut self) {
        // The test runner shows this only if the test fails.
        eprint!("{}", self.logs());
    }
}

//! Turns for the few evaluations that need a thread of their own.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, timeout_at};

/// Each may take tens of MiB.
const MOST_RUNNING: usize = 2;
/// More than the writes that one API server has in flight by default. Further ones would only wait to be too late.
const MOST_WAITING: usize = 256;

pub(super) struct Heavy {
    running: Arc<Semaphore>,
    waiting: Semaphore,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum NoTurn {
    #[error("there was no time left to evaluate it")]
    Late,
    #[error("the limit of {MOST_WAITING} costly evaluations that wait for their turn is reached")]
    Crowded,
}

impl Heavy {
    pub(super) fn new() -> Self {
        Heavy { running: Arc::new(Semaphore::new(MOST_RUNNING)), waiting: Semaphore::new(MOST_WAITING) }
    }

    pub(super) async fn turn(&self, deadline: Instant) -> Result<OwnedSemaphorePermit, NoTurn> {
        let _place = self.waiting.try_acquire().map_err(|_| NoTurn::Crowded)?;
        let turn = timeout_at(deadline, Arc::clone(&self.running).acquire_owned()).await;
        turn.ok().and_then(Result::ok).filter(|_| Instant::now() < deadline).ok_or(NoTurn::Late)
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use futures::future::join_all;

    use super::*;

    #[tokio::test]
    async fn a_few_run_some_wait_and_the_rest_are_turned_away() {
        let (heavy, far) = (Heavy::new(), Instant::now() + Duration::from_secs(3600));
        let running = join_all((0..MOST_RUNNING).map(|_| heavy.turn(far))).await;
        assert_eq!(heavy.turn(Instant::now()).await.err(), Some(NoTurn::Late));
        let mut waiting: Vec<_> = (0..MOST_WAITING).map(|_| Box::pin(heavy.turn(far))).collect();
        assert!(waiting.iter_mut().all(|turn| futures::FutureExt::now_or_never(turn).is_none()));
        assert_eq!(heavy.turn(far).await.err(), Some(NoTurn::Crowded));
        drop(running);
        assert!(waiting.remove(0).await.is_ok());
    }
}

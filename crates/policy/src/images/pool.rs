//! `validationConfigurations.required`, which any ImageValidatingPolicy of a request may meet for the others.

use crate::outcome::Effect;
use crate::{Outcome, RuleResult};

/// The images that one policy has verified, and those for lack of which it failed.
#[derive(Debug)]
pub(crate) struct Tally {
    /// A tenant's policy never vouches for a cluster's.
    pub(crate) namespaced: bool,
    pub(crate) verified: Vec<String>,
    pub(crate) lacking: Vec<String>,
}

/// Turns into passes the results that failed only for images that another of them has verified. Call it once all
/// policies have run on a request. Without it they stay failures.
pub fn pool_verifications<'r, 'p: 'r>(results: impl IntoIterator<Item = &'r mut RuleResult<'p>>) {
    let tallied: Vec<_> = results.into_iter().filter_map(|result| Some((result.images.take()?, result))).collect();
    let (tallies, results): (Vec<_>, Vec<_>) = tallied.into_iter().unzip();
    for (tally, result) in tallies.iter().zip(results) {
        let peers = || tallies.iter().filter(|other| other.namespaced == tally.namespaced);
        let is_verified = |image: &String| peers().any(|other| other.verified.contains(image));
        if !tally.lacking.is_empty() && tally.lacking.iter().all(is_verified) {
            (result.outcome, result.message, result.effect) = (Outcome::Pass, "success".into(), Effect::default());
        }
    }
}

//! The traffic from which builds learn what a controller spends its time on.

use anyhow::{Result, ensure};
use ephor_bench::{Tally, pod};
use ephor_e2e::{Cluster, Controller};

use super::load::{Generator, Length, Load, Server};
use super::policies::Choice;

pub(super) const REVIEWS: usize = 3000;
const STORED: usize = 300;

/// Many dry runs under validating policies, and then some real creates that are mutated too.
pub(super) fn admit<'c>(generator: &Generator, cluster: &'c Cluster) -> Result<Controller<'c>> {
    cluster.create_namespace("reviewed")?;
    let admission = generator.admission(cluster)?.0;
    for family in Choice::FAMILIES {
        family.install(cluster, &generator.sandbox, "Enforce")?;
    }
    for (policies, query, count) in
        [(include_str!("validating.yaml"), "?dryRun=All", REVIEWS), (include_str!("mutating.yaml"), "", STORED)]
    {
        cluster.install(policies)?;
        let tally = create_pods(generator, cluster, &format!("/api/v1/namespaces/reviewed/pods{query}"), count)?;
        ensure!(tally.denied == count / 10, "wrong answers: {tally:?}");
    }
    Ok(admission)
}

pub(super) fn create_pods(generator: &Generator, cluster: &Cluster, path: &str, count: usize) -> Result<Tally> {
    generator.save("pods", (0..500).map(pod))?;
    let (server, length) = (&Server::of(cluster)?, Length::Requests(count));
    generator.send(Load { server, path, bodies: "pods", connections: 4, length })
}

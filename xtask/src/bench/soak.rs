//! `cargo xtask bench soak`: all four controllers under churn, in which no name is used twice.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use ephor_e2e::{Binaries, CONTROLLERS, Cluster, Controller, eventually, example, text};

use super::{MEBIBYTE, create_team, install_example};

const ROUND: Duration = Duration::from_secs(6);
const PODS_A_ROUND: usize = 10;
/// A namespace is deleted this many rounds after it was made.
const LIFETIME: usize = 10;
/// The first part of the run warms caches up. The last is compared with the second.
const PARTS: u32 = 4;
const MOST_GROWTH_MEBIBYTES: f64 = 2.0;
const SOURCE: &str = "pull-secret";
const DENIAL: &str = "must not be privileged";

pub(super) fn run(binaries: &Binaries, length: Duration) -> Result<()> {
    let cluster = Cluster::start_with(binaries)?;
    let controllers = [cluster.admission(&[])?, cluster.background(&[])?, cluster.cleanup(&[])?, cluster.reports(&[])?];
    soak(&cluster, &controllers, length).inspect_err(|_| eprint!("{}", cluster.logs()))
}

fn soak(cluster: &Cluster, controllers: &[Controller; 4], length: Duration) -> Result<()> {
    for file in ["secret-sync/role.yaml", "secret-sync/source.yaml", "finished-pods/role.yaml"] {
        cluster.apply(&example(file)?)?;
    }
    for name in ["secret-sync", "namespace-quota", "team-label", "default-seccomp", "no-privileged"] {
        install_example(cluster, name)?;
    }
    let privileged = example("no-privileged/bad.yaml")?;
    eventually("a denial", || cluster.dry_run(&privileged)?.assert_refused(DENIAL))?;

    println!("Mean anonymous MiB in each part of the run.\n\nRounds  {}", CONTROLLERS.join("  "));
    let (mut rounds, mut parts) = (0, [[0.0; 4]; PARTS as usize]);
    for means in &mut parts {
        let (end, first, mut sums) = (Instant::now() + length / PARTS, rounds, [0.0; 4]);
        while Instant::now() < end {
            let next = Instant::now() + ROUND;
            churn(cluster, rounds, &privileged)?;
            rounds += 1;
            sleep(next.saturating_duration_since(Instant::now()));
            for (sum, controller) in sums.iter_mut().zip(controllers) {
                *sum += controller.held_memory()? as f64 / MEBIBYTE;
            }
        }
        *means = sums.map(|sum| sum / (rounds - first) as f64);
        let cells = means.iter().zip(CONTROLLERS).map(|(mean, name)| format!("  {mean:>0$.1}", name.len()));
        println!("{rounds:>6}{}", cells.collect::<String>());
    }

    eventually("the queues to empty", || check_rest(cluster))?;
    println!("\nNo work is waiting, every Pod has its report, and every copy is current.");
    let [_, second, _, last] = parts;
    for ((early, late), name) in second.into_iter().zip(last).zip(CONTROLLERS) {
        ensure!(late - early <= MOST_GROWTH_MEBIBYTES, "{name} grew from {early:.1} to {late:.1} MiB");
    }
    Ok(())
}

/// A namespace fills and an old one goes, the source of a copy changes, and an audit policy is replaced.
fn churn(cluster: &Cluster, round: usize, privileged: &str) -> Result<()> {
    let team = cluster.in_namespace(&create_team(cluster, round)?);
    eventually("the default ServiceAccount", || team.get("ServiceAccount", "default"))?;
    for number in 0..PODS_A_ROUND {
        let labels = if number % 2 == 0 { "{team: a}" } else { "{cleanup.kyverno.io/ttl: 10s}" };
        let (metadata, image) = (format!("{{name: pod-{round}-{number}, labels: {labels}}}"), format!("app:{round}"));
        let spec = format!("{{containers: [{{name: app, image: '{image}'}}]}}");
        team.create(&format!("{{apiVersion: v1, kind: Pod, metadata: {metadata}, spec: {spec}}}"))?
            .assert_accepted()?;
    }
    team.create(privileged)?.assert_refused(DENIAL)?;
    let rotated = format!(r#"stringData: {{.dockerconfigjson: '{{"auths": {{"r{round}.test": {{}}}}}}'}}"#);
    cluster.patch("Secret", SOURCE, &rotated)?.assert_accepted()?;
    if round.is_multiple_of(LIFETIME) {
        cluster
            .apply(&example("team-label/policy.yaml")?.replace("name: team-label", &format!("name: audit-{round}")))?;
    }
    if let Some(old) = round.checked_sub(LIFETIME) {
        cluster.delete("Namespace", &format!("team-{old}"))?.assert_accepted()?;
        if old.is_multiple_of(LIFETIME) {
            cluster.delete("ValidatingPolicy", &format!("audit-{old}"))?.assert_accepted()?;
        }
    }
    Ok(())
}

fn check_rest(cluster: &Cluster) -> Result<()> {
    let everywhere = cluster.in_namespace("");
    for kind in ["UpdateRequest", "EphemeralReport"] {
        let waiting = everywhere.list(kind)?.len();
        ensure!(waiting == 0, "{waiting} of kind {kind} are left");
    }
    let source = cluster.get("Secret", SOURCE)?;
    for namespace in cluster.list("Namespace")?.iter().map(|it| text(it, "/metadata/name")) {
        if !namespace.starts_with("team-") {
            continue;
        }
        let team = cluster.in_namespace(namespace);
        ensure!(team.get("Secret", SOURCE)?.get("data") == source.get("data"), "the copy in {namespace} is stale");
        let pods = team.list("Pod")?;
        ensure!(pods.len() == PODS_A_ROUND / 2, "{namespace} has {} Pods, so a TTL is overdue", pods.len());
        pods.iter().try_for_each(|pod| team.report_on(pod).map(drop))?;
    }
    Ok(())
}

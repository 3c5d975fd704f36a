//! `cargo xtask demo`: applies `examples/` to a throw-away cluster, and shows what Ephor makes of them.

mod generation;
#[cfg(test)]
mod tests;

use anyhow::{Context, Result, ensure};
use ephor_e2e::{Cluster, Controller, eventually, example, text};
use serde_json::Value;

const EXAMPLES: [&str; 3] = ["pinned-images", "team-label", "exception"];
const VIEWER: &str = "{ui: {enabled: true}, plugin: {kyverno: {enabled: true}}, metrics: {enabled: true}}";

pub(crate) fn run(keep: bool) -> Result<()> {
    println!("Building Ephor, and starting etcd, an API server and a controller manager");
    let cluster = Cluster::start()?;
    println!("Starting ephor-admission, ephor-reports, ephor-background and ephor-cleanup");
    let _controllers = start_controllers(&cluster)?;
    play(&cluster)?;
    if keep {
        let (viewer, exports) = (cluster.viewer(VIEWER)?, exports(&cluster)?);
        println!("\nThe report viewer is at {}/", viewer.address());
        println!("\nThe cluster stays up until Ctrl-C. For kubectl and ephor in another terminal:\n\n  {exports}");
        loop {
            std::thread::park();
        }
    }
    Ok(())
}

/// A line for a shell.
fn exports(cluster: &Cluster) -> Result<String> {
    let programs = [cluster.ephor()?, cluster.kubectl()?];
    let path = std::env::join_paths(programs.iter().filter_map(|program| program.parent()))?;
    Ok(format!(r#"export KUBECONFIG="{}" PATH="{}:$PATH""#, cluster.kubeconfig().display(), path.display()))
}

fn start_controllers(cluster: &Cluster) -> Result<[Controller<'_>; 4]> {
    Ok([cluster.admission(&[])?, cluster.reports(&[])?, cluster.background(&[])?, cluster.cleanup(&[])?])
}

fn play(cluster: &Cluster) -> Result<()> {
    let played = [show, generation::show, show_cleanup].iter().try_for_each(|part| part(cluster));
    played.inspect_err(|_| eprint!("{}", cluster.logs()))
}

fn show(cluster: &Cluster) -> Result<()> {
    println!("\nPolicies");
    let policies = EXAMPLES.map(|folder| format!("{folder}/policy.yaml"));
    for path in ["exception/exception.yaml".into()].into_iter().chain(policies) {
        cluster.install(&example(&path)?)?;
        println!("  examples/{path:<25}  ready");
    }

    println!("\nPods");
    let mut admitted = Vec::new();
    for path in EXAMPLES.iter().flat_map(|folder| ["good", "bad"].map(|pod| format!("{folder}/{pod}.yaml"))) {
        let reply = cluster.create(&example(&path)?)?;
        if reply.status == 201 {
            admitted.push(reply.assert_accepted()?);
            println!("  examples/{path:<25}  admitted");
        } else {
            let denial = "denied the request: ";
            let message = reply.assert_refused(denial)?;
            println!("  examples/{path:<25}  denied: {}", message.rsplit(denial).next().unwrap_or_default());
        }
    }

    println!("\nPolicyReports");
    print_row(["POD", "POLICY", "RESULT", "MESSAGE"]);
    for pod in &admitted {
        for result in eventually("a full report", || results(cluster, pod))? {
            let outcome = text(&result, "/result");
            let message = if outcome == "pass" { "" } else { text(&result, "/message") };
            print_row([text(pod, "/metadata/name"), text(&result, "/policy"), outcome, message]);
        }
    }
    Ok(())
}

fn show_cleanup(cluster: &Cluster) -> Result<()> {
    for file in ["role", "claims", "policy"] {
        cluster.apply(&example(&format!("orphaned-claim/{file}.yaml"))?)?;
    }
    let claims = || -> Result<Vec<String>> {
        let claims = cluster.in_namespace("previews").list("PersistentVolumeClaim")?;
        Ok(claims.iter().map(|claim| text(claim, "/metadata/name").into()).collect())
    };
    println!("\nPersistentVolumeClaims, with examples/orphaned-claim/policy.yaml");
    println!("  before its run  {}", claims()?.join(", "));
    let run_now = "metadata: {annotations: {kyverno.io/reconcile: demo}}";
    cluster.patch("DeletingPolicy", "orphaned-claims", run_now)?.assert_accepted()?;
    eventually("the orphaned claim to go", || {
        let left = claims()?;
        ensure!(left == ["mounted"], "the claims are {left:?}");
        println!("  after its run   {}", left.join(", "));
        Ok(())
    })
}

/// Fails until the Pod's report has a result from each example's policy.
fn results(cluster: &Cluster, pod: &Value) -> Result<Vec<Value>> {
    let report = cluster.report_on(pod)?;
    let results = report.get("results").and_then(Value::as_array).context("it has no results")?;
    ensure!(results.len() == EXAMPLES.len(), "it has {} results", results.len());
    Ok(results.clone())
}

fn print_row([pod, policy, result, message]: [&str; 4]) {
    println!("{}", format!("  {pod:<12}  {policy:<15}  {result:<6}  {message}").trim_end());
}

//! `cargo xtask bench admission`: dry-run creates of Pods with no webhook, with one that does nothing, and with Ephor.
//!
//! Each has a namespace of its own, so their loads can take turns, and a slow minute of the machine slows them all.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use ephor_bench::{pod, review};
use ephor_e2e::{Binaries, Cluster, text};
use serde_json::{Value, json};

use super::load::{Generator, Length, Load, Server, WEBHOOKS};
use super::policies::Choice;
use super::{MEBIBYTE, cpu_at_rest, show};

const ROUNDS: usize = 8;
const TURN: Length = Length::Seconds(1);
const VARIETY: usize = 500;

/// The turns of one load, added up.
#[derive(Default)]
struct Sum {
    answers: f64,
    seconds: f64,
    cpu: Duration,
}

struct Contender<'a> {
    load: Load<'a>,
    /// The clock of the processes that are measured.
    cpu: &'a dyn Fn() -> Result<Duration>,
    denies: bool,
}

pub(super) fn run(binaries: &Binaries, policies: &Choice) -> Result<()> {
    let (generator, cluster) = (Generator::new(binaries)?, Cluster::start_with(binaries)?);
    let selector = json!({"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "default"}}});
    let settings = json!({"data": {"webhooks": selector.to_string()}}).to_string();
    cluster.in_namespace("kyverno").patch("ConfigMap", "kyverno", &settings)?.assert_accepted()?;
    let [bare, limit, policed] = ["bare", "limit", "default"]
        .map(|name| cluster.create_namespace(name).map(|_| format!("/api/v1/namespaces/{name}/pods?dryRun=All")));
    let (bare, limit, policed) = (bare?, limit?, policed?);

    let (idler, idlers_server) = generator.allow_all(&cluster, "limit", &policies.webhook_conditions())?;
    let (admission, webhook) = generator.admission(&cluster)?;
    let (background, cleanup, reports) = (cluster.background(&[])?, cluster.cleanup(&[])?, cluster.reports(&[])?);
    let controllers = [&admission, &background, &cleanup, &reports];
    show("Policies on Pods", policies.install(&cluster, &generator.sandbox, "Enforce")? as f64);
    cpu_at_rest(&controllers)?;
    let held = controllers.iter().map(|controller| controller.held_memory()).sum::<Result<u64>>()?;
    show("Idle: anonymous MiB of all controllers", held as f64 / MEBIBYTE);

    generator.save("pods", (0..VARIETY).map(pod))?;
    generator.save("reviews", (0..VARIETY).map(|number| review(&pod(number))))?;
    let (api_server, own_path) = (Server::of(&cluster)?, path_for_pods(&cluster)?);
    let create = |path| Load { server: &api_server, path, bodies: "pods", connections: 16, length: TURN };
    let direct = |server, path| Load { server, path, bodies: "reviews", connections: 64, length: TURN };
    let (of_idler, of_ephor) = (|| idler.cpu_time(), || controllers.iter().map(|it| it.cpu_time()).sum());
    let [bare, limit, engine, direct_limit, direct_engine] = take_turns(
        &generator,
        [
            Contender { load: create(&bare), cpu: &|| cluster.api_server_cpu_time(), denies: false },
            Contender { load: create(&limit), cpu: &of_idler, denies: false },
            Contender { load: create(&policed), cpu: &of_ephor, denies: true },
            Contender { load: direct(&idlers_server, "/"), cpu: &of_idler, denies: false },
            Contender { load: direct(&webhook, &own_path), cpu: &of_ephor, denies: true },
        ],
    )?;

    show("No webhook: creates a second", bare.rate());
    show("No webhook: the API server's CPU a create, µs", bare.micros());
    show("Allow-all: rate ÷ rate with no webhook", limit.rate() / bare.rate());
    show("Ephor: rate ÷ rate with no webhook", engine.rate() / bare.rate());
    show("Ephor: rate ÷ rate with allow-all", engine.rate() / limit.rate());
    for (name, sum) in
        [("Allow-all", limit), ("Ephor", engine), ("Allow-all, direct", direct_limit), ("Ephor, direct", direct_engine)]
    {
        show(&format!("{name}: CPU a request, µs"), sum.micros());
        show(&format!("{name}: CPU a request, in creates"), sum.micros() / bare.micros());
    }
    show("Admission: peak resident MiB", admission.peak_memory()? as f64 / MEBIBYTE);
    Ok(())
}

/// A first round warms everything up, and does not count.
fn take_turns<const N: usize>(generator: &Generator, contenders: [Contender<'_>; N]) -> Result<[Sum; N]> {
    let mut sums = std::array::from_fn(|_| Sum::default());
    for round in 0..=ROUNDS {
        for (Contender { load, cpu, denies }, sum) in contenders.iter().zip(&mut sums) {
            let before = cpu()?;
            let tally = generator.send(*load)?;
            // Every tenth Pod breaks a rule.
            let expected = if *denies { tally.answers() / 10 } else { 0 };
            ensure!(tally.undecided == 0 && tally.denied == expected, "wrong answers from {}: {tally:?}", load.path);
            if round > 0 {
                sum.answers += tally.answers() as f64;
                sum.seconds += tally.seconds;
                sum.cpu += cpu()? - before;
            }
        }
    }
    Ok(sums)
}

fn path_for_pods(cluster: &Cluster) -> Result<String> {
    let configuration = cluster.get(WEBHOOKS, "kyverno-resource-validating-webhook-cfg")?;
    let webhooks = configuration.get("webhooks").and_then(Value::as_array).into_iter().flatten();
    let on_pods: Vec<_> = webhooks.filter(|webhook| webhook.to_string().contains(r#""pods""#)).collect();
    ensure!(on_pods.len() == 1, "{} webhooks see Pods", on_pods.len());
    let url = on_pods.first().map(|webhook| text(webhook, "/clientConfig/url")).unwrap_or_default();
    Ok(format!("/{}", url.splitn(4, '/').nth(3).context("the webhook has no path")?))
}

impl Sum {
    fn rate(&self) -> f64 {
        self.answers / self.seconds
    }

    fn micros(&self) -> f64 {
        self.cpu.as_secs_f64() * 1e6 / self.answers
    }
}

//! Alerts, OTLP, and metrics over TLS. The dashboard is tested with the demo.

use std::process::Command;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use ephor_e2e::{Sandbox, Story, eventually, example};
use parking_lot::Mutex;
use tokio::net::{TcpListener, TcpStream};

use crate::chart::render_chart;

#[test]
#[ignore = "needs promtool"]
fn each_alert_fires_when_it_should_and_only_then() -> Result<()> {
    let objects = render_chart("ephor", "kyverno", "{crds: {install: false}, prometheusRule: {enabled: true}}")?;
    let rule =
        objects.iter().find(|object| object["kind"] == "PrometheusRule").context("there is no PrometheusRule")?;
    let (sandbox, cases) = (Sandbox::new()?, include_str!("alerts.yaml"));
    sandbox.write("rules.yaml", &rule["spec"].to_string())?;
    let status = Command::new("promtool").args(["test", "rules"]).arg(sandbox.write("cases.yaml", cases)?).status()?;
    assert!(status.success());
    for alert in rule["spec"]["groups"][0]["rules"].as_array().unwrap() {
        assert!(cases.contains(alert["alert"].as_str().unwrap()), "{} has no case", alert["alert"]);
    }
    Ok(())
}

/// Answers each gRPC call, and keeps its method followed by its message.
async fn collect(stream: TcpStream, calls: Arc<Mutex<Vec<String>>>) -> Result<()> {
    let mut connection = h2::server::handshake(stream).await?;
    while let Some((request, mut respond)) = connection.accept().await.transpose()? {
        let calls = Arc::clone(&calls);
        tokio::spawn(async move {
            let (mut call, mut body) = (request.uri().path().as_bytes().to_vec(), request.into_body());
            while let Some(data) = body.data().await.transpose()? {
                body.flow_control().release_capacity(data.len())?;
                call.extend(data);
            }
            calls.lock().push(String::from_utf8_lossy(&call).into());
            respond.send_response(http::Response::builder().header("grpc-status", "0").body(())?, true)?;
            anyhow::Ok(())
        });
    }
    Ok(())
}

#[test]
fn metrics_and_traces_reach_a_collector_and_metrics_are_served_over_tls() -> Result<()> {
    let cluster = Story::begin()?;
    let (runtime, calls) = (tokio::runtime::Runtime::new()?, Arc::<Mutex<Vec<String>>>::default());
    let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0"))?;
    let (port, collected) = (listener.local_addr()?.port(), Arc::clone(&calls));
    runtime.spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            tokio::spawn(collect(stream, Arc::clone(&collected)));
        }
    });
    let flags = format!(
        "--otelConfig=grpc --otelCollector=127.0.0.1:{port} --enableTracing --tracingAddress=127.0.0.1 \
         --tracingPort={port} --metricsTLSSecretName=metrics-pair"
    );
    let admission = cluster.admission(&flags.split(' ').collect::<Vec<_>>())?;
    cluster.install(&example("pinned-images/policy.yaml")?)?;
    eventually("a denial", || cluster.dry_run(&example("pinned-images/bad.yaml")?)?.assert_denied_by("pinned-images"))?;

    assert!(admission.metrics()?.contains("kyverno_validating_policy_results_total{"));
    for words in [
        ["MetricsService/Export", "kyverno_validating_policy_results", "pinned-images", &admission.name],
        ["TraceService/Export", "policy.results", "pinned-images", "/vpol"],
    ] {
        eventually(words[0], || {
            ensure!(calls.lock().iter().any(|call| words.iter().all(|word| call.contains(word))));
            Ok(())
        })?;
    }
    Ok(())
}

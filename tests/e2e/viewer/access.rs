//! Who gets the pages, and when.

use std::io::{Write, read_to_string};
use std::net::TcpStream;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use ephor_e2e::{Binaries, Objects, Sandbox, Story, Viewer, build, eventually, free_port};

const BROWSER: (&str, &str) = ("Accept", "text/html");

fn report(namespace: &Objects, resource: &str) -> Result<()> {
    let results = format!("[{{source: scanner, policy: {resource}-rule, result: fail, message: {resource} fails}}]");
    let report = format!(
        "{{apiVersion: wgpolicyk8s.io/v1alpha2, kind: PolicyReport, metadata: {{name: r}},
          scope: {{kind: Pod, name: {resource}}}, results: {results}}}"
    );
    namespace.apply(&report).map(drop)
}

fn page_says(viewer: &Viewer<'_>, status: u16, words: &str) -> Result<String> {
    eventually(words, || {
        let reply = viewer.ask(&[BROWSER], "/results", "")?;
        ensure!(reply.status == status && reply.body.contains(words), "{reply:?}");
        Ok(reply.body)
    })
}

#[test]
fn behind_a_proxy_a_person_sees_what_rbac_lets_them_read() -> Result<()> {
    let cluster = Story::begin()?;
    let (own, other) = (cluster.scratch_namespace()?, cluster.scratch_namespace()?);
    report(&own, "storefront")?;
    report(&other, "payroll")?;
    own.apply(
        "{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: shop},
          roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: view},
          subjects: [{apiGroup: rbac.authorization.k8s.io, kind: Group, name: shop}]}",
    )?;
    let viewer =
        cluster.viewer("{ui: {enabled: true, proxy: {enabled: true}}, basicAuth: {username: a, password: b}}")?;
    let (credentials, ann) = (("Authorization", "Basic YTpi"), ("X-Forwarded-User", "ann"));
    for (headers, reason) in [
        (&[ann][..], "password"),
        (&[ann, ("Authorization", "Basic YTpj")], "password"),
        (&[credentials], "X-Forwarded-User"),
        (&[credentials, ann, ("X-Forwarded-User", "root")], "X-Forwarded-User"),
    ] {
        viewer.ask(headers, "/results", "")?.assert_refused(reason)?;
    }

    let ask = |groups, path: &str| viewer.ask(&[credentials, ann, ("X-Forwarded-Groups", groups)], path, "");
    let everything = ask("system:masters", "/results?q=payroll")?.body;
    let foreign = everything.split('"').find(|part| part.starts_with("/resource?")).context("no link")?;
    for path in [foreign, &format!("/namespace?namespace={}", other.namespace), "/policy?policy=payroll-rule"] {
        assert_eq!([ask("system:masters", path)?.status, ask("staff, shop", path)?.status], [200, 404], "{path}");
    }
    for path in ["/", "/results", "/policies", "/?format=csv", "/results?format=json", "/policies?format=html"] {
        let (member, stranger) = (ask("staff, shop", path)?.body, ask("staff", path)?.body);
        assert!(member.contains("storefront") && !member.contains("payroll"), "{path}");
        assert!(!stranger.contains("storefront") && !stranger.contains("payroll"), "{path}");
    }
    assert!(ask("shop", "/")?.body.contains("1 result on 1 resource in 1 namespace"));
    Ok(())
}

#[test]
fn missing_or_stale_data_is_called_so() -> Result<()> {
    let cluster = Story::begin()?;
    report(&cluster.scratch_namespace()?, "storefront")?;
    let mut viewer = cluster.viewer("ui: {enabled: true}")?;
    let binding = viewer.objects.iter().find(|object| object["kind"] == "ClusterRoleBinding");
    let binding = binding.context("the chart has no ClusterRoleBinding")?.clone();
    cluster.delete("ClusterRoleBinding", ephor_e2e::text(&binding, "/metadata/name"))?.assert_accepted()?;
    eventually("the rights to go", || {
        let account =
            format!("--as=system:serviceaccount:policy-reporter:{}", ephor_e2e::text(&binding, "/subjects/0/name"));
        ensure!(cluster.run("kubectl", &["auth", "can-i", "list", "pods", &account]).is_err());
        Ok(())
    })?;
    viewer.restart()?;
    let page = page_says(&viewer, 503, "policyreports.wgpolicyk8s.io is forbidden")?;
    assert!(page.contains("Nothing is shown until every report has been read"));
    for path in ["/ready", "/results?format=csv"] {
        viewer.get(path)?.assert_refused("still reading")?;
    }

    cluster.apply(&binding.to_string())?;
    page_says(&viewer, 200, "storefront fails")?;
    cluster.stop_api_server();
    assert!(page_says(&viewer, 200, "Results may be out of date")?.contains("storefront fails"));
    Ok(())
}

#[test]
fn the_command_line_serves_the_pages_to_localhost_only() -> Result<()> {
    let cluster = Story::begin()?;
    report(&cluster.scratch_namespace()?, "storefront")?;
    let (sandbox, port) = (Sandbox::new()?, free_port()?);
    let mut command = Command::new(&build(&sandbox, &Binaries::for_tests(), &["ephor"])?["ephor"]);
    command.args(["ui", &format!("--port={port}")]).env("KUBECONFIG", cluster.kubeconfig());
    let _viewer = sandbox.start("ui", &mut command)?;
    let get = |host: &str| -> Result<String> {
        let mut stream = TcpStream::connect(("127.0.0.1", port))?;
        stream.write_all(format!("GET /results HTTP/1.0\r\nHost: {host}:{port}\r\n\r\n").as_bytes())?;
        Ok(read_to_string(stream)?)
    };
    eventually("the page", || {
        ensure!(get("localhost")?.contains("storefront fails"));
        Ok(())
    })?;
    assert!(get("rebound.example")?.starts_with("HTTP/1.0 421"));
    Ok(())
}

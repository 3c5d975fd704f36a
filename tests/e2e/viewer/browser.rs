//! The pages in a real browser, with the results of the real controllers.

use anyhow::{Result, ensure};
use ephor_e2e::{Browser, Story, eventually};
use serde_json::json;

const MARKUP: &str = "<img src=x onerror=document.title=1><b>no</b>";
const POLICIES: &str = r#"
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: classic-team}
spec:
  rules:
    - name: team
      match: {any: [{resources: {kinds: [Pod], namespaces: ["scratch-*"]}}]}
      validate: {message: "MARKUP", pattern: {metadata: {labels: {team: "?*"}}}}
---
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata: {name: cel-team}
spec:
  validationActions: [Audit]
  matchConditions: [{name: own, expression: "request.namespace.startsWith('scratch-')"}]
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE, UPDATE]}]
  validations: [{expression: "has(object.metadata.labels.team)", message: "MARKUP"}]
---
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata: {name: no-maps}
spec:
  matchConstraints:
    objectSelector: {matchLabels: {viewed: "yes"}}
    resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [configmaps], operations: [CREATE]}]
  validations: [{expression: "false", message: "MARKUP"}]
"#;

fn deployment(name: &str) -> String {
    let labels = "labels: {viewed: 'yes'}";
    format!(
        "{{apiVersion: apps/v1, kind: Deployment, metadata: {{name: {name}, {labels}}}, spec: {{selector: {{matchLabels: {{viewed: 'yes'}}}},
          template: {{metadata: {{{labels}}}, spec: {{containers: [{{name: a, image: a}}]}}}}}}}}"
    )
}

/// Reloads the page until an element shows this.
fn see(browser: &Browser, selector: &str, expected: &str) -> Result<()> {
    eventually(&format!("{selector} to show {expected:?}"), || {
        let shown = browser.text(selector).unwrap_or_default().split_whitespace().collect::<Vec<_>>().join(" ");
        ensure!(shown.contains(expected) || browser.reload().map(|()| false)?, "it shows {shown}");
        Ok(())
    })
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn a_failure_is_found_exempted_and_then_skipped() -> Result<()> {
    let cluster = Story::begin()?;
    let flags = ["--enablePolicyException", "--exceptionNamespace=*"];
    let (_admission, _reports) = (cluster.admission(&flags)?, cluster.reports(&flags)?);
    let namespace = cluster.scratch_namespace()?;
    cluster.install(&POLICIES.replace("MARKUP", MARKUP))?;
    namespace.apply(&[deployment("web"), deployment("web-admin")].join("\n---\n"))?;
    let map = "{apiVersion: v1, kind: ConfigMap, metadata: {name: refused, labels: {viewed: 'yes'}}}";
    eventually("the policy", || namespace.dry_run(map)?.assert_denied_by("no-maps"))?;
    namespace.create(map)?.assert_denied_by("no-maps")?;
    let viewer = cluster.viewer("ui: {enabled: true, basePath: /reports}")?;
    let (browser, home) = (Browser::start()?, format!("{}/reports/", viewer.address()));

    for (policy, failures, api) in [("classic-team", 4, "kyverno.io/v2"), ("cel-team", 3, "policies.kyverno.io/v1")] {
        browser.open(&home)?;
        see(&browser, ".tile.fail", &format!("Fail {failures}"))?;
        browser.click(&format!("//a[span = '{policy}']"))?;
        see(&browser, "tbody .message", MARKUP)?;
        browser.click("//tr[td/a = 'web']//a[. = 'Exempt']")?;
        browser.click("//button[. = 'Copy']")?;
        let exception = eventually("the clipboard", || {
            let copied = browser.clipboard()?;
            ensure!(copied.starts_with(&format!("apiVersion: {api}\nkind: PolicyException\n")), "it holds {copied}");
            Ok(copied)
        })?;
        namespace.apply(&exception)?;

        browser.click(&format!("//a[. = '{policy}']"))?;
        see(&browser, "tbody tr:last-child", "skip web Deployment")?;
        see(&browser, "tbody tr:first-child", "fail web-admin Deployment")?;
    }
    for (section, expected) in [
        ("Exceptions", "1 result Deployment web in"),
        ("Ready to enforce", "cel-team ValidatingPolicy Would block 1 workload"),
        ("Blocked", &format!("no-maps {MARKUP}")),
    ] {
        browser.click(&format!("//nav/a[. = '{section}']"))?;
        see(&browser, "tbody", expected)?;
    }

    browser.open(&home)?;
    browser.press(Browser::TAB)?;
    see(&browser, ":focus", "Skip to the content")?;
    browser.press(&["/admin", Browser::ENTER].concat())?;
    eventually("the search", || {
        ensure!(browser.evaluate("location.pathname + location.search")? == "/reports/results?q=admin");
        Ok(())
    })?;
    see(&browser, ".heading", "2 of 4 results")?;

    let background = || browser.evaluate("getComputedStyle(document.body).backgroundColor");
    let light = background()?;
    browser.click("//button[@id = 'theme']")?;
    browser.reload()?;
    assert_ne!(background()?, light);

    browser.resize(360)?;
    let links =
        browser.evaluate("[...document.querySelectorAll('.top nav a, tbody tr:first-child a')].map(a => a.href)")?;
    for link in links.as_array().into_iter().flatten() {
        browser.open(ephor_e2e::text(link, ""))?;
        let overflow = "document.documentElement.scrollWidth - document.documentElement.clientWidth";
        assert_eq!(
            browser.evaluate(&format!("[{overflow}, document.querySelector('main img, main b')]"))?,
            json!([0, null]),
            "{link}"
        );
    }
    assert_eq!(browser.errors()?, json!([]));
    Ok(())
}

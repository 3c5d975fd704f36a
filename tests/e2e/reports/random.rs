//! Whatever changes and whatever breaks, reports end up as `ephor apply --cluster` computes them from nothing.

use std::collections::{BTreeMap, BTreeSet};

use ephor_e2e::Cluster;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::*;

const SEED: u64 = 1;
const CHANGES_A_ROUND: usize = 20;

/// Each `$` is a random size. The names are the same for every draw, so a draw may edit what an earlier one made.
const RULES: [(&str, &str); 6] = [
    (
        "ValidatingPolicy",
        r#"{apiVersion: policies.kyverno.io/v1, kind: ValidatingPolicy, metadata: {name: rule}, spec: {
            validationActions: [Audit], validations: [{expression: "object.data.size == '$'", message: wrong}],
            matchConstraints: {objectSelector: {matchLabels: {audited: "yes"}},
                resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [configmaps], operations: [CREATE]}]}}}"#,
    ),
    (
        "ClusterPolicy",
        r#"{apiVersion: kyverno.io/v1, kind: ClusterPolicy, metadata: {name: rule}, spec: {rules: [{name: $,
            match: {resources: {kinds: [ConfigMap], selector: {matchLabels: {audited: "yes"}},
                namespaceSelector: {matchExpressions: [{key: size, operator: NotIn, values: [$]}]}}},
            validate: {pattern: {data: {size: $}}}}]}}"#,
    ),
    (
        "Policy",
        r#"{apiVersion: kyverno.io/v1, kind: Policy, metadata: {name: rule, namespace: HOME}, spec: {rules: [{name: same,
            match: {resources: {kinds: [ConfigMap], selector: {matchLabels: {audited: "yes"}}}},
            exclude: {resources: {names: [$-*]}},
            context: [{name: model, configMap: {name: model, namespace: HOME}}],
            validate: {pattern: {data: {size: "{{ model.data.size }}"}}}}]}}"#,
    ),
    (
        "NamespacedValidatingPolicy",
        r#"{apiVersion: policies.kyverno.io/v1, kind: NamespacedValidatingPolicy, metadata: {name: rule, namespace: HOME},
            spec: {validationActions: [Audit], validations: [{expression: "object.data.size != '$'", message: wrong}],
            matchConstraints: {objectSelector: {matchLabels: {audited: "yes"}},
                resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [configmaps], operations: [CREATE]}]}}}"#,
    ),
    (
        "PolicyException.policies.kyverno.io",
        r#"{apiVersion: policies.kyverno.io/v1, kind: PolicyException, metadata: {name: rule, namespace: HOME}, spec: {
            policyRefs: [{kind: ValidatingPolicy, name: rule}],
            matchConditions: [{name: c, expression: "object.metadata.name.startsWith('$')"}]}}"#,
    ),
    (
        "PolicyException.kyverno.io",
        r#"{apiVersion: kyverno.io/v2, kind: PolicyException, metadata: {name: rule, namespace: HOME}, spec: {
            exceptions: [{policyName: rule, ruleNames: ["*"]}, {policyName: HOME/rule, ruleNames: [same]}],
            match: {any: [{resources: {kinds: [ConfigMap], names: [$-*]}}]}}}"#,
    ),
];

struct Tenants {
    random: StdRng,
    namespaces: [Objects; 2],
    /// The policies and exceptions that exist, by kind.
    rules: BTreeMap<&'static str, String>,
}

impl Tenants {
    fn size(&mut self) -> &'static str {
        ["small", "medium", "large"][self.random.random_range(0..3)]
    }

    fn set_rule(&mut self, (kind, template): (&'static str, &str)) -> Result<()> {
        let yaml = template.replace('$', self.size()).replace("HOME", &self.namespaces[0].namespace);
        self.namespaces[0].apply(&yaml)?;
        self.rules.insert(kind, yaml);
        Ok(())
    }

    fn set_model(&self, size: &str) -> Result<()> {
        let model = format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: model}}, data: {{size: {size}}}}}");
        self.namespaces[0].apply(&model).map(drop)
    }

    fn change(&mut self) -> Result<()> {
        let namespace = self.namespaces[self.random.random_range(0..2)].clone();
        let (name, size) = (format!("{}-{}", self.size(), self.random.random_range(0..2)), self.size());
        let rule = RULES[self.random.random_range(0..RULES.len())];
        let labels = |labels: &str| format!("metadata: {{labels: {{{labels}}}}}");
        match self.random.random_range(0..16) {
            0..7 => audited(&namespace, &name, size).map(drop),
            7 => namespace.delete("ConfigMap", &name).map(drop),
            8 => namespace.patch("ConfigMap", &name, &labels("audited: null")).map(drop),
            9 | 10 => namespace.patch("Namespace", &namespace.namespace, &labels(&format!("size: {size}"))).map(drop),
            11 => self.set_model(size),
            // The command line needs one policy at least.
            12 if rule.0 != "ValidatingPolicy" => {
                self.rules.remove(rule.0);
                self.namespaces[0].delete(rule.0, "rule").map(drop)
            }
            _ => self.set_rule(rule),
        }
    }

    fn change_much(&mut self) -> Result<()> {
        (0..CHANGES_A_ROUND).try_for_each(|_| self.change())
    }

    fn check(&self, cluster: &Cluster, after: &str) -> Result<()> {
        let rules = self.rules.values().cloned().collect::<Vec<_>>().join("\n---\n");
        let flags = ["--cluster", "--exceptions-within-policies", "--policy-report", "--output-format=json"];
        let (_, output) = cluster.cli(&[&["apply", "-"], &flags[..]].concat(), &rules)?;
        let computed = output.lines().filter(|line| line.starts_with('{')).map(serde_json::from_str);
        let expected = findings(&computed.collect::<Result<Vec<Value>, _>>()?);
        ensure!(!expected.is_empty(), "ephor apply found nothing: {output}");
        eventually(&format!("true reports after {after}"), || {
            let found = findings(
                &[self.namespaces[0].list("PolicyReport")?, self.namespaces[1].list("PolicyReport")?].concat(),
            );
            let (missing, extra) = (expected.difference(&found), found.difference(&expected));
            ensure!(found == expected, "missing: {:#?}\nextra: {:#?}", Vec::from_iter(missing), Vec::from_iter(extra));
            Ok(())
        })
    }
}

fn findings(reports: &[Value]) -> BTreeSet<String> {
    let mut lines = BTreeSet::new();
    for report in reports {
        for result in report["results"].as_array().into_iter().flatten() {
            let subject = result.pointer("/resources/0").unwrap_or(&report["scope"]);
            let fields = ["/source", "/policy", "/rule", "/result", "/message", "/properties/exceptions"];
            let said = fields.map(|field| text(result, field)).join(" ");
            lines.insert(format!("{} {}: {said}", text(subject, "/name"), text(subject, "/uid")));
        }
    }
    lines
}

#[test]
fn reports_converge_through_restarts_and_expired_watches() -> Result<()> {
    let cluster = Story::begin()?;
    let seed = crate::setting("EPHOR_SEED", SEED)?;
    let namespaces = [cluster.scratch_namespace()?, cluster.scratch_namespace()?];
    let mut tenants = Tenants { random: StdRng::seed_from_u64(seed), namespaces, rules: BTreeMap::new() };
    tenants.set_model("small")?;
    audited(&tenants.namespaces[0], "constant", "small")?;
    RULES.into_iter().try_for_each(|rule| tenants.set_rule(rule))?;
    // It stays the leader while it is frozen, and so has to mend what it remembers.
    let mut reports = cluster.reports(&["--leaderElectionRetryPeriod=2m"])?;

    for _ in 0..3 {
        tenants.change_much()?;
        tenants.check(&cluster, "changes")?;
    }

    tenants.change_much()?;
    reports.kill();
    tenants.change_much()?;
    reports.restart()?;
    tenants.change_much()?;
    tenants.check(&cluster, "a kill")?;

    // A new API server remembers no history, so a watch from before it cannot go on.
    let lists = report_requests(&reports, &["list"])?;
    reports.freeze(|| {
        cluster.scratch_namespace()?;
        cluster.stop_api_server();
        cluster.start_api_server()?;
        tenants.change_much()
    })?;
    tenants.check(&cluster, "expired watches")?;
    eventually("a new list of the reports", || {
        ensure!(report_requests(&reports, &["list"])? > lists);
        Ok(())
    })?;

    tenants.change_much()?;
    tenants.check(&cluster, "more changes")
}

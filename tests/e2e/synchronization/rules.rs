//! Four policies that each keep one object beside every ServiceAccount `tenant` that has a label `tier`.

use serde_json::{Value, json};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Rule {
    Data,
    Clone,
    CelData,
    CelClone,
}

impl Rule {
    pub(super) const ALL: [Rule; 4] = [Rule::Data, Rule::Clone, Rule::CelData, Rule::CelClone];

    /// Of the policy, its targets and its source.
    pub(super) fn name(self) -> &'static str {
        match self {
            Rule::Data => "data",
            Rule::Clone => "clone",
            Rule::CelData => "cel-data",
            Rule::CelClone => "cel-clone",
        }
    }

    pub(super) fn clones(self) -> bool {
        matches!(self, Rule::Clone | Rule::CelClone)
    }

    pub(super) fn policy_kind(self) -> &'static str {
        if matches!(self, Rule::Data | Rule::Clone) { "ClusterPolicy" } else { "GeneratingPolicy" }
    }

    pub(super) fn target_kind(self) -> &'static str {
        if self.clones() { "Secret" } else { "ConfigMap" }
    }

    /// What a target holds in `data.value`. Eight digits are valid Base64.
    pub(super) fn value(self, revision: u32, tier: u32) -> String {
        if self.clones() { format!("{revision:08}") } else { format!("{revision}-{tier}") }
    }

    /// `revision` goes into the targets of a rule with data. `idle` changes the spec, and no target.
    pub(super) fn policy(self, sources: &str, revision: u32, idle: u32) -> Value {
        let name = self.name();
        let has_tier = json!({"matchExpressions": [{"key": "tier", "operator": "Exists"}]});
        let classic = |field: &str, content: Value| {
            let rule = json!({
                "name": name,
                "match": {"any": [{"resources": {"kinds": ["ServiceAccount"], "names": ["tenant"], "selector": has_tier}}]},
                "generate": {
                    "apiVersion": "v1", "kind": self.target_kind(), "name": name, field: content,
                    "namespace": "{{ request.object.metadata.namespace }}", "synchronize": true, "generateExisting": true,
                },
            });
            let overrides = json!([{"action": "Audit", "namespaces": [format!("idle-{idle}")]}]);
            ("kyverno.io/v1", json!({"rules": [rule], "validationFailureActionOverrides": overrides}))
        };
        let cel = |object: String| {
            let accounts = json!({
                "apiGroups": [""], "apiVersions": ["v1"], "resources": ["serviceaccounts"], "resourceNames": ["tenant"],
                "operations": ["CREATE", "UPDATE"],
            });
            let spec = json!({
                "evaluation": {"synchronize": {"enabled": true}, "generateExisting": {"enabled": true}},
                "matchConstraints": {"resourceRules": [accounts], "objectSelector": has_tier},
                "variables": [{"name": "idle", "expression": idle.to_string()}],
                "generate": [{"expression": format!("generator.Apply(object.metadata.namespace, [{object}])")}],
            });
            ("policies.kyverno.io/v1", spec)
        };
        let (api_version, spec) = match self {
            Rule::Data => {
                let value = format!("{revision}-{{{{ request.object.metadata.labels.tier }}}}");
                classic("data", json!({"data": {"value": value}}))
            }
            Rule::Clone => classic("clone", json!({"namespace": sources, "name": name})),
            Rule::CelData => cel(format!(
                "{{'apiVersion': dyn('v1'), 'kind': dyn('ConfigMap'), 'metadata': dyn({{'name': '{name}'}}), \
                 'data': dyn({{'value': '{revision}-' + string(object.metadata.labels.tier)}})}}"
            )),
            Rule::CelClone => cel(format!("resource.Get('v1', 'secrets', '{sources}', '{name}')")),
        };
        json!({"apiVersion": api_version, "kind": self.policy_kind(), "metadata": {"name": name}, "spec": spec})
    }
}

//! The policies that are measured: the restricted Pod Security set of the chart `ephor-policies`.

use std::num::NonZeroUsize;

use anyhow::{Context, Result};
use ephor_e2e::{Cluster, Sandbox, helm_template, text};
use serde_json::{Value, json};

#[derive(clap::Args)]
pub(crate) struct Choice {
    /// ClusterPolicies, in place of ValidatingPolicies
    #[arg(long)]
    classic: bool,
    /// Install each policy this many times
    #[arg(long, default_value = "1")]
    copies: NonZeroUsize,
    /// Add this many policies on Services
    #[arg(long, default_value_t = 0)]
    unmatched: usize,
    /// Give every policy the same condition for the API server to test
    #[arg(long)]
    conditions: bool,
}

impl Choice {
    pub(super) const FAMILIES: [Self; 2] = [Self::plain(false), Self::plain(true)];

    const fn plain(classic: bool) -> Self {
        Choice { classic, copies: NonZeroUsize::MIN, unmatched: 0, conditions: false }
    }

    /// `action` is `Audit` or `Enforce`. Gives the number of policies on Pods.
    pub(super) fn install(&self, cluster: &Cluster, sandbox: &Sandbox, action: &str) -> Result<usize> {
        let kind = if self.classic { "ClusterPolicy" } else { "ValidatingPolicy" };
        let values =
            json!({"podSecurityStandard": "restricted", "policyType": kind, "validationFailureAction": action});
        let chart = helm_template(sandbox, "ephor-policies", "kyverno", &values.to_string())?;
        let originals: Vec<Value> = serde_saphyr::from_multiple(&chart)?;
        let mut all: Vec<Value> = (0..self.unmatched).map(|number| self.on_services(number)).collect();
        for copy in 0..self.copies.get() {
            for original in &originals {
                all.push(self.copy_of(original, copy).context("the chart has changed its shape")?);
            }
        }
        cluster.install(&all.iter().map(|policy| format!("---\n{policy}\n")).collect::<String>())?;
        Ok(all.len() - self.unmatched)
    }

    pub(super) fn webhook_conditions(&self) -> Value {
        let condition = json!({"name": "not-storage", "expression": "request.namespace != 'storage'"});
        Vec::from_iter(self.conditions.then_some(condition)).into()
    }

    fn copy_of(&self, original: &Value, copy: usize) -> Option<Value> {
        let mut policy = original.clone();
        *policy.pointer_mut("/metadata/name")? = format!("{}-{copy}", text(original, "/metadata/name")).into();
        let holder = policy.pointer_mut(if self.classic { "/spec/webhookConfiguration" } else { "/spec" })?;
        holder.as_object_mut()?.insert("matchConditions".into(), self.webhook_conditions());
        Some(policy)
    }

    fn on_services(&self, number: usize) -> Value {
        let metadata = json!({"name": format!("port-{number}")});
        if self.classic {
            let validate = json!({"pattern": {"spec": {"ports": [{"port": format!("!{number}")}]}}});
            let rule = json!({"name": "port", "match": {"any": [{"resources": {"kinds": ["Service"]}}]}, "validate": validate});
            return json!({"apiVersion": "kyverno.io/v1", "kind": "ClusterPolicy", "metadata": metadata, "spec": {"rules": [rule]}});
        }
        let rule =
            json!({"apiGroups": [""], "apiVersions": ["v1"], "resources": ["services"], "operations": ["CREATE"]});
        let spec = json!({
            "validationActions": ["Audit"],
            "matchConstraints": {"resourceRules": [rule]},
            "validations": [{"expression": format!("object.spec.ports.all(it, it.port != {number})")}],
        });
        json!({"apiVersion": "policies.kyverno.io/v1", "kind": "ValidatingPolicy", "metadata": metadata, "spec": spec})
    }
}

//! Policy reports (`wgpolicyk8s.io`), and the ephemeral reports that feed them (`reports.kyverno.io`).

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::ObjectReference;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, OwnerReference};

kinds! {
    "wgpolicyk8s.io" / "v1alpha2",
    {
        optional {
            /// The object that the results are about.
            scope("scope"): Option<ObjectReference>,
            /// Selects the objects that the results are about, in place of scope.
            scope_selector("scopeSelector"): Option<LabelSelector>,
            /// How many results there are of each kind.
            summary("summary"): Summary,
            /// One result for each rule that applied.
            results("results"): Vec<PolicyResult>,
        }
    },
    /// What policies say about an object in a namespace.
    PolicyReport: NamespaceResourceScope "policyreports",
    /// What policies say about a cluster-scoped object.
    ClusterPolicyReport: ClusterResourceScope "clusterpolicyreports",
}

kinds! {
    "reports.kyverno.io" / "v1",
    {
        required {
            /// The results, and the object that they are about.
            spec: EphemeralReportSpec
        }
    },
    /// Results on their way into a PolicyReport.
    EphemeralReport: NamespaceResourceScope "ephemeralreports",
    /// Results on their way into a ClusterPolicyReport.
    ClusterEphemeralReport: ClusterResourceScope "clusterephemeralreports",
}

object! {
    pub struct EphemeralReportSpec {
        /// The object that the results are about.
        owner: OwnerReference = required,
        /// How many results there are of each kind.
        summary: Summary = always,
        /// One result for each rule that applied.
        results: Vec<PolicyResult>,
    }

    pub struct PolicyResult {
        /// The policy's name.
        policy: String = required,
        /// The rule's name, where the policy has rules.
        rule: String,
        /// The outcome.
        result: Option<Outcome>,
        /// What the rule said.
        message: String,
        /// The engine or policy kind that gave the result.
        source: String,
        /// The policy's category.
        category: String,
        /// The policy's severity.
        severity: Option<Severity>,
        /// Whether a failure counts as fail rather than warn.
        scored: bool,
        /// Further details.
        properties: BTreeMap<String, String>,
        /// The objects that the result is about, if the report has no scope.
        resources: Vec<ObjectReference>,
        /// Selects the objects that the result is about, in place of resources.
        resource_selector: Option<LabelSelector>,
        /// When the result was found.
        timestamp: Option<Timestamp>,
    }

    #[derive(Copy, Eq)]
    pub struct Timestamp {
        /// Seconds since the Unix epoch.
        seconds: i64 = required,
        /// Nanoseconds past that second.
        nanos: i32 = required,
    }

    #[derive(Copy, Eq)]
    pub struct Summary {
        /// Rules that were met.
        pass: usize = always,
        /// Rules that were broken.
        fail: usize = always,
        /// Unscored rules that were broken.
        warn: usize = always,
        /// Rules that could not be evaluated.
        error: usize = always,
        /// Rules that were skipped.
        skip: usize = always,
    }
}

choice! {
    pub enum Outcome {
        Pass = "pass",
        Fail = "fail",
        Warn = "warn",
        Error = "error",
        Skip = "skip",
    }

    pub enum Severity {
        Info = "info",
        Low = "low",
        Medium = "medium",
        High = "high",
        Critical = "critical",
    }
}

impl Summary {
    pub fn of(results: &[PolicyResult]) -> Self {
        let count = |outcome| results.iter().filter(|entry| entry.result == Some(outcome)).count();
        let [pass, fail, warn, error, skip] =
            [Outcome::Pass, Outcome::Fail, Outcome::Warn, Outcome::Error, Outcome::Skip].map(count);
        Summary { pass, fail, warn, error, skip }
    }
}

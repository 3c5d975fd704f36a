//! The kinds that make Pods, and the names of the rules that a classic policy derives for them.

use crate::text::cut;

/// On a classic policy, it lists the kinds that get copies.
pub const AUTOGEN_ANNOTATION: &str = "pod-policies.kyverno.io/autogen-controllers";
/// Of a rule for Pods, of its copy for most workloads, and of its copy for CronJobs.
pub const RULE_PREFIXES: [&str; 3] = ["", USUAL.rule_prefix, CRON_JOB.rule_prefix];
/// The name of a copy is cut to this many bytes.
pub const LONGEST_RULE: usize = 63;

/// A place where workloads keep their Pod template.
#[derive(Debug, PartialEq, Eq)]
pub struct Layout {
    pub template: &'static [&'static str],
    pub rule_prefix: &'static str,
}

pub const USUAL: Layout = Layout { template: &["spec", "template"], rule_prefix: "autogen-" };
pub const CRON_JOB: Layout =
    Layout { template: &["spec", "jobTemplate", "spec", "template"], rule_prefix: "autogen-cronjob-" };

/// Each is in version `v1` of its group.
#[derive(Debug)]
pub struct Workload {
    pub group: &'static str,
    pub kind: &'static str,
    pub layout: Layout,
}

pub static WORKLOADS: [Workload; 7] = [
    Workload { group: "batch", kind: "CronJob", layout: CRON_JOB },
    Workload { group: "apps", kind: "DaemonSet", layout: USUAL },
    Workload { group: "apps", kind: "Deployment", layout: USUAL },
    Workload { group: "batch", kind: "Job", layout: USUAL },
    Workload { group: "apps", kind: "ReplicaSet", layout: USUAL },
    Workload { group: "", kind: "ReplicationController", layout: USUAL },
    Workload { group: "apps", kind: "StatefulSet", layout: USUAL },
];

impl Workload {
    pub fn of(kind: &str) -> Option<&'static Self> {
        WORKLOADS.iter().find(|workload| workload.kind == kind)
    }

    /// The name of the copy that judges this kind, for a rule or any of its copies.
    pub fn rule(&self, rule: &str) -> String {
        rule_name(self.layout.rule_prefix, written_rule(rule))
    }
}

/// Where an object of this kind has its Pod.
pub fn pod_path(kind: &str) -> Option<&'static [&'static str]> {
    if kind == "Pod" { Some(&[]) } else { Workload::of(kind).map(|workload| workload.layout.template) }
}

/// `prefix` is one of [`RULE_PREFIXES`].
pub fn rule_name(prefix: &str, written: &str) -> String {
    if prefix.is_empty() { written.into() } else { cut(&format!("{prefix}{written}"), LONGEST_RULE).into() }
}

/// A rule's name without the prefix of a copy.
pub fn written_rule(rule: &str) -> &str {
    RULE_PREFIXES.iter().rev().find_map(|prefix| rule.strip_prefix(prefix)).unwrap_or(rule)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_copy_is_named_for_its_kind_and_cut_short() {
        let name = |kind, rule| Workload::of(kind).unwrap().rule(rule);
        assert_eq!(name("CronJob", "autogen-team"), "autogen-cronjob-team");
        assert_eq!(name("Job", "autogen-cronjob-team"), "autogen-team");
        assert_eq!(name("Deployment", &"a".repeat(60)), format!("autogen-{}", "a".repeat(55)));
    }
}

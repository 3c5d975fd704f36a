//! Whether the controllers may do their own work, and what the policies ask of them.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use ephor_formats::account;
use ephor_policy::Mode;
use ephor_runtime::access;
use futures::future::try_join_all;
use k8s_openapi::api::authorization::v1::ResourceAttributes;
use serde_json::json;

use super::install::{ADMISSION, BACKGROUND, CLEANUP, Controller, REPORTS};
use super::needs::{self, Need};
use super::report::{Findings, Severity, some_of};
use super::survey::{Reader, Survey};
use super::tree::title;

const FOLLOW: &[&str] = &["list", "watch"];
const KEEP: &[&str] = &["create", "update"];
/// Controller, group, resource, whether it is in the controller's namespace, and verbs. Both charts grant these.
const OWN_WORK: [(&str, &str, &str, bool, &[&str]); 10] = [
    (ADMISSION, "kyverno.io", "clusterpolicies", false, FOLLOW),
    (ADMISSION, "policies.kyverno.io", "validatingpolicies", false, FOLLOW),
    (ADMISSION, "admissionregistration.k8s.io", "validatingwebhookconfigurations", false, KEEP),
    (ADMISSION, "admissionregistration.k8s.io", "mutatingwebhookconfigurations", false, KEEP),
    (ADMISSION, "kyverno.io", "updaterequests", true, &["create"]),
    (BACKGROUND, "kyverno.io", "clusterpolicies", false, FOLLOW),
    (BACKGROUND, "kyverno.io", "updaterequests", true, &["list", "watch", "delete"]),
    (REPORTS, "kyverno.io", "clusterpolicies", false, FOLLOW),
    (REPORTS, "wgpolicyk8s.io", "policyreports", false, KEEP),
    (CLEANUP, "kyverno.io", "clustercleanuppolicies", false, FOLLOW),
];

/// Asks each question once.
struct Examiner<'a> {
    reader: &'a Reader,
    lacking: BTreeMap<Need<'a>, Vec<&'static str>>,
}

pub(super) fn check(survey: &Survey, found: &mut Findings) -> Result<()> {
    let (install, reader) = (survey.install()?, &survey.reader);
    let served = reader.wait(reader.cluster.discovery().matching(["*", "*", "*", ""]))?;
    let mut examiner = Examiner { reader, lacking: BTreeMap::new() };
    for controller in install.controllers() {
        let own = OWN_WORK.into_iter().filter(|work| work.0 == controller.role());
        let own = own.map(|(role, group, plural, at_home, verbs)| {
            let namespace = if at_home { controller.namespace() } else { "" };
            Need { controller: role, group, plural, namespace, name: "", verbs }
        });
        if let Some((problem, _)) = examiner.shortfall(controller, own)? {
            let mend = "restore the chart's roles and bindings with `helm upgrade`";
            found.add((Severity::Error, "missing-rights"), &title(controller.0), problem, mend);
        }
    }
    for (object, policy) in survey.policies()?.filter(|(_, it)| it.mode() != Mode::Paused && install.engine.is_some()) {
        for needs in needs::of(object, policy, &served).chunk_by(|a, b| a.controller == b.controller) {
            let role = needs.first().map_or("", |need| need.controller);
            match install.controller(role) {
                Some(controller) => {
                    let Some((problem, grant)) = examiner.shortfall(controller, needs.iter().copied())? else {
                        continue;
                    };
                    let severity = if role == REPORTS { Severity::Warning } else { Severity::Error };
                    found.add((severity, "missing-rights"), &title(object), problem, format!("apply {grant}"));
                }
                // An install may do without reports.
                None if role == REPORTS => {}
                None => {
                    let problem = format!("it needs the {role}, which is not installed");
                    let mend = format!("set {}.enabled to true in the chart", role.replace("-c", "C"));
                    found.add((Severity::Error, "controller-missing"), &title(object), problem, mend);
                }
            }
        }
    }
    Ok(())
}

impl<'a> Examiner<'a> {
    /// What the controller may not do, and a ClusterRole that would let it.
    fn shortfall(
        &mut self,
        controller: Controller<'_>,
        needs: impl Iterator<Item = Need<'a>>,
    ) -> Result<Option<(String, serde_json::Value)>> {
        let mut denied = BTreeMap::<_, BTreeSet<&str>>::new();
        for need in needs {
            if !self.lacking.contains_key(&need) {
                let verbs = self.ask(controller, need)?;
                self.lacking.insert(need, verbs);
            }
            for verb in self.lacking.get(&need).into_iter().flatten() {
                denied.entry((need.plural, need.group)).or_default().insert(verb);
            }
        }
        if denied.is_empty() {
            return Ok(None);
        }
        let role = controller.role();
        let words = denied.iter().map(|((plural, group), verbs)| {
            let verbs = verbs.iter().copied().collect::<Vec<_>>().join("/");
            format!("{verbs} {}", format!("{plural}.{group}").trim_end_matches('.'))
        });
        let rules = denied
            .iter()
            .map(|((plural, group), verbs)| json!({"apiGroups": [group], "resources": [plural], "verbs": verbs}));
        let rules: Vec<_> = rules.collect();
        // Two findings may ask for different rights to one resource, and neither role may replace the other.
        let digest = ephor_runtime::policies::digest(ephor_json::Document::encode(&rules)?.root()) as u32;
        let labels = json!({format!("rbac.kyverno.io/aggregate-to-{role}"): "true"});
        let grant = json!({
            "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole",
            "metadata": {"name": format!("kyverno:{role}:{digest:08x}"), "labels": labels}, "rules": rules,
        });
        Ok(Some((format!("the {role} may not {}", some_of(words)), grant)))
    }

    /// The verbs that are denied.
    fn ask(&self, controller: Controller<'_>, need: Need<'_>) -> Result<Vec<&'static str>> {
        let user = &account::username(controller.namespace(), controller.account());
        let review = async |verb: &'static str| {
            // RBAC cannot limit a create to a name.
            let name = if verb == "create" { "" } else { need.name };
            let [group, resource, namespace, name, action] =
                [need.group, need.plural, need.namespace, name, verb].map(|it| Some(it.to_owned()));
            let attributes =
                ResourceAttributes { group, resource, namespace, name, verb: action, ..Default::default() };
            let answer = access::review(self.reader.client(), user, &[], attributes).await?;
            Ok::<_, kube::Error>((!answer.allowed).then_some(verb))
        };
        Ok(self.reader.wait(try_join_all(need.verbs.iter().map(|verb| review(verb))))?.into_iter().flatten().collect())
    }
}

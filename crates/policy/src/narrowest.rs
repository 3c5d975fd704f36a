//! Writes the PolicyException that exempts one resource from one policy, and nothing else.

use ephor_formats::workload::{CRON_JOB, LONGEST_RULE, USUAL, Workload};
use serde_json::{Value, json};

use crate::PolicyKind;

/// The API server keeps this much of a `generateName`.
const GENERATED_PREFIX: usize = 58;
const LONGEST_NAME: usize = 253;

/// A failure to be excused. A workload's exception also covers what it creates, or its Pods would still be refused.
#[derive(Clone, Copy, Debug)]
pub struct Narrowest<'a> {
    pub policy_kind: PolicyKind,
    /// `name`, or `namespace/name`.
    pub policy: &'a str,
    /// The failing rules as results name them. CEL policies have none.
    pub rules: &'a [&'a str],
    pub kind: &'a str,
    pub namespace: &'a str,
    pub name: &'a str,
    /// The exception's own namespace; empty to leave it out.
    pub home: &'a str,
}

impl Narrowest<'_> {
    /// `None` for a kind of policy that takes no exceptions.
    pub fn manifest(&self) -> Option<Value> {
        self.manifest_for_controls("")
    }

    /// For a Pod Security rule, only the controls in the result's `controlsJSON` property are exempted.
    pub fn manifest_for_controls(&self, controls: &str) -> Option<Value> {
        let (api_version, spec) = match self.policy_kind.group() {
            _ if self.policy_kind.is_classic() => ("kyverno.io/v2", self.classic(controls)),
            "policies.kyverno.io" => ("policies.kyverno.io/v1", self.cel()),
            _ => return None,
        };
        let metadata = match self.home {
            "" => json!({"name": self.own_name()}),
            home => json!({"name": self.own_name(), "namespace": home}),
        };
        Some(json!({"apiVersion": api_version, "kind": "PolicyException", "metadata": metadata, "spec": spec}))
    }

    fn classic(&self, controls: &str) -> Value {
        let mut rules: Vec<String> = Vec::new();
        for rule in self.rules {
            let whole = if rule.len() == LONGEST_RULE { format!("{rule}*") } else { (*rule).to_owned() };
            let for_job = whole.strip_prefix(CRON_JOB.rule_prefix).map(|base| format!("{}{base}", USUAL.rule_prefix));
            let for_pod = for_job.as_deref().unwrap_or(&whole).strip_prefix(USUAL.rule_prefix).map(str::to_owned);
            for name in [Some((*rule).to_owned()), for_job, for_pod].into_iter().flatten() {
                if !rules.contains(&name) {
                    rules.push(name);
                }
            }
        }
        let filter = |kinds: &[&str], name: &str| match self.namespace {
            "" => json!({"resources": {"kinds": kinds, "names": [name]}}),
            namespace => json!({"resources": {"kinds": kinds, "names": [name], "namespaces": [namespace]}}),
        };
        let mut filters = vec![filter(&[self.kind], self.name)];
        if !self.created_kinds().is_empty() && self.rules.iter().any(|rule| rule.starts_with(USUAL.rule_prefix)) {
            filters.push(filter(self.created_kinds(), &format!("{}*", self.created_prefix())));
        }
        let exceptions = json!([{"policyName": self.policy, "ruleNames": rules}]);
        match exclusions(controls) {
            Some(controls) => json!({"exceptions": exceptions, "match": {"any": filters}, "podSecurity": controls}),
            None => json!({"exceptions": exceptions, "match": {"any": filters}}),
        }
    }

    fn cel(&self) -> Value {
        // JSON's strings and lists are CEL's too.
        let [kind, namespace, name] = [self.kind, self.namespace, self.name].map(Value::from);
        let mut resource = format!("object.kind == {kind} && object.metadata.name == {name}");
        if !self.created_kinds().is_empty() {
            let (kinds, prefix) = (json!(self.created_kinds()), json!(self.created_prefix()));
            resource = format!("({resource}) || (object.kind in {kinds} && object.metadata.name.startsWith({prefix}))");
        }
        let namespace = format!("object.metadata.?namespace.orValue(\"\") == {namespace}");
        json!({
            "policyRefs": [{"kind": self.policy_kind.name(), "name": self.policy_name()}],
            "matchConditions": [
                {"name": "this-namespace", "expression": namespace},
                {"name": "this-resource", "expression": resource},
            ],
        })
    }

    fn policy_name(&self) -> &str {
        self.policy.rsplit('/').next().unwrap_or_default()
    }

    /// What a workload of this kind creates, which the exception covers too.
    pub fn created_kinds(&self) -> &'static [&'static str] {
        match self.kind {
            "Deployment" => &["ReplicaSet", "Pod"],
            "CronJob" => &["Job", "Pod"],
            kind if Workload::of(kind).is_some() => &["Pod"],
            _ => &[],
        }
    }

    fn created_prefix(&self) -> String {
        self.name.chars().chain(['-']).take(GENERATED_PREFIX).collect()
    }

    /// It holds the kind and the rule, so that applying one exception does not replace another.
    fn own_name(&self) -> String {
        let rules = self.rules.iter().copied().filter(|rule| self.policy_kind.is_classic() && *rule != self.policy);
        let namespace = if self.namespace == self.home { "" } else { self.namespace };
        let parts = [self.policy_name()].into_iter().chain(rules).chain([namespace, self.kind, self.name]);
        let words = parts.flat_map(|part| part.split(|letter: char| !letter.is_ascii_alphanumeric()));
        let name = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-").to_ascii_lowercase();
        if name.len() <= LONGEST_NAME {
            return name;
        }
        let digest = xxhash_rust::xxh3::xxh3_64(name.as_bytes());
        format!("{name:.*}{digest:016x}", LONGEST_NAME - 16)
    }
}

/// An entry without images covers a Pod's own fields, and one with images its containers'.
fn exclusions(controls: &str) -> Option<Vec<Value>> {
    let mut entries = Vec::new();
    for control in serde_json::from_str::<Vec<Value>>(controls).ok()? {
        let name = control.get("Name")?.as_str().filter(|name| !name.is_empty())?;
        let of_pod = json!({"controlName": name});
        let of_containers = json!({"controlName": name, "images": ["*"]});
        let wanted = match name {
            "Host Namespaces" | "HostPath Volumes" | "Sysctls" | "Volume Types" => vec![of_pod],
            "Capabilities" | "Privileged Containers" | "Host Ports" | "/proc Mount Type" | "Privilege Escalation" => {
                vec![of_containers]
            }
            _ => vec![of_pod, of_containers],
        };
        for entry in wanted {
            if !entries.contains(&entry) {
                entries.push(entry);
            }
        }
    }
    Some(entries).filter(|entries| !entries.is_empty())
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use crate::{Exception, Operation, Options, Origin, Outcome, Policy, PolicySet, Request, Stage, evaluate};
    use ephor_json::{Arena, Document, Json};
    use ephor_lookup::Answers;

    use super::*;

    const CLASSIC: &str = "{apiVersion: kyverno.io/v1, kind: ClusterPolicy, metadata: {name: p}, spec: {rules: [
        {name: r, match: {any: [{resources: {kinds: [Pod]}}]}, validate: {podSecurity: {level: baseline}}}]}}";
    const CEL: &str = "{apiVersion: policies.kyverno.io/v1, kind: ValidatingPolicy, metadata: {name: p}, spec: {
        matchConstraints: {resourceRules: [{apiGroups: [''], apiVersions: [v1], resources: [pods], operations: [CREATE]}]},
        validations: [{expression: '!has(object.spec.hostPID)'}]}}";

    fn for_web(policy_kind: PolicyKind) -> Narrowest<'static> {
        let (rules, kind) = (&["autogen-r"], "Deployment");
        Narrowest { policy_kind, policy: "p", rules, kind, namespace: "shop", name: "web", home: "shop" }
    }

    /// Whether a resource, given as `kind namespace name`, still fails with this Pod specification.
    fn fails(policy: &str, exception: &Value, resource: &str, pod: &Value) -> bool {
        let [kind, namespace, name] = resource.split(' ').collect::<Vec<_>>()[..] else { panic!("{resource}") };
        let policy = ephor_formats::yaml::first_document(policy).unwrap();
        let policy = Policy::compile(policy.root(), &Options::default()).unwrap();
        let exception = Exception::compile(Document::encode(exception).unwrap().root()).unwrap();
        assert!(exception.problems().is_empty(), "{:?}", exception.problems());
        let policies = PolicySet::new([Arc::new(policy)], [Arc::new(exception)]);
        let (version, spec) = match kind {
            "Pod" => ("v1", pod.clone()),
            _ => ("apps/v1", json!({"template": {"spec": pod}})),
        };
        let metadata = json!({"name": name, "namespace": namespace});
        let (arena, plural) = (Arena::new(), format!("{}s", kind.to_lowercase()));
        let object = json!({"apiVersion": version, "kind": kind, "metadata": metadata, "spec": spec});
        let request =
            Request::simulate(&arena, Json::read(&arena, object).unwrap(), &plural, Operation::Create, Origin::Scan);
        let answers = Answers::new(jiff::Timestamp::UNIX_EPOCH, 0);
        let response = evaluate(policies.candidates(&request)[0], Stage::Validate, &request, &answers, &arena).unwrap();
        response.results.iter().any(|result| result.outcome == Outcome::Fail)
    }

    #[test]
    fn it_covers_a_workload_and_its_pods_and_no_neighbour() {
        let pod = json!({"hostPID": true, "containers": [{"name": "a", "image": "a"}]});
        for (policy, kind) in [(CLASSIC, PolicyKind::ClusterPolicy), (CEL, PolicyKind::ValidatingPolicy)] {
            let exception = for_web(kind).manifest().unwrap();
            for covered in ["Deployment shop web", "Pod shop web-5d8-x1"] {
                assert!(!fails(policy, &exception, covered, &pod), "{kind:?} {covered}");
            }
            for other in ["Deployment shop web-admin", "Deployment bank web", "Pod shop website", "DaemonSet shop web"]
            {
                assert!(fails(policy, &exception, other, &pod), "{kind:?} {other}");
            }
        }
    }

    #[test]
    fn only_the_failing_pod_security_controls_are_exempted() {
        let controls = r#"[{"ID":"hostNamespaces","Name":"Host Namespaces"},{"ID":"hostPorts","Name":"Host Ports"}]"#;
        let exception = for_web(PolicyKind::ClusterPolicy).manifest_for_controls(controls).unwrap();
        let pod = |privileged| {
            let (ports, context) = (json!([{"hostPort": 80}]), json!({"privileged": privileged}));
            json!({"hostPID": true, "containers": [{"name": "a", "image": "a", "ports": ports, "securityContext": context}]})
        };
        assert!(!fails(CLASSIC, &exception, "Deployment shop web", &pod(false)));
        assert!(fails(CLASSIC, &exception, "Deployment shop web", &pod(true)));
    }

    #[test]
    fn its_name_is_one_that_kubernetes_accepts() {
        for name in ["system:Controller", &"a-".repeat(200)] {
            let name = Narrowest { name, ..for_web(PolicyKind::Policy) }.own_name();
            assert!(ephor_formats::names::is_dns_subdomain(&name), "{name}");
        }
    }
}

//! The chart of policies, held against the API server's own Pod Security admission.

use std::collections::BTreeSet;

use anyhow::Result;
use ephor_e2e::{Story, eventually, text};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use crate::chart::render_chart;

/// For the securityContext of the Pod, of a container and of an init container.
const CONTEXTS: &str = "
    [{runAsNonRoot: null}, {runAsNonRoot: true}, {runAsNonRoot: false}, {runAsUser: 0}, {runAsUser: 7},
     {seccompProfile: null}, {seccompProfile: {type: Unconfined}}, {seccompProfile: {type: RuntimeDefault}},
     {seccompProfile: {type: Localhost, localhostProfile: p}}, {appArmorProfile: {type: Unconfined}},
     {appArmorProfile: {type: RuntimeDefault}}, {seLinuxOptions: {type: spc_t}}, {seLinuxOptions: {user: u}},
     {seLinuxOptions: {role: r}}, {seLinuxOptions: {type: container_engine_t, level: s0}}]";
const CONTAINERS: &str = "
    [{securityContext: null}, {securityContext: {privileged: true, allowPrivilegeEscalation: true}},
     {securityContext: {privileged: false}}, {securityContext: {allowPrivilegeEscalation: true}},
     {securityContext: {capabilities: {drop: [NET_RAW]}}}, {securityContext: {capabilities: {add: [NET_RAW]}}},
     {securityContext: {capabilities: {add: [CHOWN]}}}, {securityContext: {capabilities: {add: [NET_BIND_SERVICE]}}},
     {securityContext: {procMount: Default}}, {ports: [{containerPort: 1}]}, {ports: [{containerPort: 2, hostPort: 2}]}]";
const SPECS: &str = "
    [{hostNetwork: true}, {hostPID: true}, {hostIPC: true}, {hostUsers: false},
     {hostUsers: false, containers: [{name: main, image: a, securityContext: {procMount: Unmasked}}]},
     {volumes: [{name: v, hostPath: {path: /}}]}, {volumes: [{name: v, nfs: {server: s, path: /}}]},
     {volumes: [{name: v, emptyDir: {}}, {name: w, secret: {secretName: s}}]},
     {securityContext: {sysctls: [{name: kernel.msgmax, value: '1'}]}},
     {securityContext: {sysctls: [{name: net.ipv4.tcp_rmem, value: '1'}]}},
     {containers: [{name: main, image: a, livenessProbe: {tcpSocket: {port: 1, host: h}}}]},
     {containers: [{name: main, image: a, lifecycle: {preStop: {httpGet: {port: 1, host: h}}}}]},
     {os: {name: windows}, initContainers: null, containers: [{name: main, image: a}], securityContext: {seccompProfile: null}},
     {hostNetwork: true, securityContext: {windowsOptions: {hostProcess: true}}}]";

/// Each is a JSON pointer into [`restricted_pod`], and a merge patch for what is there.
fn changes() -> Result<Vec<(String, Value)>> {
    let mut all = Vec::new();
    for (patches, places, field) in [
        (CONTEXTS, &["", "/containers/0", "/initContainers/0"][..], "/securityContext"),
        (CONTAINERS, &["/containers/0", "/initContainers/0"], ""),
        (SPECS, &[""], ""),
    ] {
        for patch in serde_saphyr::from_str::<Vec<Value>>(patches)? {
            all.extend(places.iter().map(|place| (format!("/spec{place}{field}"), patch.clone())));
        }
    }
    for profile in ["unconfined", "runtime/default", "localhost/p"] {
        let annotations = json!({"container.apparmor.security.beta.kubernetes.io/main": profile});
        all.push(("/metadata".into(), json!({"annotations": annotations})));
    }
    Ok(all)
}

fn restricted_pod<'a>(changes: impl IntoIterator<Item = &'a (String, Value)>) -> String {
    let context = json!({"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}});
    let container = |name| json!([{"name": name, "image": "a", "securityContext": context}]);
    let spec = json!({
        "securityContext": {"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}},
        "containers": container("main"), "initContainers": container("first"),
    });
    let mut pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "pod"}, "spec": spec});
    for (pointer, patch) in changes {
        if let Some(place) = pod.pointer_mut(pointer) {
            merge(place, patch);
        }
    }
    pod.to_string()
}

fn merge(target: &mut Value, patch: &Value) {
    match patch.as_object().filter(|_| target.is_object()) {
        Some(members) => members.iter().for_each(|(key, value)| merge(&mut target[key], value)),
        None => *target = patch.clone(),
    }
}

/// On each Pod with one change, and on `EPHOR_PODS` more with several.
#[test]
fn both_kinds_of_policy_give_the_api_servers_verdict_at_both_levels() -> Result<()> {
    let cluster = Story::begin()?;
    let _admission = cluster.admission(&[])?;
    let (changes, mut random) = (changes()?, StdRng::seed_from_u64(1));
    let mut pods: Vec<_> = changes.iter().map(|change| restricted_pod([change])).collect();
    for _ in 0..crate::setting("EPHOR_PODS", 40)? {
        let count = random.random_range(2..5);
        pods.push(restricted_pod(changes.sample(&mut random, count)));
    }
    pods.sort();
    pods.dedup();
    let policed = cluster.scratch_namespace()?;
    let mut verdicts: Vec<(String, Vec<bool>)> = pods.into_iter().map(|pod| (pod, Vec::new())).collect();
    // Only Pods that are valid at all can be compared.
    verdicts.retain(|(pod, _)| policed.dry_run(pod).is_ok_and(|reply| reply.status == 201));
    for level in ["baseline", "restricted"] {
        let judged = cluster.scratch_namespace()?;
        let label = format!("metadata: {{labels: {{pod-security.kubernetes.io/enforce: {level}}}}}");
        cluster.patch("Namespace", &judged.namespace, &label)?.assert_accepted()?;
        let offender = restricted_pod([&("/spec".into(), json!({"hostPID": true}))]);
        eventually("Pod Security", || judged.dry_run(&offender)?.assert_refused("violates PodSecurity"))?;
        for (pod, denied) in &mut verdicts {
            denied.push(judged.dry_run(pod)?.status == 403);
        }
    }
    assert_eq!(verdicts.iter().map(|it| &it.1).collect::<BTreeSet<_>>().len(), 3, "each outcome occurs");

    for kind in ["ValidatingPolicy", "ClusterPolicy"] {
        let values =
            format!("{{policyType: {kind}, podSecurityStandard: restricted, validationFailureAction: Enforce}}");
        let policies = render_chart("ephor-policies", "kyverno", &values)?;
        let (mut baseline, mut names) = (Vec::new(), Vec::new());
        for policy in &policies {
            // A field that the API server adds would be a difference for a GitOps tool.
            assert_eq!(cluster.apply(&policy.to_string())?[0]["spec"], policy["spec"]);
            let name = text(policy, "/metadata/name");
            baseline.extend(policy["metadata"]["annotations"].to_string().contains("Baseline").then_some(name));
            names.push(name);
        }
        let violated = |pod: &str| -> Result<Vec<&str>> {
            let reply = policed.dry_run(pod)?;
            let said = if reply.status == 201 { String::new() } else { reply.assert_refused("denied the request")? };
            assert!(!said.contains("error"), "{said}");
            let is_named =
                |name: &&str| said.contains(&format!("Policy {name} failed")) || said.contains(&format!("\n{name}:"));
            Ok(names.iter().copied().filter(is_named).collect())
        };
        let last = restricted_pod([&("/spec".into(), json!({"volumes": [{"name": "v", "hostPath": {"path": "/"}}]}))]);
        eventually("the last policy", || {
            anyhow::ensure!(violated(&last)? == ["disallow-host-path", "restrict-volume-types"]);
            Ok(())
        })?;
        for (pod, expected) in &verdicts {
            let found = violated(pod)?;
            let denied = [found.iter().any(|name| baseline.contains(name)), !found.is_empty()];
            assert_eq!(denied, **expected, "{kind} {found:?} on {pod}");
        }
        names.iter().try_for_each(|name| cluster.delete(kind, name)?.assert_accepted().map(drop))?;
        eventually("the policies to go", || policed.dry_run(&last)?.assert_accepted())?;
    }
    println!("compared {} Pods", verdicts.len());
    Ok(())
}

#[test]
fn values_choose_and_narrow_the_policies_or_are_refused() {
    let subjects = "vpolExclude: {excludeSubjects: [{kind: ServiceAccount, namespace: a, name: b}]}";
    let by_rule =
        "{policyType: ClusterPolicy, policyExclude: {host-path: {any: [{resources: {namespaces: [disks]}}]}}}";
    for (values, expected) in [
        ("{}", "11 policies"),
        ("{podSecurityStandard: restricted, includeOtherPolicies: [require-non-root-groups]}", "18 policies"),
        ("{podSecurityStandard: custom, podSecurityPolicies: [restrict-sysctls]}", "1 policies"),
        ("validationFailureActionByPolicy: {restrict-sysctls: Enforce}", r#""validationActions":["Deny"]"#),
        ("autogenControllers: Job,CronJob", r#""controllers":["jobs","cronjobs"]"#),
        (subjects, "system:serviceaccount:a:b"),
        (by_rule, r#""namespaces":["disks"]"#),
        ("policyExclude: {host-path: {any: []}}", "policyExclude has no effect with policyType: ValidatingPolicy"),
        ("vpolExcludeByPolicy: {restrict-sysctl: {}}", r#"there is no policy "restrict-sysctl""#),
        ("podSecurityStandard: restrictd", "podSecurityStandard"),
    ] {
        let found = render_chart("ephor-policies", "kyverno", values)
            .map_or_else(|error| error.to_string(), |all| format!("{} policies: {}", all.len(), json!(all)));
        let is_count = expected.ends_with(" policies");
        assert!(if is_count { found.starts_with(expected) } else { found.contains(expected) }, "{values}: {found}");
    }
}

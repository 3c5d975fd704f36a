//! `ephor create`: writes a first version of the files that tests and operators need.

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use clap::{Args, Subcommand};
use serde_json::{Value, json};

use crate::input::values::{API_VERSION, assignment};
use crate::yaml;

const EXPECTATION: &str = "POLICY,RULE,RESOURCE,NAMESPACE,KIND[,PATCHED]";
const ALL_VERBS: [&str; 6] = ["create", "get", "update", "delete", "list", "watch"];

#[derive(Args)]
pub(crate) struct Flags {
    #[command(subcommand)]
    file: File,
    /// Write to this file, in place of standard output
    #[arg(short, long, global = true, value_name = "FILE")]
    output: Option<PathBuf>,
}

#[derive(Subcommand)]
enum File {
    /// A test file
    Test(Test),
    /// A Values file: variables, and the labels of namespaces
    Values(Values),
    /// A UserInfo file: who makes the requests
    UserInfo(UserInfo),
    /// A PolicyException for classic policies
    Exception(Exception),
    /// The ConfigMap that says which namespaces metrics cover
    MetricsConfig(MetricsConfig),
    /// A ClusterRole that gives controllers more rights
    ClusterRole(ClusterRole),
}

#[derive(Args)]
struct Test {
    /// The test's name
    #[arg(short, long, default_value = "test-name")]
    name: String,
    /// Files of policies
    #[arg(short, long = "policy", value_name = "FILE", value_delimiter = ',')]
    policies: Vec<String>,
    /// Files of resources
    #[arg(short, long = "resource", value_name = "FILE", value_delimiter = ',')]
    resources: Vec<String>,
    /// A Values file
    #[arg(short = 'f', long, value_name = "FILE")]
    values: Option<String>,
    /// A result that must be pass
    #[arg(long, value_name = EXPECTATION)]
    pass: Vec<String>,
    /// A result that must be fail
    #[arg(long, value_name = EXPECTATION)]
    fail: Vec<String>,
    /// A result that must be skip
    #[arg(long, value_name = EXPECTATION)]
    skip: Vec<String>,
}

#[derive(Args)]
struct Values {
    /// Variables of every policy
    #[arg(short, long, value_name = "KEY=VALUE")]
    global: Vec<String>,
    /// The labels of a namespace
    #[arg(short, long, value_name = "NAMESPACE,KEY=VALUE")]
    ns_selector: Vec<String>,
    /// Variables of one rule
    #[arg(long, value_name = "POLICY,RULE,KEY=VALUE")]
    rule: Vec<String>,
    /// Variables for one resource
    #[arg(long, value_name = "POLICY,RESOURCE,KEY=VALUE")]
    resource: Vec<String>,
}

#[derive(Args)]
struct UserInfo {
    /// The user's name
    #[arg(short, long)]
    username: Option<String>,
    /// The user's groups
    #[arg(short, long, value_delimiter = ',')]
    group: Vec<String>,
    /// The user's Roles, as namespace:name
    #[arg(short, long, value_delimiter = ',')]
    role: Vec<String>,
    /// The user's ClusterRoles
    #[arg(short, long, value_delimiter = ',')]
    cluster_role: Vec<String>,
}

#[derive(Args)]
struct Exception {
    /// The exception's name
    name: String,
    /// Its namespace
    #[arg(long)]
    namespace: Option<String>,
    /// A policy, and the rules that are not to apply
    #[arg(long, required = true, value_name = "POLICY,RULE")]
    policy_rules: Vec<String>,
    /// A filter of which one must match. Its keys are kind, name, namespace and operation
    #[arg(long, value_name = "KEY=VALUE", conflicts_with = "all")]
    any: Vec<String>,
    /// A filter of which all must match
    #[arg(long, value_name = "KEY=VALUE")]
    all: Vec<String>,
    /// Let it count in scans too
    #[arg(short, long, default_value = "true")]
    background: bool,
}

#[derive(Args)]
struct MetricsConfig {
    /// The ConfigMap's name
    #[arg(short, long, default_value = "kyverno-metrics")]
    name: String,
    /// Its namespace
    #[arg(long, default_value = "kyverno")]
    namespace: String,
    /// Namespaces to cover
    #[arg(short, long, value_name = "NAMESPACE", value_delimiter = ',')]
    include: Vec<String>,
    /// Namespaces to leave out
    #[arg(short, long, value_name = "NAMESPACE", value_delimiter = ',')]
    exclude: Vec<String>,
}

#[derive(Args)]
struct ClusterRole {
    /// The role is called kyverno-<NAME>-permission
    name: String,
    /// The API groups; the core group is ""
    #[arg(short = 'g', long, required = true, value_delimiter = ',')]
    api_groups: Vec<String>,
    /// The resources, by their plurals
    #[arg(long, required = true, value_delimiter = ',')]
    resources: Vec<String>,
    /// The verbs, or all
    #[arg(long, required = true, value_delimiter = ',')]
    verbs: Vec<String>,
    /// The controllers that get the rights
    #[arg(long, default_value = "background-controller", value_delimiter = ',')]
    controllers: Vec<String>,
}

pub(crate) fn run(flags: Flags, out: &mut impl Write) -> Result<()> {
    let mut object = match flags.file {
        File::Test(flags) => test(flags)?,
        File::Values(flags) => values(flags)?,
        File::UserInfo(UserInfo { username, group, role, cluster_role }) => json!({
            "apiVersion": API_VERSION, "kind": "UserInfo",
            "roles": role, "clusterRoles": cluster_role, "userInfo": {"username": username, "groups": group},
        }),
        File::Exception(flags) => exception(flags)?,
        File::MetricsConfig(MetricsConfig { name, namespace, include, exclude }) => json!({
            "apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, "namespace": namespace},
            "data": {"namespaces": json!({"include": include, "exclude": exclude}).to_string()},
        }),
        File::ClusterRole(flags) => cluster_role(flags),
    };
    drop_unset(&mut object);
    let text = yaml::manifest(&object)?;
    match flags.output {
        Some(path) => fs::write(&path, text).with_context(|| format!("failed to write {}", path.display())),
        None => Ok(out.write_all(text.as_bytes())?),
    }
}

fn test(flags: Test) -> Result<Value> {
    let mut results = Vec::new();
    for (result, expectations) in [("pass", &flags.pass), ("fail", &flags.fail), ("skip", &flags.skip)] {
        for text in expectations {
            let parts: Vec<&str> = text.split(',').collect();
            let Some(([policy, rule, name, namespace, kind], patched @ ([] | [_]))) = parts.split_first_chunk() else {
                bail!("--{result} takes {EXPECTATION}, not {text:?}");
            };
            let resource = if namespace.is_empty() { (*name).to_owned() } else { format!("{namespace}/{name}") };
            results.push(json!({
                "policy": policy, "rule": (!rule.is_empty()).then_some(rule), "resources": [resource], "kind": kind,
                "patchedResources": patched.first(), "result": result,
            }));
        }
    }
    Ok(json!({
        "apiVersion": API_VERSION, "kind": "Test", "metadata": {"name": flags.name},
        "policies": flags.policies, "resources": flags.resources, "variables": flags.values, "results": results,
    }))
}

fn values(flags: Values) -> Result<Value> {
    let mut policies = Vec::new();
    for (list, texts) in [("rules", &flags.rule), ("resources", &flags.resource)] {
        for text in texts {
            let ([policy, name], values) = terms(text)?;
            policies.push(json!({"name": policy, list: [{"name": name, "values": values}]}));
        }
    }
    let namespace = |text: &String| terms(text).map(|([name], labels)| json!({"name": name, "labels": labels}));
    let namespaces = flags.ns_selector.iter().map(namespace).collect::<Result<Vec<_>>>()?;
    let global = flags.global.iter().flat_map(|text| text.split(',')).map(assignment);
    let global = global.collect::<Result<BTreeMap<_, _>>>()?;
    Ok(json!({
        "apiVersion": API_VERSION, "kind": "Values",
        "globalValues": (!global.is_empty()).then_some(global), "policies": policies, "namespaceSelector": namespaces,
    }))
}

/// `N` names and then any number of `key=value`, all separated by commas.
fn terms<const N: usize>(text: &str) -> Result<([&str; N], BTreeMap<&str, &str>)> {
    let parts: Vec<&str> = text.split(',').collect();
    match parts.split_first_chunk::<N>() {
        Some((names, rest)) if !names.iter().any(|name| name.contains('=')) => {
            Ok((*names, rest.iter().copied().map(assignment).collect::<Result<_>>()?))
        }
        _ => bail!("{text:?} must start with {N} name(s) before any key=value"),
    }
}

fn exception(flags: Exception) -> Result<Value> {
    let entry = |text: &String| match text.split_once(',') {
        Some((policy, rules)) => Ok(json!({"policyName": policy, "ruleNames": rules.split(',').collect::<Vec<_>>()})),
        None => bail!("--policy-rules takes a policy and at least one rule, not {text:?}"),
    };
    let filter = |text: &String| {
        let mut resources = BTreeMap::<String, Vec<&str>>::new();
        for term in text.split(',') {
            match assignment(term)? {
                (key @ ("kind" | "name" | "namespace" | "operation"), value) => {
                    resources.entry(format!("{key}s")).or_default().push(value);
                }
                (key, _) => bail!("a filter's keys are kind, name, namespace and operation, not {key:?}"),
            }
        }
        Ok(json!({"resources": resources}))
    };
    let filters = |texts: &[String]| texts.iter().map(filter).collect::<Result<Vec<_>>>();
    Ok(json!({
        "apiVersion": "kyverno.io/v2", "kind": "PolicyException",
        "metadata": {"name": flags.name, "namespace": flags.namespace},
        "spec": {
            "background": flags.background,
            "exceptions": flags.policy_rules.iter().map(entry).collect::<Result<Vec<_>>>()?,
            "match": {"any": filters(&flags.any)?, "all": filters(&flags.all)?},
        },
    }))
}

fn cluster_role(flags: ClusterRole) -> Value {
    let label = |controller| (format!("rbac.kyverno.io/aggregate-to-{controller}"), "true");
    let labels: BTreeMap<_, _> = flags.controllers.iter().map(label).collect();
    let verbs = if flags.verbs.iter().any(|verb| verb == "all") { json!(ALL_VERBS) } else { json!(flags.verbs) };
    json!({
        "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole",
        "metadata": {"name": format!("kyverno-{}-permission", flags.name), "labels": labels},
        "rules": [{"apiGroups": flags.api_groups, "resources": flags.resources, "verbs": verbs}],
    })
}

/// Removes the fields whose flags were not given.
fn drop_unset(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(drop_unset),
        Value::Object(members) => {
            members.retain(|_, member| !member.is_null() && *member != json!([]));
            members.values_mut().for_each(drop_unset);
        }
        _ => {}
    }
}

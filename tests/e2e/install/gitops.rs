//! The Applications in deploy/argocd, synced and deleted in the steps that Argo CD documents. It does not run itself.

use std::fs;

use anyhow::{Context, Result, ensure};
use ephor_e2e::{Cluster, Controller, eventually, project_root, text};
use serde_json::{Value, json};

use super::{controllers, launch_installed, start_installed, wait_for_webhook, webhook_configurations};
use crate::chart::render_chart;

const PRIVILEGED: &str = "{apiVersion: v1, kind: Pod, metadata: {name: privileged},
    spec: {containers: [{name: app, image: app, securityContext: {privileged: true}}]}}";
const SERVER_SIDE: [&str; 3] = ["--server-side", "--force-conflicts", "--field-manager=argocd-controller"];

struct Application {
    wave: i32,
    namespace: String,
    /// In the order of their waves.
    objects: Vec<Value>,
    hooks: Vec<Value>,
}

impl Application {
    fn render(name: &str) -> Result<Self> {
        let manifest = read(&format!("deploy/argocd/{name}.yaml"))?;
        let (path, namespace) =
            (text(&manifest, "/spec/sources/0/path"), text(&manifest, "/spec/destination/namespace"));
        let values = read(&format!("{path}/{}", text(&manifest, "/spec/sources/0/helm/valueFiles/0")))?;
        let mut rendered = render_chart(path.trim_start_matches("deploy/charts/"), namespace, &values.to_string())?;
        rendered.sort_by_key(wave);
        let (objects, hooks) = rendered.into_iter().partition(|object| annotation(object, "helm.sh/hook").is_empty());
        Ok(Application { wave: wave(&manifest), namespace: namespace.into(), objects, hooks })
    }

    fn sync(&self, cluster: &Cluster) -> Result<()> {
        cluster.create_namespace(&self.namespace)?;
        self.waves().try_for_each(|objects| kubectl(cluster, "apply", &SERVER_SIDE, objects))
    }

    fn waves(&self) -> impl DoubleEndedIterator<Item = &[Value]> {
        self.objects.chunk_by(|one, other| wave(one) == wave(other))
    }

    /// A wave is over when its Pods are gone, so `pods` are stopped right after the wave with their Deployments.
    fn delete(&self, cluster: &Cluster, pods: &mut [Controller<'_>]) -> Result<()> {
        for objects in self.waves().rev() {
            let doomed: Vec<_> = objects.iter().filter(|object| !is_kept(object)).cloned().collect();
            kubectl(cluster, "delete", &["--wait=false"], &doomed)?;
            if doomed.iter().any(|object| {
                object["kind"] == "Deployment" && object["metadata"]["name"] == "kyverno-admission-controller"
            }) {
                pods.iter_mut().try_for_each(Controller::stop)?;
            }
        }
        Ok(())
    }
}

fn read(path: &str) -> Result<Value> {
    Ok(serde_saphyr::from_str(&fs::read_to_string(project_root().join(path))?)?)
}

fn annotation<'a>(object: &'a Value, name: &str) -> &'a str {
    object["metadata"]["annotations"][name].as_str().unwrap_or_default()
}

fn wave(object: &Value) -> i32 {
    annotation(object, "argocd.argoproj.io/sync-wave").parse().unwrap_or(0)
}

fn is_kept(object: &Value) -> bool {
    annotation(object, "argocd.argoproj.io/sync-options").contains("Delete=false")
        || annotation(object, "helm.sh/resource-policy") == "keep"
}

fn kubectl(cluster: &Cluster, verb: &str, options: &[&str], objects: &[Value]) -> Result<()> {
    let file = tempfile::NamedTempFile::new()?;
    fs::write(&file, json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string())?;
    let source = format!("--filename={}", file.path().display());
    cluster.run("kubectl", &[&[verb, source.as_str()][..], options].concat()).map(drop)
}

#[test]
fn each_application_renders_the_same_every_time_and_within_its_project() -> Result<()> {
    let project = read("deploy/argocd/project.yaml")?;
    let allowed = project["spec"]["clusterResourceWhitelist"].as_array().unwrap();
    for name in ["engine", "policies", "viewer"] {
        let Application { objects, hooks, namespace, .. } = Application::render(name)?;
        assert!(project["spec"]["destinations"].as_array().unwrap().iter().any(|it| it["namespace"] == *namespace));
        assert!(!objects.is_empty() && objects == Application::render(name)?.objects, "{name}");
        // Any other hook would run at every sync.
        assert!(hooks.iter().all(|hook| annotation(hook, "helm.sh/hook") == "pre-delete"));
        for object in objects.iter().filter(|object| object["metadata"]["namespace"] != *namespace) {
            let (group, kind) = (text(object, "/apiVersion").split('/').next().unwrap(), text(object, "/kind"));
            let covers = |entry: &Value| entry["group"] == group && ["*", kind].contains(&text(entry, "/kind"));
            assert!(allowed.iter().any(covers), "the project does not allow {kind}");
        }
    }
    Ok(())
}

#[test]
fn the_applications_sync_without_drift_and_leave_the_data_but_no_webhook() -> Result<()> {
    let cluster = Cluster::start_empty()?;
    sync_and_delete(&cluster).inspect_err(|_| eprint!("{}", cluster.logs()))
}

fn sync_and_delete(cluster: &Cluster) -> Result<()> {
    let (engine, policies) = (Application::render("engine")?, Application::render("policies")?);
    assert!(engine.wave < policies.wave);
    engine.sync(cluster)?;
    let mut replicas = start_installed(cluster)?;
    policies.sync(cluster)?;
    let viewer = Application::render("viewer")?;
    viewer.sync(cluster)?;
    check_rights(cluster)?;
    cluster.apply(&fs::read_to_string(project_root().join("tests/e2e/install/generating.yaml"))?)?;
    let shop = cluster.create_namespace("shop")?;
    let pod = shop.create(PRIVILEGED)?.assert_accepted()?;
    let data = || -> Result<Vec<Value>> {
        let (report, policy) =
            (cluster.report_on(&pod)?, cluster.get("ValidatingPolicy", "disallow-privileged-containers")?);
        ensure!(
            report["summary"]["fail"] == 1 && report["summary"]["pass"] == 10,
            "the report has {}",
            report["summary"]
        );
        Ok([report, policy, shop.get("ConfigMap", "settings")?].map(|object| object["metadata"]["uid"].clone()).into())
    };
    let kept = eventually("a report and a generated object", data)?;
    for application in [&engine, &policies, &viewer] {
        kubectl(cluster, "diff", &SERVER_SIDE, &application.objects)?;
    }
    let check_removal = || -> Result<()> {
        assert_eq!(webhook_configurations(cluster)?, "[]");
        assert!(cluster.in_namespace("kyverno").list("Deployment")?.is_empty());
        assert_eq!(data()?, kept);
        eventually("a Pod to be admitted", || cluster.dry_run(PRIVILEGED)?.assert_accepted()).map(drop)
    };

    // Since 3.3, Argo CD runs the pre-delete hook. It has to suffice even if the Pods die without a word.
    replicas.iter_mut().for_each(Controller::kill);
    cluster.dry_run(PRIVILEGED)?.assert_refused("failed calling webhook")?;
    cluster.launch_from(engine.hooks.first().context("there is no hook")?, "admission", &[])?.wait_for_success()?;
    engine.delete(cluster, &mut [])?;
    check_removal()?;

    // Before that, the Pods have to do it themselves. They do only when they are behind a Service.
    engine.sync(cluster)?;
    let in_cluster = |name| launch_installed(cluster, name, &["--serverIP=", "--leaderElectionRetryPeriod=200ms"]);
    cluster.run("kubectl", &["delete", "leases", "--all", "--namespace=kyverno"])?;
    let mut replicas = [in_cluster("admission")?, in_cluster("cleanup")?];
    replicas.iter_mut().try_for_each(Controller::wait_until_ready)?;
    wait_for_webhook(cluster, "vpol.validate.kyverno.svc-fail")?;
    engine.delete(cluster, &mut replicas)?;
    check_removal()
}

/// Each controller has an account of its own, which reaches no further than its job.
fn check_rights(cluster: &Cluster) -> Result<()> {
    for controller in controllers(cluster)? {
        let deployment =
            cluster.in_namespace("kyverno").get("Deployment", &format!("kyverno-{controller}-controller"))?;
        let account = text(&deployment, "/spec/template/spec/serviceAccountName");
        assert_eq!(account, deployment["metadata"]["name"]);
        for (verb, group, resource, allowed) in [
            ("list", "", "namespaces", true),
            ("get", "", "secrets", false),
            ("delete", "", "pods", false),
            ("create", "", "pods", false),
            ("impersonate", "", "users", false),
            ("escalate", "rbac.authorization.k8s.io", "clusterroles", false),
            ("create", "rbac.authorization.k8s.io", "clusterrolebindings", false),
            ("update", "apiextensions.k8s.io", "customresourcedefinitions", false),
            ("update", "admissionregistration.k8s.io", "mutatingwebhookconfigurations", controller == "admission"),
            ("delete", "wgpolicyk8s.io", "policyreports", controller == "reports"),
        ] {
            let spec = json!({
                "user": format!("system:serviceaccount:kyverno:{account}"),
                "resourceAttributes": {"verb": verb, "group": group, "resource": resource},
            });
            let review = json!({"apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview", "spec": spec});
            let answer = cluster.dry_run(&review.to_string())?.assert_accepted()?;
            assert_eq!(answer["status"]["allowed"], allowed, "{account} and {verb} {resource}");
        }
    }
    Ok(())
}

//! A control plane with the chart applied, and the controllers that run against it.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::balancer::Balancer;
use crate::chart::{Chart, Container, NAMESPACE};
use crate::control_plane::{ControlPlane, kubeconfig};
use crate::controller::READINESS;
use crate::endpoint::Endpoint;
use crate::link::Link;
use crate::objects::text;
use crate::sandbox::{end_of_log, free_port};
use crate::wait::eventually_while;
use crate::{Audit, Binaries, CONTROLLERS, Controller, Network, Objects, Sandbox, eventually, programs};

const SETTINGS: &[&str] = &["ServiceAccount", "ConfigMap", "ClusterRole", "ClusterRoleBinding", "Role", "RoleBinding"];

/// It is also the [`Objects`] of the namespace `default`. Dropping it removes every process and file.
pub struct Cluster {
    objects: Objects,
    pub(crate) plane: ControlPlane,
    chart: Chart,
    balancer: Balancer,
    cleanup_balancer: Balancer,
    background_link: Link,
    pub(crate) origin: Binaries,
    binaries: BTreeMap<String, PathBuf>,
    /// The replicas that were started since the last reset.
    replicas: Mutex<Vec<String>>,
    pub(crate) sandbox: Sandbox,
}

impl Cluster {
    /// Starts the control plane. It builds the controllers, unless `EPHOR_BINARIES` names a folder that has them.
    pub fn start() -> Result<Self> {
        Self::start_with(&Binaries::for_tests())
    }

    /// A control plane that has nothing of the chart yet, for a test that installs it.
    pub fn start_empty() -> Result<Self> {
        Self::boot(Sandbox::new()?, Chart::default(), &Binaries::for_tests())
    }

    /// Starts the control plane. No controller runs yet.
    pub fn start_with(binaries: &Binaries) -> Result<Self> {
        let sandbox = Sandbox::new()?;
        let chart = Chart::render(&sandbox)?;
        let cluster = Self::boot(sandbox, chart, binaries)?;
        cluster.create_namespace(NAMESPACE)?;
        cluster.apply_settings()?;
        Ok(cluster)
    }

    fn boot(sandbox: Sandbox, chart: Chart, origin: &Binaries) -> Result<Self> {
        let binaries = programs::build(&sandbox, origin, CONTROLLERS)?;
        let mut plane = ControlPlane::start(&sandbox)?;
        let objects = Objects::new(plane.api.clone());
        let crds: Vec<_> = chart.objects(&["CustomResourceDefinition"]).collect();
        for crd in &crds {
            objects.apply_object(crd)?;
        }
        for crd in crds {
            let kind = format!("{}.{}", text(crd, "/spec/names/kind"), text(crd, "/spec/group"));
            eventually(&format!("{kind} to be served"), || objects.list(&kind))?;
        }
        plane.start_controller_manager(&sandbox)?;
        eventually_while(
            "the controller manager",
            || plane.check_running(),
            || objects.get("ServiceAccount", "default"),
        )?;
        let (balancer, cleanup_balancer) = (Balancer::start()?, Balancer::start()?);
        let background_link = Link::start(plane.port)?;
        Ok(Self {
            objects,
            plane,
            chart,
            balancer,
            cleanup_balancer,
            background_link,
            origin: origin.clone(),
            binaries,
            replicas: Mutex::default(),
            sandbox,
        })
    }

    /// Starts one more admission replica, and waits until it is ready and the API server sends it policies to check.
    pub fn admission(&self, flags: &[&str]) -> Result<Controller<'_>> {
        let mut replica = self.launch("admission", flags)?;
        replica.wait_until_ready()?;
        let broken = "{apiVersion: policies.kyverno.io/v1, kind: ValidatingPolicy, metadata: {name: probe}, \
                      spec: {validations: [{expression: '('}]}}";
        eventually("the policy webhook", || self.dry_run(broken)?.assert_refused("denied the request"))?;
        Ok(replica)
    }

    /// Starts one more reports replica, and waits until it is ready.
    pub fn reports(&self, flags: &[&str]) -> Result<Controller<'_>> {
        self.launch_ready("reports", flags)
    }

    /// Starts one more background replica, and waits until it is ready.
    pub fn background(&self, flags: &[&str]) -> Result<Controller<'_>> {
        self.launch_ready("background", flags)
    }

    /// Starts one more cleanup replica, and waits until it is ready.
    pub fn cleanup(&self, flags: &[&str]) -> Result<Controller<'_>> {
        self.launch_ready("cleanup", flags)
    }

    fn launch_ready(&self, controller: &str, flags: &[&str]) -> Result<Controller<'_>> {
        let mut replica = self.launch(controller, flags)?;
        replica.wait_until_ready()?;
        Ok(replica)
    }

    /// Starts a replica of a controller such as `admission` with the chart's flags and then `flags`. Does not wait.
    pub fn launch(&self, controller: &str, flags: &[&str]) -> Result<Controller<'_>> {
        self.launch_from(self.chart.deployment(controller)?, controller, flags)
    }

    /// As [`launch`](Self::launch), with the account, flags and environment of a Deployment or a Job.
    pub fn launch_from(&self, workload: &Value, controller: &str, flags: &[&str]) -> Result<Controller<'_>> {
        let name = format!("{controller}-{:04x}", rand::random::<u16>());
        let container = Container::of(workload, &name)?;
        let token = self.in_namespace(NAMESPACE).token(&container.account)?;
        let (metrics_port, webhook_port) = (free_port()?, free_port()?);
        let secure = flags.iter().any(|flag| flag.starts_with("--metricsTLSSecretName="));
        let probes = Endpoint::new(if secure { "https" } else { "http" }, metrics_port, None)?;

        let binary = self.binaries.get(&format!("ephor-{controller}"));
        let mut command = Command::new(binary.with_context(|| format!("ephor-{controller} was not built"))?);
        command.env_clear().envs(container.env).args(container.args);
        let api_port = if controller == "background" { self.background_link.port } else { self.plane.port };
        command.arg("--kubeconfig").arg(kubeconfig(&self.sandbox, api_port, &name, &token, NAMESPACE)?);
        command.args(["--metricsHost=127.0.0.1".into(), format!("--metricsPort={metrics_port}")]);
        let webhooks = match controller {
            "admission" => Some(("webhookServer", &self.balancer)),
            "cleanup" => Some(("cleanupServer", &self.cleanup_balancer)),
            _ => None,
        };
        if let Some((server, balancer)) = webhooks {
            command.args([format!("--{server}Host=127.0.0.1"), format!("--{server}Port={webhook_port}")]);
            command.arg(format!("--serverIP=127.0.0.1:{}", balancer.port));
            balancer.add(webhook_port, probes.clone());
        }
        command.args(flags);
        Ok(Controller { webhook_port, ..self.start_replica(name, command, probes, metrics_port)? })
    }

    pub(crate) fn start_replica(
        &self,
        name: String,
        mut command: Command,
        probes: Endpoint,
        metrics_port: u16,
    ) -> Result<Controller<'_>> {
        let (sandbox, daemon) = (&self.sandbox, self.sandbox.start(&name, &mut command)?);
        self.replicas.lock().push(name.clone());
        Ok(Controller { name, sandbox, command, daemon, probes, readiness: READINESS, metrics_port, webhook_port: 0 })
    }

    /// Breaks or mends the background controller's way to the API server.
    pub fn set_background_network(&self, state: Network) {
        self.background_link.set(state);
    }

    /// What the controllers write from now on.
    pub fn audit(&self) -> Result<Audit> {
        Audit::from_now(&self.sandbox)
    }

    pub fn api_server_cpu_time(&self) -> Result<Duration> {
        self.plane.api_server_cpu_time()
    }

    /// Kills the API server. etcd keeps the data.
    pub fn stop_api_server(&self) {
        self.plane.stop_api_server();
    }

    /// Starts the API server again on its port, and waits until it is ready.
    pub fn start_api_server(&self) -> Result<()> {
        self.plane.start_api_server(&self.sandbox)
    }

    /// Kills etcd, starts it again on its data, and waits until the API server can write.
    pub fn restart_etcd(&self) -> Result<()> {
        self.plane.restart_etcd(&self.sandbox)?;
        let stamp = format!("{{metadata: {{labels: {{restart: r{}}}}}}}", rand::random::<u32>());
        eventually("etcd", || self.patch("ServiceAccount", "default", &stamp)?.assert_accepted()).map(drop)
    }

    /// The administrator's kubeconfig file.
    pub fn kubeconfig(&self) -> &Path {
        &self.plane.admin_kubeconfig
    }

    /// Runs `ephor` as the administrator. Gives its exit status, and its standard output followed by its errors.
    pub fn cli(&self, arguments: &[&str], input: &str) -> Result<(i32, String)> {
        let stdin = self.sandbox.write("cli-input", input)?;
        let mut command = Command::new(self.ephor()?);
        command.args(arguments).env("KUBECONFIG", self.kubeconfig()).stdin(std::fs::File::open(stdin)?);
        let done = command.output()?;
        Ok((done.status.code().context("ephor was killed")?, String::from_utf8([done.stdout, done.stderr].concat())?))
    }

    pub fn ephor(&self) -> Result<PathBuf> {
        programs::build(&self.sandbox, &self.origin, &["ephor"])?.remove("ephor").context("ephor was not built")
    }

    pub fn kubectl(&self) -> Result<PathBuf> {
        programs::find_program(&self.sandbox, "kubectl")
    }

    /// Runs `kubectl` or `helm` as the administrator, and returns what it printed. The error holds all its words.
    pub fn run(&self, program: &str, arguments: &[&str]) -> Result<String> {
        let mut command = Command::new(programs::find_program(&self.sandbox, program)?);
        command.args(arguments).env("KUBECONFIG", self.kubeconfig()).env("KUBECACHEDIR", self.sandbox.path("cache"));
        let output = self.sandbox.adopt(&mut command).output()?;
        let (printed, errors) = (String::from_utf8(output.stdout)?, String::from_utf8_lossy(&output.stderr));
        ensure!(output.status.success(), "{program} {arguments:?} failed: {printed}{errors}");
        Ok(printed)
    }

    /// The end of each controller's log.
    pub fn logs(&self) -> String {
        self.replicas.lock().iter().map(|name| end_of_log(&self.sandbox.log(name)) + "\n").collect()
    }

    /// Undoes what a story and its controllers did. They have ended, since they borrow the cluster.
    pub(crate) fn reset(&mut self) -> Result<()> {
        self.replicas.lock().clear();
        self.balancer.clear();
        self.cleanup_balancer.clear();
        self.background_link.set(Network::Up);
        self.start_api_server()?;
        let (everywhere, own) = (self.in_namespace(""), self.in_namespace(NAMESPACE));
        everywhere.delete_all("ValidatingWebhookConfiguration")?;
        everywhere.delete_all("MutatingWebhookConfiguration")?;
        // The API server may call the deleted webhooks for a moment longer.
        for path in self.take_created() {
            eventually("a deletion", || self.remove(&path))?;
        }
        for kind in ["PolicyReport", "ClusterPolicyReport", "EphemeralReport", "ClusterEphemeralReport"] {
            everywhere.delete_all(kind)?;
        }
        for kind in ["Secret", "ConfigMap"] {
            let is_generated = |it: &&Value| it.pointer("/metadata/labels/generate.kyverno.io~1policy-name").is_some();
            for target in everywhere.list(kind)?.iter().filter(is_generated) {
                let namespace = self.in_namespace(text(target, "/metadata/namespace"));
                namespace.delete(kind, text(target, "/metadata/name"))?.assert_accepted()?;
            }
        }
        for kind in ["Secret", "Lease", "ConfigMap", "UpdateRequest"] {
            own.delete_all(kind)?;
        }
        self.apply_settings()
    }

    /// Applies the chart's ConfigMaps and RBAC, and waits until the rights have been aggregated.
    fn apply_settings(&self) -> Result<()> {
        for object in self.chart.objects(SETTINGS) {
            self.apply_object(object)?;
        }
        self.take_created();
        // One right from the controller's own role, and one from `view`.
        for (controller, verb, resource) in
            ["admission", "reports"].into_iter().flat_map(|name| [(name, "create", "events"), (name, "list", "pods")])
        {
            let user = format!("system:serviceaccount:{NAMESPACE}:{}", self.chart.container(controller, "")?.account);
            let review = json!({
                "apiVersion": "authorization.k8s.io/v1",
                "kind": "SubjectAccessReview",
                "spec": {"user": user, "resourceAttributes": {"verb": verb, "resource": resource}},
            });
            eventually("the chart's RBAC", || {
                let answer = self.dry_run(&review.to_string())?.assert_accepted()?;
                ensure!(
                    answer.pointer("/status/allowed") == Some(&Value::Bool(true)),
                    "{user} may not {verb} {resource}"
                );
                Ok(())
            })?;
        }
        Ok(())
    }
}

impl Deref for Cluster {
    type Target = Objects;

    fn deref(&self) -> &Objects {
        &self.objects
    }
}

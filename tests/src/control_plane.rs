//! etcd, kube-apiserver and kube-controller-manager.

use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use parking_lot::Mutex;
use serde_json::json;

use crate::endpoint::Endpoint;
use crate::sandbox::{Daemon, Sandbox, free_port};
use crate::wait::eventually_while;
use crate::{audit, find_program};

/// What Ephor relies on, and what lets a namespace hold Pods and be deleted. The others would only cost time.
const CONTROLLERS: &str = "clusterrole-aggregation,garbagecollector,namespace,pvc-protection,serviceaccount";

pub(crate) struct ControlPlane {
    pub(crate) api: Endpoint,
    pub(crate) admin_kubeconfig: PathBuf,
    pub(crate) port: u16,
    api_server: Mutex<Server>,
    etcd: Mutex<Server>,
    controller_manager: Option<Daemon>,
}

/// A program that can be started again.
struct Server {
    command: Command,
    running: Option<Daemon>,
}

impl ControlPlane {
    /// Starts etcd and the API server.
    pub(crate) fn start(sandbox: &Sandbox) -> Result<Self> {
        let (port, etcd_url) = (free_port()?, format!("http://127.0.0.1:{}", free_port()?));
        let peer_url = format!("http://127.0.0.1:{}", free_port()?);
        let mut etcd = Command::new(find_program(sandbox, "etcd")?);
        etcd.arg("--data-dir").arg(sandbox.path("etcd")).arg("--unsafe-no-fsync").args([
            format!("--listen-client-urls={etcd_url}"),
            format!("--advertise-client-urls={etcd_url}"),
            format!("--listen-peer-urls={peer_url}"),
            format!("--initial-advertise-peer-urls={peer_url}"),
            format!("--initial-cluster=default={peer_url}"),
        ]);
        // etcd 3.4 refuses to start on arm64 without it, and takes any other `ETCD_` variable as a flag.
        let running = Some(sandbox.start("etcd", etcd.env_clear().env("ETCD_UNSUPPORTED_ARCH", "arm64"))?);

        let token = format!("{:032x}", rand::random::<u128>());
        let command = api_server_command(sandbox, port, &etcd_url, &token)?;
        let plane = Self {
            api: Endpoint::new("https", port, Some(&token))?,
            admin_kubeconfig: kubeconfig(sandbox, port, "admin", &token, "default")?,
            port,
            api_server: Mutex::new(Server { command, running: None }),
            etcd: Mutex::new(Server { command: etcd, running }),
            controller_manager: None,
        };
        plane.start_api_server(sandbox)?;
        Ok(plane)
    }

    /// Call it once the CRDs exist, since the garbage collector looks for new kinds only twice a minute.
    pub(crate) fn start_controller_manager(&mut self, sandbox: &Sandbox) -> Result<()> {
        let mut command = Command::new(find_program(sandbox, "kube-controller-manager")?);
        command.arg("--kubeconfig").arg(&self.admin_kubeconfig).arg(format!("--controllers={CONTROLLERS}"));
        command.args(["--leader-elect=false", "--secure-port=0", "--kube-api-qps=200", "--kube-api-burst=400"]);
        self.controller_manager = Some(sandbox.start("kube-controller-manager", &mut command)?);
        Ok(())
    }

    pub(crate) fn check_running(&mut self) -> Result<()> {
        self.etcd.get_mut().running.iter_mut().chain(&mut self.controller_manager).try_for_each(Daemon::check_running)
    }

    /// Does nothing if it runs already.
    pub(crate) fn start_api_server(&self, sandbox: &Sandbox) -> Result<()> {
        let mut server = self.api_server.lock();
        if server.running.is_none() {
            let mut daemon = sandbox.start("kube-apiserver", &mut server.command)?;
            eventually_while(
                "the API server",
                || daemon.check_running(),
                || self.api.get("/readyz")?.assert_accepted(),
            )?;
            server.running = Some(daemon);
        }
        Ok(())
    }

    pub(crate) fn restart_etcd(&self, sandbox: &Sandbox) -> Result<()> {
        let mut etcd = self.etcd.lock();
        etcd.running = None;
        etcd.running = Some(sandbox.start("etcd", &mut etcd.command)?);
        Ok(())
    }

    pub(crate) fn api_server_cpu_time(&self) -> Result<Duration> {
        self.api_server.lock().running.as_ref().context("the API server is stopped")?.cpu_time()
    }

    pub(crate) fn stop_api_server(&self) {
        self.api_server.lock().running = None;
    }
}

/// `port` is the API server's, or leads to it.
pub(crate) fn kubeconfig(sandbox: &Sandbox, port: u16, user: &str, token: &str, namespace: &str) -> Result<PathBuf> {
    let server = format!("https://127.0.0.1:{port}");
    let config = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "ephor", "cluster": {"server": server, "certificate-authority": sandbox.path("tls.crt")}}],
        "users": [{"name": user, "user": {"token": token}}],
        "contexts": [{"name": "ephor", "context": {"cluster": "ephor", "user": user, "namespace": namespace}}],
        "current-context": "ephor",
    });
    sandbox.write(&format!("{user}.kubeconfig"), &config.to_string())
}

fn api_server_command(sandbox: &Sandbox, port: u16, etcd_url: &str, admin_token: &str) -> Result<Command> {
    let serving = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()])?;
    let accounts = rcgen::KeyPair::generate()?;
    let mut command = Command::new(find_program(sandbox, "kube-apiserver")?);
    for (flag, file, text) in [
        ("--tls-cert-file", "tls.crt", serving.cert.pem()),
        ("--tls-private-key-file", "tls.key", serving.signing_key.serialize_pem()),
        ("--service-account-signing-key-file", "accounts.key", accounts.serialize_pem()),
        ("--service-account-key-file", "accounts.pub", accounts.public_key_pem()),
        ("--token-auth-file", "tokens.csv", format!("{admin_token},admin,admin,system:masters\n")),
    ] {
        command.arg(flag).arg(sandbox.write(file, &text)?);
    }
    command.args([format!("--secure-port={port}"), format!("--etcd-servers={etcd_url}")]).args([
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        // A loopback address cannot be the endpoint of the `kubernetes` Service.
        "--endpoint-reconciler-type=none",
        // A webhook behind a Service then has no endpoint, and nothing is dialled.
        "--enable-aggregator-routing",
        "--service-cluster-ip-range=10.96.0.0/24",
        "--service-account-issuer=https://kubernetes.default.svc",
        "--authorization-mode=RBAC",
        "--allow-privileged",
        "--feature-gates=MutatingAdmissionPolicy=true",
        "--runtime-config=admissionregistration.k8s.io/v1beta1=true",
    ]);
    audit::turn_on(sandbox, &mut command)?;
    Ok(command)
}

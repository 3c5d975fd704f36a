//! The controllers' Deployments, which tell what is installed and how it is set up.

use anyhow::{Result, ensure};
use clap::Parser;
use ephor_json::{Document, Json};
use ephor_runtime::flags::{self, ProcessFlags};
use ephor_runtime::watch::Source;
use k8s_openapi::api::apps::v1::Deployment;
use serde::Serialize;

use super::report::{Findings, Severity};
use super::survey::{Reader, Survey};
use super::tree::{items, name, texts, title};

pub(super) const ADMISSION: &str = "admission-controller";
pub(super) const BACKGROUND: &str = "background-controller";
pub(super) const REPORTS: &str = "reports-controller";
pub(super) const CLEANUP: &str = "cleanup-controller";
const COMPONENT: &str = "app.kubernetes.io/component";

/// The flags that decide what policies and exceptions mean.
const HEEDED: [&str; 4] =
    ["enablePolicyException", "exceptionNamespace", "forceFailurePolicyIgnore", "allowHTTPInNamespacedPolicies"];

pub(super) struct Install {
    /// `None` if there is no controller.
    pub(super) engine: Option<Engine>,
    pub(super) flags: ProcessFlags,
    deployments: Vec<Document>,
}

#[derive(Serialize)]
pub(super) struct Engine {
    pub(super) name: &'static str,
    pub(super) version: String,
    pub(super) namespace: String,
}

/// A controller's Deployment.
#[derive(Clone, Copy)]
pub(crate) struct Controller<'a>(pub(crate) Json<'a>);

#[derive(Parser)]
struct CommonFlags {
    #[command(flatten)]
    process: ProcessFlags,
}

/// Reads the flags that all of Ephor's controllers have.
pub(super) fn parse_flags(arguments: impl IntoIterator<Item = String>) -> Result<ProcessFlags, clap::Error> {
    let words = ["controller".into()].into_iter().chain(arguments.into_iter().map(Into::into));
    flags::parse_from::<CommonFlags>(&[], words).map(|flags| flags.process)
}

impl Install {
    pub(super) fn find(reader: &Reader, namespace: &str) -> Result<Self> {
        let selector = format!("{COMPONENT} in ({ADMISSION},{BACKGROUND},{REPORTS},{CLEANUP})");
        let mut deployments = reader.list(&[Source::of::<Deployment>().within(namespace).labelled(&selector)])?;
        deployments.retain(|deployment| Controller(deployment.root()).variable("KYVERNO_NAMESPACE").is_some());
        let all = || deployments.iter().map(|deployment| Controller(deployment.root()));
        let main = all().min_by_key(|controller| controller.role() != ADMISSION);
        let is_one = all().all(|controller| Some(controller.namespace()) == main.map(Controller::namespace));
        ensure!(is_one, "several namespaces have controllers; choose one with --namespace");
        let heeded = HEEDED.iter().filter_map(|flag| Some(format!("--{flag}={}", main?.flag(flag)?)));
        let (engine, flags) = (main.map(Controller::engine), parse_flags(heeded)?);
        Ok(Install { engine, flags, deployments })
    }

    pub(super) fn controllers(&self) -> impl Iterator<Item = Controller<'_>> {
        self.deployments.iter().map(|deployment| Controller(deployment.root()))
    }

    pub(super) fn controller(&self, role: &str) -> Option<Controller<'_>> {
        self.controllers().find(|controller| controller.role() == role)
    }

    /// The controller that keeps and serves a webhook configuration.
    pub(super) fn owner(&self, configuration: Json<'_>) -> Option<Controller<'_>> {
        let is_cleanups = ["kyverno-cleanup-", "kyverno-ttl-"].iter().any(|it| name(configuration).starts_with(it));
        self.controller(if is_cleanups { CLEANUP } else { ADMISSION })
    }

    pub(super) fn is_kyverno(&self) -> bool {
        self.engine.as_ref().is_some_and(|engine| engine.name == "Kyverno")
    }
}

impl<'a> Controller<'a> {
    pub(super) fn role(self) -> &'a str {
        self.0.text_at(&["metadata", "labels", COMPONENT])
    }

    pub(crate) fn namespace(self) -> &'a str {
        self.0.text_at(&["metadata", "namespace"])
    }

    pub(super) fn account(self) -> &'a str {
        self.0.at(&["spec", "template", "spec", "serviceAccountName"]).and_then(Json::as_str).unwrap_or("default")
    }

    pub(super) fn count(self, path: &[&str]) -> i64 {
        if let Some(Json::Int(count)) = self.0.at(path) { count } else { 0 }
    }

    /// Each flag with its value. One that has none is a switch.
    pub(super) fn flags(self) -> impl Iterator<Item = (&'a str, &'a str)> {
        let mut words = texts(self.container(), &["args"]).peekable();
        std::iter::from_fn(move || {
            let word = words.next()?.trim_start_matches('-');
            word.split_once('=')
                .or_else(|| Some((word, words.next_if(|next| !next.starts_with('-')).unwrap_or("true"))))
        })
    }

    pub(crate) fn flag(self, wanted: &str) -> Option<&'a str> {
        self.flags().filter(|(flag, _)| *flag == wanted).last().map(|(_, value)| value)
    }

    pub(crate) fn variable(self, wanted: &str) -> Option<&'a str> {
        let mut all = items(self.0, &["spec", "template", "spec", "containers"]).flat_map(|it| items(it, &["env"]));
        all.find(|variable| variable.text_at(&["name"]) == wanted).map(|variable| variable.text_at(&["value"]))
    }

    /// The command that shows its log.
    pub(super) fn logs(self) -> String {
        format!("`kubectl logs -n {} deployment/{}`", self.namespace(), name(self.0))
    }

    /// Sidecars may come first.
    fn container(self) -> Json<'a> {
        let is_own = |it: &Json<'_>| items(*it, &["env"]).any(|entry| entry.text_at(&["name"]) == "KYVERNO_NAMESPACE");
        items(self.0, &["spec", "template", "spec", "containers"]).find(is_own).unwrap_or_default()
    }

    fn engine(self) -> Engine {
        let image = self.container().text_at(&["image"]).split('@').next().unwrap_or_default();
        let image = image.rsplit('/').next().unwrap_or_default();
        let is_ours =
            [image, self.0.text_at(&["metadata", "labels", "helm.sh/chart"])].iter().any(|it| it.starts_with("ephor"));
        let version = image.split_once(':').map_or("(untagged)", |(_, tag)| tag).into();
        Engine { name: if is_ours { "Ephor" } else { "Kyverno" }, version, namespace: self.namespace().into() }
    }
}

pub(super) fn check(survey: &Survey, found: &mut Findings) -> Result<()> {
    let install = survey.install()?;
    if install.engine.is_none() {
        let mend = "install the chart, or check --context and --namespace";
        found.add((Severity::Error, "no-install"), "the cluster", "no controller of Ephor or Kyverno was found", mend);
    }
    for controller in install.controllers().filter(|it| it.count(&["status", "availableReplicas"]) == 0) {
        let mend = match controller.count(&["spec", "replicas"]) {
            0 => {
                format!("`kubectl scale -n {} deployment/{} --replicas=1`", controller.namespace(), name(controller.0))
            }
            _ => format!("read its Pods' events, and {}", controller.logs()),
        };
        found.add((Severity::Error, "controller-down"), &title(controller.0), "no replica is available", mend);
    }
    Ok(())
}

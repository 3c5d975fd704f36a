//! The flags that name policies, resources, and what stands in for a cluster.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clap::Args;

use crate::cluster::Connection;
use crate::input::STDIN;
use crate::input::payloads::Form;

#[derive(Args)]
pub(crate) struct Sources {
    /// Policies: files, folders, git URLs, or - for standard input
    #[arg(value_name = "POLICY")]
    pub(crate) policies: Vec<PathBuf>,
    /// Resources: files, folders, or - for standard input. With --cluster, names
    #[arg(short, long = "resource", alias = "resources", value_name = "PATH", value_delimiter = ',')]
    pub(crate) resources: Vec<PathBuf>,
    /// JSON or YAML documents, for policies in JSON mode
    #[arg(long = "json", value_name = "FILE", value_delimiter = ',')]
    json_payloads: Vec<PathBuf>,
    /// Check requests as JSON, for policies in HTTP mode
    #[arg(long = "http-payload", value_name = "FILE", value_delimiter = ',')]
    http_payloads: Vec<PathBuf>,
    /// Check requests as JSON, for policies in Envoy mode
    #[arg(long = "envoy-payload", value_name = "FILE", value_delimiter = ',')]
    envoy_payloads: Vec<PathBuf>,
    /// Objects that rules on existing objects may change
    #[arg(long = "target-resource", alias = "target-resources", value_name = "PATH", value_delimiter = ',')]
    pub(super) targets: Vec<PathBuf>,
    /// The parameters of admission policies, and further objects that policies may read
    #[arg(long = "parameter-resource", value_name = "PATH", value_delimiter = ',')]
    pub(super) parameters: Vec<PathBuf>,
    /// PolicyExceptions
    #[arg(short, long = "exception", alias = "exceptions", value_name = "PATH", value_delimiter = ',')]
    pub(super) exceptions: Vec<PathBuf>,
    /// Also use the exceptions among the resources
    #[arg(long, alias = "exceptions-with-resources")]
    pub(super) exceptions_within_resources: bool,
    /// Also use the exceptions among the policies
    #[arg(long)]
    pub(super) exceptions_within_policies: bool,
    /// A Values file: variables, and the labels of namespaces
    #[arg(short = 'f', long, value_name = "FILE")]
    pub(super) values_file: Option<PathBuf>,
    /// Variables of classic policies
    #[arg(short, long, value_name = "KEY=VALUE", value_delimiter = ',')]
    pub(super) set: Vec<String>,
    /// Read image data from registries
    #[arg(long)]
    pub(crate) registry: bool,
    /// A UserInfo file: who makes the requests
    #[arg(short, long, value_name = "FILE")]
    pub(super) userinfo: Option<PathBuf>,
    /// A Context file: the objects and images that CEL policies look up
    #[arg(long, value_name = "FILE")]
    pub(super) context_file: Option<PathBuf>,
    /// CustomResourceDefinitions, which give their kinds' plural, scope and schema
    #[arg(long, alias = "crd-path", value_name = "PATH", value_delimiter = ',')]
    pub(super) crd_paths: Vec<PathBuf>,
    /// The branch of a git URL, whose path is then a folder
    #[arg(short = 'b', long, value_name = "BRANCH")]
    pub(super) git_branch: Option<String>,
    /// The user for git URLs
    #[arg(long, requires = "password")]
    pub(super) username: Option<String>,
    /// That user's password or token
    #[arg(long, requires = "username")]
    pub(super) password: Option<String>,
    #[command(flatten)]
    pub(crate) cluster: ClusterFlags,
    #[command(flatten)]
    inert: InertFlags,
}

#[derive(Args)]
#[command(next_help_heading = "A live cluster")]
pub(crate) struct ClusterFlags {
    /// Take the resources from a cluster, and let it answer lookups. Nothing is written
    #[arg(short = 'c', long = "cluster")]
    pub(crate) enabled: bool,
    #[command(flatten)]
    pub(super) connection: Connection,
    /// List only this namespace
    #[arg(short, long)]
    pub(crate) namespace: Option<String>,
    /// List only the kinds that have no namespace; with --namespace, those too
    #[arg(long)]
    pub(super) cluster_wide_resources: bool,
    /// How many kinds to list at once
    #[arg(long, default_value_t = 1, value_name = "COUNT", value_parser = clap::value_parser!(u16).range(1..))]
    pub(super) concurrent: u16,
    /// How many objects to ask for at once
    #[arg(long, default_value_t = 500, value_name = "COUNT")]
    pub(super) batch_size: u32,
    /// Warn of a kind that cannot be listed, and go on
    #[arg(long, default_value = "true")]
    pub(super) continue_on_error: bool,
}

/// Kyverno's flags that have nothing to steer here.
#[derive(Args)]
struct InertFlags {
    /// An error is always one result, and never ends the run.
    #[arg(long, hide = true)]
    continue_on_fail: bool,
}

impl Sources {
    pub(crate) fn payloads(&self) -> impl Iterator<Item = (Form, &PathBuf)> {
        let lists =
            [(Form::Json, &self.json_payloads), (Form::Http, &self.http_payloads), (Form::Envoy, &self.envoy_payloads)];
        lists.into_iter().flat_map(|(form, paths)| paths.iter().map(move |path| (form, path)))
    }

    pub(crate) fn check(&self) -> Result<()> {
        let piped = |paths: &[PathBuf]| paths.iter().any(|path| path == Path::new(STDIN));
        let has_payloads = self.payloads().next().is_some();
        ensure!(
            self.values_file.is_none() || self.set.is_empty(),
            "pass the values either using set flag or values_file flag"
        );
        ensure!(
            !(piped(&self.policies) && piped(&self.resources)),
            "a stdin pipe can be used for either policies or resources, not both"
        );
        ensure!(
            self.resources.is_empty() || self.json_payloads.is_empty(),
            "both resource and json files can not be used together, use one or the other"
        );
        ensure!(!self.cluster.enabled || !has_payloads, "payloads and --cluster cannot be used together");
        Ok(())
    }
}

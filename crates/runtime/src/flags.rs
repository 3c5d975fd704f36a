//! Kyverno's flags, in Go's syntax: one or two dashes, `=value` or a following word, bare booleans, the last wins.
//!
//! A flag either works or is [`Inert`]: accepted at the values that ask for nothing, and otherwise refused by name.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Arg, ArgAction, Args, Command, Parser, ValueEnum};

use crate::certificates::MetricsTlsFlags;
use crate::lookups::RegistryFlags;
use crate::otlp::OtlpFlags;
use crate::outbound::{Allowed, Blocked};
pub use crate::reporting::ReportingFlags;

/// The flags of every controller.
#[derive(Args, Clone, Debug)]
#[command(rename_all = "camelCase", about = None, long_about = None)]
pub struct ProcessFlags {
    /// How log lines are written
    #[arg(long, default_value = "text")]
    pub(crate) logging_format: LogFormat,
    /// Verbosity: 0 for warnings, 1 to 3 for changes, 4 and 5 for detail, 6 for the libraries too
    #[arg(long, default_value_t = 2)]
    pub(crate) v: u8,
    /// Never colour log lines, even on a terminal
    #[arg(long)]
    pub(crate) disable_log_color: bool,
    /// A kubeconfig file; without one, $KUBECONFIG or the Pod's ServiceAccount is used
    #[arg(long, default_value = "", value_parser = |text: &str| Ok::<_, String>(PathBuf::from(text)))]
    pub(crate) kubeconfig: PathBuf,
    /// Requests a second to the API server; 0 is unlimited
    #[arg(long = "clientRateLimitQPS", default_value_t = 100.0)]
    pub(crate) client_rate_limit_qps: f64,
    /// Requests that may go to the API server at once
    #[arg(long, default_value_t = 200)]
    pub(crate) client_rate_limit_burst: u32,
    /// Events written a second; 0 is unlimited
    #[arg(long = "eventsRateLimitQPS", default_value_t = 1000.0)]
    pub(crate) events_rate_limit_qps: f64,
    /// Events that may be written at once
    #[arg(long, default_value_t = 2000)]
    pub(crate) events_rate_limit_burst: u32,
    /// Events that may wait to be written; more are dropped
    #[arg(long, default_value_t = 1000)]
    pub(crate) max_queued_events: usize,
    /// Event reasons that are never written
    #[arg(long, value_delimiter = ',', action = ArgAction::Set)]
    pub(crate) omit_events: Vec<String>,
    /// How long discovery and permission checks are trusted
    #[arg(long, default_value = "15m", value_parser = period)]
    pub resync_period: Duration,
    /// Refresh discovery as soon as a CRD changes
    #[arg(long)]
    pub(crate) crd_watcher: bool,
    /// How often the Lease is renewed; it lasts six times as long
    #[arg(long, default_value = "2s", value_parser = period)]
    pub(crate) leader_election_retry_period: Duration,
    /// Collect and serve no metrics; the probes stay
    #[arg(long)]
    pub(crate) disable_metrics: bool,
    /// The address that metrics and probes are served on; empty for all
    #[arg(long, default_value = "")]
    pub(crate) metrics_host: String,
    /// The port of /metrics, /health/liveness and /health/readiness
    #[arg(long, default_value_t = 8000)]
    pub(crate) metrics_port: u16,
    /// The largest reply to a policy's API or HTTP call, in bytes; 0 is unlimited
    #[arg(long = "maxAPICallResponseLength", default_value_t = 2_000_000)]
    pub(crate) max_api_call_response_length: usize,
    /// How long a policy's API or HTTP call may take; 0 is unlimited
    #[arg(long, default_value = "30s", value_parser = duration)]
    pub(crate) api_call_timeout: Duration,
    /// Answer from a watch for the ConfigMaps that are labelled cache.kyverno.io/enabled
    #[arg(long, default_value = "true")]
    pub(crate) enable_config_map_caching: bool,
    /// Load a context entry when it is first used, and not before its rule runs
    #[arg(long, env = "FLAG_ENABLE_DEFERRED_LOADING", default_value = "true")]
    pub(crate) enable_deferred_loading: bool,
    /// A token that cluster-scoped policies send to the services that they call, if this file exists
    #[arg(long, default_value = "/var/run/secrets/kyverno/apicall/token")]
    pub(crate) api_call_token_path: std::path::PathBuf,
    /// How many GlobalContextEntries are loaded; 0 is unlimited
    #[arg(long, default_value_t = 0)]
    pub(crate) max_global_context_entries: u16,
    /// Let namespaced policies make HTTP calls
    #[arg(long = "allowHTTPInNamespacedPolicies", env = "FLAG_ENABLE_HTTP_IN_NAMESPACED_POLICIES")]
    pub(crate) allow_http_in_namespaced_policies: bool,
    /// Host names, addresses and CIDR ranges that policies may not call
    #[arg(long, env = "FLAG_HTTP_BLOCKLIST", default_value = Blocked::DEFAULT)]
    pub(crate) http_blocklist: Blocked,
    /// If set, the only URL prefixes that policies may call
    #[arg(long, env = "FLAG_HTTP_ALLOWLIST", default_value = "")]
    pub(crate) http_allowlist: Allowed,
    /// Treat every policy as `failurePolicy: Ignore`
    #[arg(long, env = "FLAG_FORCE_FAILURE_POLICY_IGNORE")]
    pub(crate) force_failure_policy_ignore: bool,
    /// Honour PolicyExceptions
    #[arg(long)]
    pub enable_policy_exception: bool,
    /// The one namespace whose PolicyExceptions count, or `*`
    #[arg(long, default_value = "")]
    pub(crate) exception_namespace: String,
    #[command(flatten)]
    pub(crate) metrics_tls: MetricsTlsFlags,
    #[command(flatten)]
    pub(crate) otlp: OtlpFlags,
    #[command(flatten)]
    pub(crate) registries: RegistryFlags,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

/// Flags that Kyverno has and that do nothing here, for one reason.
#[derive(Clone, Copy, Debug)]
pub struct Inert {
    pub reason: &'static str,
    /// Each flag with the values that are accepted: its default, and what Kyverno's chart passes unasked.
    pub flags: &'static [(&'static str, &'static [&'static str])],
}

const INERT: &[Inert] = &[
    Inert {
        reason: "it tunes the Go runtime",
        flags: &[
            ("autoMemLimitEnabled", &["true", "false"]),
            ("autoMemLimitRatio", &["0.9"]),
            ("profile", &["false"]),
            ("profileAddress", &[""]),
            ("profilePort", &["6060"]),
        ],
    },
    Inert {
        reason: "logs go to standard error, with RFC 3339 times",
        flags: &[
            ("loggingtsFormat", &["default", "rfc3339"]),
            ("add_dir_header", &["false"]),
            ("alsologtostderr", &["false", "true"]),
            ("log_backtrace_at", &[""]),
            ("log_dir", &[""]),
            ("log_file", &[""]),
            ("log_file_max_size", &["1800"]),
            ("logtostderr", &["true"]),
            ("one_output", &["false"]),
            ("skip_headers", &["false"]),
            ("skip_log_headers", &["false"]),
            ("stderrthreshold", &["2"]),
            ("vmodule", &[""]),
        ],
    },
    Inert { reason: "metrics carry no exemplars", flags: &[("exemplarFilter", &["trace-based", "always-off"])] },
    Inert {
        reason: "all metrics are on --metricsPort",
        flags: &[("controllerRuntimeMetricsAddress", &["", ":8080", "0"])],
    },
    Inert {
        reason: "only the cleanup controller uses it",
        flags: &[("cleanupServerHost", &[""]), ("cleanupServerPort", &["9443"])],
    },
];

/// Reads the command line, or explains what is wrong with it and exits. `inert` adds the controller's own.
pub fn parse<F: Parser>(inert: &[Inert]) -> F {
    parse_from(inert, std::env::args_os()).unwrap_or_else(|error| error.exit())
}

pub fn parse_from<F: Parser>(inert: &[Inert], words: impl IntoIterator<Item = OsString>) -> Result<F, clap::Error> {
    let command = F::command().args_override_self(true).mut_args(go_switch);
    let inert =
        INERT.iter().chain(inert).flat_map(|group| group.flags.iter().map(|flag| refusing(group.reason, *flag)));
    let inert: Vec<Arg> =
        inert.filter(|it| command.get_arguments().all(|own| own.get_long() != it.get_long())).collect();
    let command = command.args(inert);
    let words = with_two_dashes(&command, words);
    F::from_arg_matches(&command.try_get_matches_from(words)?)
}

/// A Go duration such as `1h30m`.
pub fn duration(text: &str) -> Result<Duration, String> {
    let nanos = ephor_formats::duration::parse(text).map_err(|error| error.to_string())?;
    u64::try_from(nanos).map(Duration::from_nanos).map_err(|_| "it must not be negative".into())
}

/// A Go duration above zero.
pub fn period(text: &str) -> Result<Duration, String> {
    Some(duration(text)?).filter(|period| !period.is_zero()).ok_or_else(|| "it must be above zero".into())
}

/// Go's `strconv.ParseBool`.
pub(crate) fn boolean(text: &str) -> Result<bool, &'static str> {
    match text {
        "1" | "t" | "T" | "true" | "TRUE" | "True" => Ok(true),
        "0" | "f" | "F" | "false" | "FALSE" | "False" => Ok(false),
        _ => Err("it must be true or false"),
    }
}

fn bare_means_true(flag: Arg) -> Arg {
    flag.action(ArgAction::Set).num_args(0..=1).require_equals(true).default_missing_value("true")
}

/// Lets a switch take `=true` or `=false`, as in Go.
pub fn go_switch(flag: Arg) -> Arg {
    if !matches!(flag.get_action(), ArgAction::SetTrue) {
        return flag;
    }
    let flag = if flag.get_default_values().is_empty() { flag.default_value("false") } else { flag };
    bare_means_true(flag).value_name("BOOL").value_parser(boolean)
}

fn refusing(reason: &'static str, (name, accepted): (&'static str, &'static [&'static str])) -> Arg {
    let is_switch = matches!(accepted.first(), Some(&("true" | "false")));
    let flag = Arg::new(name).long(name).value_name("VALUE").hide(true).value_parser(move |text: &str| {
        let same = |other: &&str| {
            *other == text
                || (is_switch && boolean(text) == boolean(other))
                || duration(text).is_ok_and(|given| duration(other) == Ok(given))
        };
        if accepted.iter().any(same) { Ok(()) } else { Err(format!("{reason}; it accepts only {accepted:?}")) }
    });
    if is_switch { bare_means_true(flag) } else { flag }
}

fn with_two_dashes(command: &Command, words: impl IntoIterator<Item = OsString>) -> Vec<OsString> {
    let is_long = |name: &str| name.len() > 1 || command.get_arguments().any(|flag| flag.get_long() == Some(name));
    let respell = |word: OsString| match word.to_str().and_then(|text| text.strip_prefix('-')) {
        Some(rest) if rest.starts_with(char::is_alphabetic) && rest.split('=').next().is_some_and(is_long) => {
            format!("--{rest}").into()
        }
        _ => word,
    };
    words.into_iter().map(respell).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Parser)]
    struct Flags {
        #[command(flatten)]
        process: ProcessFlags,
        #[command(flatten)]
        reporting: ReportingFlags,
    }

    fn read(line: &str) -> Result<Flags, String> {
        let words = ["controller"].into_iter().chain(line.split_whitespace()).map(OsString::from);
        parse_from(&[], words).map_err(|error| error.to_string())
    }

    #[test]
    fn go_syntax_is_read() {
        type Holds = fn(&Flags) -> bool;
        let cases: &[(&str, Holds)] = &[
            ("", |f| f.process.v == 2 && !f.process.crd_watcher && f.reporting.keeps("validate", "skip")),
            ("-v 4", |f| f.process.v == 4),
            ("--v=2 -v=6", |f| f.process.v == 6),
            ("-crdWatcher -metricsPort 1", |f| f.process.crd_watcher && f.process.metrics_port == 1),
            ("--crdWatcher=True --crdWatcher=0", |f| !f.process.crd_watcher),
            ("-resyncPeriod=1h30m", |f| f.process.resync_period == Duration::from_mins(90)),
            ("--omitEvents=A,B --omitEvents=C", |f| f.process.omit_events == ["C"]),
            ("--allowedResults=fail", |f| {
                f.reporting.keeps("validate", "fail") && !f.reporting.keeps("validate", "pass")
            }),
            ("--enableReporting=", |f| !f.reporting.keeps("validate", "fail")),
            ("--profile=0 -enableDeferredLoading --imageVerifyCacheTTLDuration=1h --tufRoot=", |_| true),
        ];
        for (line, holds) in cases {
            assert!(holds(&read(line).unwrap()), "{line}");
        }
    }

    #[test]
    fn a_refusal_names_the_flag_and_the_cause() {
        for (line, flag, cause) in [
            ("--profile", "--profile", "Go runtime"),
            ("-otelConfig http", "--otelConfig", "prometheus, grpc"),
            ("--crdWatcher=yes", "--crdWatcher", "true or false"),
            ("--resyncPeriod=0", "--resyncPeriod", "above zero"),
            ("--apiCallTimeout=-1s", "--apiCallTimeout", "negative"),
            ("--httpBlocklist=10.0.0.0/99", "--httpBlocklist", "10.0.0.0/99"),
            ("--registryCredentialHelpers=default,vault", "--registryCredentialHelpers", "amazon"),
            ("--tufRootRaw={}", "--tufRootRaw", "base64"),
            ("-nonsense", "--nonsense", "unexpected"),
        ] {
            let error = read(line).err().unwrap();
            assert!(error.contains(flag) && error.contains(cause), "{line}: {error}");
        }
    }
}

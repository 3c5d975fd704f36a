//! Which results reach the reports, for admission and scans alike.

use clap::{ArgAction, Args};
use ephor_api::report::PolicyResult;
use ephor_policy::{Operation, Policy, Request, RuleResult, Stage};

use crate::redact::without_secret_data;

/// A message may quote a whole object, and a report that etcd refuses would hide every other result.
const LONGEST_TEXT: usize = 32 << 10;

/// Which results reach the reports.
#[derive(Args, Clone, Debug)]
#[command(rename_all = "camelCase", about = None, long_about = None)]
pub struct ReportingFlags {
    /// The rule types that are reported
    #[arg(long, value_delimiter = ',', action = ArgAction::Set)]
    #[arg(default_value = "validate,mutate,mutateExisting,generate,imageVerify")]
    #[arg(value_parser = ["validate", "mutate", "mutateExisting", "generate", "imageVerify", ""])]
    enable_reporting: Vec<String>,
    /// The results that are reported
    #[arg(long, value_delimiter = ',', action = ArgAction::Set, default_value = "pass,fail,error,warn,skip")]
    #[arg(value_parser = ["pass", "fail", "error", "warn", "skip", ""])]
    allowed_results: Vec<String>,
}

impl ReportingFlags {
    /// A result as reports show it, unless a flag or the policy's label keeps it out.
    pub fn entry(
        &self,
        request: &Request<'_>,
        stage: Stage,
        policy: &Policy,
        result: &RuleResult<'_>,
    ) -> Option<PolicyResult> {
        let outcome = policy.reported_outcome(result).as_str();
        let is_kept = policy.is_reported() && self.keeps(rule_type(policy.nominal_stage(result.rule, stage))?, outcome);
        let mut entry = is_kept.then(|| policy.report_entry(result, jiff::Timestamp::now()))?;
        for text in entry.properties.values_mut().chain([&mut entry.message]) {
            if let std::borrow::Cow::Owned(withheld) = without_secret_data(request, text) {
                *text = withheld;
            }
            text.truncate(text.floor_char_boundary(LONGEST_TEXT));
        }
        Some(entry)
    }

    /// As [`Self::entry`]. A result of an update that `--allowedResults` leaves out still ends the rule's earlier one.
    pub fn entry_or_retraction(
        &self,
        request: &Request<'_>,
        stage: Stage,
        policy: &Policy,
        result: &RuleResult<'_>,
    ) -> Option<PolicyResult> {
        self.entry(request, stage, policy, result).or_else(|| {
            let rule_type = rule_type(policy.nominal_stage(result.rule, stage))
                .filter(|_| request.operation == Operation::Update && policy.is_reported())?;
            self.allowed_results.iter().find(|earlier| !earlier.is_empty() && self.keeps(rule_type, earlier))?;
            let PolicyResult { policy, rule, source, timestamp, .. } =
                policy.report_entry(result, jiff::Timestamp::now());
            Some(PolicyResult { policy, rule, source, timestamp, ..PolicyResult::default() })
        })
    }

    pub(crate) fn keeps(&self, rule_type: &str, outcome: &str) -> bool {
        self.enable_reporting.iter().any(|kept| kept == rule_type)
            && self.allowed_results.iter().any(|kept| kept == outcome)
    }
}

fn rule_type(stage: Stage) -> Option<&'static str> {
    Some(match stage {
        Stage::Mutate => "mutate",
        Stage::VerifyImages => "imageVerify",
        Stage::Validate => "validate",
        Stage::MutateExisting => "mutateExisting",
        Stage::Generate => "generate",
        Stage::Delete => return None,
    })
}

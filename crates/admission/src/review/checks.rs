//! The checks on the engine's own objects: policies, exceptions and global context entries.

use ephor_formats::account;
use ephor_policy::{Accounts, Exception, Policy, Problem, Request, WriteVerdict, check_write};
use ephor_runtime::lookups::Writes;
use tokio::task::block_in_place;
use tokio::time::Instant;

use super::{Reviewer, Verdict};
use crate::webhooks::Check;

impl Reviewer {
    pub(super) async fn check(&self, check: Check, request: &Request<'_>, deadline: Instant) -> Verdict {
        let mut verdict = match check {
            Check::Nothing => return Verdict::default(),
            _ if request.resource.group == "kyverno.io" => self.check_classic(request, deadline).await,
            Check::Exception => {
                let exception = block_in_place(|| Exception::compile(request.object));
                judge(exception.as_ref().map_or(&[], Exception::problems), request)
            }
            Check::Policy | Check::GlobalContextEntry => {
                let policy = block_in_place(|| Policy::compile(request.object, &self.process.flags().policy_options()));
                judge(policy.as_ref().map_or(&[], Policy::problems), request)
            }
        };
        if check == Check::Exception {
            let ignored = self.process.flags().exception_ignored(request.resource.group, request.namespace);
            let ending = block_in_place(|| Exception::compile(request.object)?.notice(jiff::Timestamp::now()));
            ignored.into_iter().chain(ending.as_deref()).for_each(|warning| verdict.warn(warning));
        }
        verdict
    }

    async fn check_classic(&self, request: &Request<'_>, deadline: Instant) -> Verdict {
        let (flags, options) = (&self.flags, self.process.flags().policy_options());
        let own = match flags.own_account.as_str() {
            "" => String::new(),
            name => account::username(&self.process.identity().namespace, name),
        };
        let accounts = Accounts {
            admission: &own,
            background: &flags.background_service_account_name,
            reports: &flags.reports_service_account_name,
            ..Accounts::default()
        };
        // The checks create nothing but access reviews, which are never stored.
        let mut inquiry = self.lookups.begin(Writes::Real, deadline);
        let checked = inquiry.settle(|answers| {
            block_in_place(|| check_write(request.object, request.old_object, &options, accounts, answers))
        });
        let WriteVerdict { denial, warnings } = checked.await.unwrap_or_default();
        let mut verdict = denial.map(Verdict::denial).unwrap_or_default();
        warnings.iter().for_each(|warning| verdict.warn(warning));
        verdict
    }
}

/// As in Kyverno, each reason for a refusal is a warning too.
fn judge(problems: &[Problem], request: &Request<'_>) -> Verdict {
    let refusals: Vec<&Problem> =
        problems.iter().filter(|problem| problem.refuses(request.object, request.old_object)).collect();
    let mut verdict = if refusals.is_empty() { Verdict::default() } else { Verdict::denial(Problem::join(refusals)) };
    problems.iter().for_each(|problem| verdict.warn(&problem.to_string()));
    verdict
}

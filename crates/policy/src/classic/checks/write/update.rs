//! What an update may change in a generate rule, whose objects were made from the stored one.

use ephor_api::classic::{MatchResources, PolicySpec, Rule};

use crate::classic::checks::{Findings, generate};

/// True if a target or a source is left behind. That earns a warning, and then anything else may change too.
pub(super) fn check(found: &mut Findings, spec: &PolicySpec, stored: &PolicySpec) -> bool {
    let place = |rule| generate::of(rule).map(|it| (&it.pattern.resource, &it.pattern.clone, &it.pattern.clone_list));
    let stored_rules = || stored.rules.iter().filter(|rule| generate::of(rule).is_some());
    if stored_rules().any(|old| spec.rules.iter().all(|rule| place(rule) != place(old))) {
        let cause = "no synchronization will be performed to the old target resource upon policy updates: changes in the \
                     generate rule pattern could result in stale targets";
        found.warn("spec.rules", cause);
        return true;
    }
    let synchronizes = stored_rules().filter_map(generate::of).any(|it| it.synchronize);
    let fixed_part = |rule: &Rule| {
        let r#match = if synchronizes { rule.r#match.clone() } else { MatchResources::default() };
        Rule { generate: None, r#match, ..rule.clone() }
    };
    let kept: Vec<_> = spec.rules.iter().filter(|rule| generate::of(rule).is_some()).map(fixed_part).collect();
    for Rule { name, .. } in stored_rules().filter(|old| !kept.contains(&fixed_part(old))) {
        let cause = format!("changes of immutable fields of a rule spec in a generate rule is disallowed: rule {name}");
        found.refuse("spec.rules", cause);
    }
    false
}

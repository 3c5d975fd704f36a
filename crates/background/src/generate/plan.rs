//! What is to happen to each object. Nothing here reads or writes.

use crate::ledger::{Seal, Target};

/// What is known of an object that the rule wants and that exists.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Existing {
    pub(super) is_classic: bool,
    pub(super) synchronize: bool,
    /// A request or the annotation asked for this run.
    pub(super) is_deliberate: bool,
    /// The rule cannot give the same object twice, and has not changed since it made this one.
    pub(super) is_unrepeatable: bool,
    /// Its labels name this rule and this trigger.
    pub(super) is_labelled: bool,
    /// Its labels name another trigger or rule that keeps it synchronized.
    pub(super) has_rival: bool,
    pub(super) before: Option<Seal>,
    pub(super) now: Option<Seal>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Step {
    /// It is someone else's.
    Yield,
    Keep,
    /// What the rule wants has changed, or is not known to be there.
    Update,
    /// Someone has edited it.
    Mend,
}

impl Existing {
    pub(super) fn step(self) -> Step {
        let seals = self.before.zip(self.now).filter(|(before, now)| before.uid == now.uid);
        let is_ours = self.is_labelled || seals.is_some() && !self.has_rival;
        // A classic rule takes over any object in its way. Two that want the same one must not take turns for ever.
        let takes_over = self.is_classic && self.synchronize && (self.is_deliberate || !self.has_rival);
        match seals {
            _ if !is_ours && !takes_over => Step::Yield,
            _ if !self.synchronize && (self.is_classic || !self.is_deliberate) => Step::Keep,
            Some((before, now)) if before == now => Step::Keep,
            Some((before, now)) if self.is_unrepeatable && before.stored == now.stored => Step::Keep,
            None if self.is_unrepeatable && self.is_labelled => Step::Keep,
            Some((before, now)) if before.wanted == now.wanted || self.is_unrepeatable => Step::Mend,
            _ => Step::Update,
        }
    }
}

/// Why a rule no longer wants an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Reason {
    TriggerGone,
    /// The trigger is gone, but not known to have been deleted by a requester whom the rule matches.
    Abandoned,
    Mismatch,
    RuleGone {
        orphan: bool,
        keeps_copies: bool,
    },
    /// The rule ran without error and did not give it. `reaimed` if the names in a classic rule have changed.
    LeftOut {
        is_classic: bool,
        reaimed: bool,
    },
    /// The rule failed, for want of this object's source or for another reason.
    Failed {
        lacks_its_source: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Fate {
    /// It stays, and may yet go with its trigger.
    Keep,
    /// The same, but it is not made again once it is missing.
    KeepWhileItExists,
    /// It stays, and is no longer looked after.
    Forget,
    /// The same, and it loses the rule's labels.
    Release,
    Delete,
    DeleteUnlessCopy,
    DeleteIfSourceIsGone,
}

pub(super) fn fate(target: &Target, reason: Reason) -> Fate {
    match reason {
        Reason::RuleGone { orphan: true, .. } => Fate::Forget,
        Reason::RuleGone { keeps_copies: true, .. } => Fate::DeleteUnlessCopy,
        Reason::RuleGone { .. } | Reason::TriggerGone => Fate::Delete,
        Reason::Abandoned => Fate::KeepWhileItExists,
        // Labels can be copied, so they alone do not show that the rule ever wanted it.
        _ if !target.made => Fate::Keep,
        Reason::Mismatch | Reason::LeftOut { is_classic: false, .. } => Fate::Delete,
        Reason::LeftOut { reaimed: true, .. } => Fate::Release,
        Reason::LeftOut { .. } | Reason::Failed { lacks_its_source: true } if target.source.is_some() => {
            Fate::DeleteIfSourceIsGone
        }
        Reason::LeftOut { .. } | Reason::Failed { .. } => Fate::Keep,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::address::Address;

    #[test]
    fn an_object_is_written_only_if_it_is_the_rules_and_differs() {
        let seal = |uid, wanted, stored| Some(Seal { uid, wanted, stored });
        let (before, now) = (seal(1, 1, 1), seal(1, 1, 1));
        let ours = Existing { synchronize: true, is_labelled: true, before, now, ..Existing::default() };
        let foreign = Existing { is_labelled: false, now: seal(2, 2, 2), ..ours };
        let classic = Existing { is_classic: true, ..foreign };
        let changed = Existing { now: seal(1, 2, 1), ..ours };
        for (existing, step) in [
            (ours, Step::Keep),
            (changed, Step::Update),
            (Existing { now: seal(1, 1, 2), is_labelled: false, ..ours }, Step::Mend),
            (Existing { is_unrepeatable: true, ..changed }, Step::Keep),
            (Existing { synchronize: false, ..changed }, Step::Keep),
            (Existing { synchronize: false, is_deliberate: true, ..changed }, Step::Update),
            (Existing { synchronize: false, is_deliberate: true, is_classic: true, ..changed }, Step::Keep),
            (Existing { is_deliberate: true, ..foreign }, Step::Yield),
            (classic, Step::Update),
            (Existing { has_rival: true, now: seal(1, 1, 2), ..classic }, Step::Yield),
            (Existing { has_rival: true, is_deliberate: true, ..classic }, Step::Update),
        ] {
            assert_eq!(existing.step(), step, "{existing:?}");
        }
    }

    #[test]
    fn an_error_or_a_mere_label_deletes_nothing() {
        let made = Target { made: true, ..Target::default() };
        let copy = Target { source: Some(Address::default()), ..made.clone() };
        let left_out = |is_classic, reaimed| Reason::LeftOut { is_classic, reaimed };
        for (target, reason, expected) in [
            (&made, Reason::Failed { lacks_its_source: true }, Fate::Keep),
            (&copy, Reason::Failed { lacks_its_source: false }, Fate::Keep),
            (&copy, Reason::Failed { lacks_its_source: true }, Fate::DeleteIfSourceIsGone),
            (&made, left_out(true, false), Fate::Keep),
            (&copy, left_out(true, true), Fate::Release),
            (&made, left_out(false, false), Fate::Delete),
            (&Target::default(), left_out(false, false), Fate::Keep),
            (&Target::default(), Reason::Mismatch, Fate::Keep),
            (&made, Reason::RuleGone { orphan: true, keeps_copies: false }, Fate::Forget),
        ] {
            assert_eq!(fate(target, reason), expected, "{reason:?}");
        }
    }
}

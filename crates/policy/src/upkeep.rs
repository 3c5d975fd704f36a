//! What a rule that generates or changes other objects asks of the controller that writes them.

use crate::Stage;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Upkeep {
    /// [`Stage::Generate`] or [`Stage::MutateExisting`].
    pub stage: Stage,
    /// Empty for a CEL policy, which has one such rule and no name for it.
    pub rule: String,
    /// Objects that are there before the rule trigger it too: `generateExisting` or `mutateExistingOnPolicyUpdate`.
    pub existing_triggers: bool,
    /// Generated objects follow their trigger, source and rule.
    pub synchronize: bool,
    /// Generated objects stay when the rule is deleted: `orphanDownstreamOnPolicyDelete`.
    pub orphan: bool,
    pub server_side_apply: bool,
    /// The background controller's own requests do not trigger the rule.
    pub skip_background_requests: bool,
}

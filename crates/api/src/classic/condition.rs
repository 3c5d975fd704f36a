//! The conditions of preconditions, deny rules, cleanup policies and exceptions.

use serde_json::Value;

object! {
    pub struct AnyAllConditions {
        /// Conditions of which one must hold.
        any: Option<Vec<Condition>>,
        /// Conditions that must all hold.
        all: Vec<Condition>,
    }

    pub struct Condition {
        /// The left side.
        key: Value,
        /// How the sides are compared.
        operator: Option<Operator>,
        /// The right side.
        value: Value,
        /// What to say when this condition decides.
        message: String,
    }
}

choice! {
    pub enum Operator {
        Equals = "Equals",
        NotEquals = "NotEquals",
        In = "In",
        AnyIn = "AnyIn",
        AllIn = "AllIn",
        NotIn = "NotIn",
        AnyNotIn = "AnyNotIn",
        AllNotIn = "AllNotIn",
        GreaterThanOrEquals = "GreaterThanOrEquals",
        GreaterThan = "GreaterThan",
        LessThanOrEquals = "LessThanOrEquals",
        LessThan = "LessThan",
        DurationGreaterThanOrEquals = "DurationGreaterThanOrEquals",
        DurationGreaterThan = "DurationGreaterThan",
        DurationLessThanOrEquals = "DurationLessThanOrEquals",
        DurationLessThan = "DurationLessThan",
    }
}

//! Kubernetes label selectors.

use ephor_formats::names;
use ephor_json::Json;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement};

/// A valid selector. An empty one matches everything.
#[derive(Debug, Default)]
pub(crate) struct Selector(Vec<Requirement>);

#[derive(Debug)]
struct Requirement {
    key: String,
    /// Empty for `Exists` and `DoesNotExist`.
    values: Vec<String>,
    negated: bool,
}

impl Selector {
    /// The error says what the API server would refuse.
    pub(crate) fn compile(selector: &LabelSelector) -> Result<Self, String> {
        let labels = selector.match_labels.iter().flatten();
        let labels = labels.map(|(key, value)| Requirement::new(key, vec![value.clone()], false));
        let expressions = selector.match_expressions.iter().flatten().map(Requirement::from_expression);
        labels.chain(expressions).collect::<Result<_, _>>().map(Selector)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn matches(&self, labels: Json<'_>) -> bool {
        self.0.iter().all(|Requirement { key, values, negated }| {
            let label = labels.get(key).and_then(Json::as_str);
            label.is_some_and(|label| values.is_empty() || values.iter().any(|value| value == label)) != *negated
        })
    }
}

impl Requirement {
    fn from_expression(expression: &LabelSelectorRequirement) -> Result<Self, String> {
        let values = expression.values.clone().unwrap_or_default();
        let operator = expression.operator.as_str();
        match (operator, values.is_empty()) {
            ("In" | "NotIn", true) => Err(format!("operator {operator} needs at least one value")),
            ("Exists" | "DoesNotExist", false) => Err(format!("operator {operator} takes no values")),
            ("In" | "Exists", _) => Self::new(&expression.key, values, false),
            ("NotIn" | "DoesNotExist", _) => Self::new(&expression.key, values, true),
            _ => Err(format!("{operator:?} is not a valid label selector operator")),
        }
    }

    fn new(key: &str, values: Vec<String>, negated: bool) -> Result<Self, String> {
        if !names::is_qualified_name(key) {
            return Err(format!("{key:?} is not a valid label key"));
        }
        if let Some(value) = values.iter().find(|value| !names::is_label_value(value)) {
            return Err(format!("{value:?} is not a valid label value"));
        }
        Ok(Requirement { key: key.into(), values, negated })
    }
}

//! The parts that several policy kinds have in common.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;

use crate::define::atomic;

object! {
    #[schemars(transform = atomic)]
    pub struct MatchResources {
        /// Requests to match. One rule is enough.
        resource_rules: Vec<ResourceRule>,
        /// Requests to leave out, even if resourceRules match them.
        exclude_resource_rules: Vec<ResourceRule>,
        /// Labels that the object's namespace must have.
        namespace_selector: Option<LabelSelector>,
        /// Labels that the object must have.
        object_selector: Option<LabelSelector>,
        /// Exact, or Equivalent to match other versions of a resource too.
        match_policy: String,
    }

    #[schemars(transform = atomic)]
    pub struct ResourceRule {
        /// API groups: "" is the core group, and "*" is all.
        api_groups: Vec<String>,
        /// API versions, or "*".
        api_versions: Vec<String>,
        /// Plural names such as pods or pods/exec, or "*".
        resources: Vec<String>,
        /// Object names. Empty means all.
        resource_names: Vec<String>,
        /// CREATE, UPDATE, DELETE, CONNECT or "*".
        operations: Vec<String>,
        /// Cluster, Namespaced or "*".
        scope: String,
    }

    pub struct MatchCondition {
        /// Names the condition in messages.
        name: String = required,
        /// CEL that gives a bool.
        expression: String = required,
    }

    #[schemars(transform = atomic)]
    pub struct Variable {
        /// Later expressions read the value as `variables.<name>`.
        name: String = required,
        /// CEL that gives the value.
        expression: String = required,
    }

    pub struct Validation {
        /// CEL that is true for an acceptable object.
        expression: String = required,
        /// What to say when the expression is false.
        message: String,
        /// CEL that gives the message. It wins over message.
        message_expression: String,
        /// Has no effect: a denial carries no status reason.
        reason: String,
    }

    pub struct AuditAnnotation {
        /// The annotation's name.
        key: String = required,
        /// CEL that gives a string, or null for no annotation.
        value_expression: String = required,
    }

    pub struct Evaluation {
        /// Whether the policy applies to admission requests.
        admission: Option<OnByDefault>,
        /// Whether existing objects are scanned.
        background: Option<OnByDefault>,
        /// Kubernetes (the default), or JSON for any other document.
        mode: String,
    }

    pub struct OnByDefault {
        enabled: bool = true,
    }

    pub struct OffByDefault {
        enabled: bool = default,
    }

    pub struct NativePolicyGeneration {
        enabled: Option<bool>,
    }

    pub struct PodControllers {
        /// Plural names, such as deployments. Absent means all, and empty means none.
        controllers: Option<Vec<String>>,
    }

    pub struct WebhookConfiguration {
        /// How long the API server waits for an answer, from 1 to 30.
        timeout_seconds: Option<i32>,
    }
}

choice! {
    pub enum FailurePolicy {
        Fail = "Fail",
        Ignore = "Ignore",
    }

    pub enum ValidationAction {
        Deny = "Deny",
        Audit = "Audit",
        Warn = "Warn",
    }
}

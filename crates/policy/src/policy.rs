//! A compiled policy of any kind.

use ephor_api::classic::RuleCount;
use ephor_json::Json;
use smallvec::SmallVec;

use crate::annotations::{self, Mode};
use crate::matcher::Sieve;
use crate::report::Reporting;
use crate::rule::{Outline, Rule};
use crate::translation::Original;
use crate::{Origin, PolicyKind, Problem, Request, Severity, Stage, Upkeep, Webhook, cel, classic};

/// The flags that change what a policy compiles to.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Options {
    pub force_failure_policy_ignore: bool,
    pub allow_http_in_namespaced_policies: bool,
    /// The context entries of a rule or a loop are all loaded first, whether they are used or not.
    pub eager_context: bool,
}

#[derive(Debug)]
pub struct Policy {
    kind: PolicyKind,
    identity: Identity,
    mode: Mode,
    pub(crate) options: Options,
    pub(crate) reporting: Reporting,
    pub(crate) failure_policy: FailurePolicy,
    pub(crate) admission: bool,
    pub(crate) background: bool,
    pub(crate) rules: Vec<Rule>,
    /// One for each rule, side by side so that passing over a rule does not load it.
    pub(crate) outlines: SmallVec<[Outline; 3]>,
    /// `applyRules: One`.
    pub(crate) applies_one_rule: bool,
    pub(crate) rule_count: Option<RuleCount>,
    pub(crate) webhooks: Vec<Webhook>,
    pub(crate) named_resources: Vec<[String; 3]>,
    pub(crate) plain_variants: Vec<bool>,
    pub(crate) upkeep: Vec<Upkeep>,
    pub(crate) skips_background_requests: bool,
    rerun_token: Box<str>,
    pub(crate) problems: Vec<Problem>,
    /// Kept only if the policy asks to become one of Kubernetes' own.
    pub(crate) original: Option<Original>,
    /// `status.autogen` as JSON text, which is its most compact form.
    pub(crate) autogen_status: Box<str>,
}

/// Which object a policy or an exception was compiled from.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Identity {
    pub name: String,
    /// Empty for a cluster-scoped kind.
    pub namespace: String,
    /// `<name>` or `<namespace>/<name>`.
    pub key: String,
    pub uid: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum FailurePolicy {
    #[default]
    Fail,
    Ignore,
}

impl Policy {
    /// Compiles a policy; `None` if the object is no policy. What is wrong with it is in [`Policy::problems`].
    ///
    /// The result depends on the object's spec, labels and annotations, and not on its status.
    pub fn compile(object: Json<'_>, options: &Options) -> Option<Policy> {
        Some(Self::compile_as(PolicyKind::of(object)?, object, options))
    }

    /// As [`Policy::compile`], for a caller that knows the kind.
    pub fn compile_as(kind: PolicyKind, object: Json<'_>, options: &Options) -> Policy {
        let mut policy = Self::without_rules(kind, object, options);
        let compiled = match kind {
            PolicyKind::ClusterPolicy | PolicyKind::Policy => classic::compile(&mut policy, object),
            PolicyKind::ClusterCleanupPolicy | PolicyKind::CleanupPolicy => {
                classic::compile_cleanup(&mut policy, object)
            }
            PolicyKind::ValidatingPolicy | PolicyKind::NamespacedValidatingPolicy => {
                cel::compile_validating(&mut policy, object)
            }
            PolicyKind::MutatingPolicy | PolicyKind::NamespacedMutatingPolicy => {
                cel::compile_mutating(&mut policy, object)
            }
            PolicyKind::GeneratingPolicy | PolicyKind::NamespacedGeneratingPolicy => {
                cel::compile_generating(&mut policy, object)
            }
            PolicyKind::DeletingPolicy | PolicyKind::NamespacedDeletingPolicy => {
                cel::compile_deleting(&mut policy, object)
            }
            PolicyKind::ImageValidatingPolicy | PolicyKind::NamespacedImageValidatingPolicy => {
                cel::compile_images(&mut policy, object)
            }
            PolicyKind::ValidatingAdmissionPolicy | PolicyKind::MutatingAdmissionPolicy => {
                cel::compile_native(&mut policy, object, &[])
            }
        };
        policy.finish(compiled);
        policy.heed_annotations(object);
        policy
    }

    fn heed_annotations(&mut self, object: Json<'_>) {
        self.problems.extend(annotations::check_policy(object));
        self.mode = Mode::of(object);
        let (key, cause) = match self.mode {
            Mode::Paused => {
                // Its rules and its upkeep stay, or the background controller would take them for deleted.
                (self.admission, self.background, self.webhooks) = (false, false, Vec::new());
                (annotations::PAUSED, "the policy is paused, and matches nothing")
            }
            Mode::DryRun if self.enforces() => {
                (annotations::DRY_RUN, "a dry run does not cover validation, so this policy still denies; use Audit")
            }
            _ => return,
        };
        self.problems.push(Problem::new(Severity::Warning, annotations::field(key), cause));
    }

    /// Compiles one of [`PolicyKind::NATIVE`] together with the bindings that name it.
    pub fn compile_native(kind: PolicyKind, object: Json<'_>, bindings: &[Json<'_>]) -> Policy {
        let mut policy = Self::without_rules(kind, object, &Options::default());
        let compiled = cel::compile_native(&mut policy, object, bindings);
        policy.finish(compiled);
        policy
    }

    fn finish(&mut self, compiled: Result<(), Problem>) {
        self.problems.extend(compiled.err());
        self.rules.shrink_to_fit();
        self.outlines = self.rules.iter().map(|rule| rule.outline(&self.identity.name)).collect();
    }

    fn without_rules(kind: PolicyKind, object: Json<'_>, options: &Options) -> Policy {
        Policy {
            kind,
            identity: Identity::of(object, kind.is_namespaced()),
            mode: Mode::Active,
            options: options.clone(),
            reporting: Reporting::of(object),
            failure_policy: FailurePolicy::Fail,
            admission: true,
            background: true,
            rules: Vec::new(),
            outlines: SmallVec::new(),
            applies_one_rule: false,
            rule_count: None,
            webhooks: Vec::new(),
            named_resources: Vec::new(),
            plain_variants: Vec::new(),
            upkeep: Vec::new(),
            skips_background_requests: false,
            rerun_token: rerun_token(object).into(),
            problems: Vec::new(),
            original: None,
            autogen_status: "{}".into(),
        }
    }

    pub fn kind(&self) -> PolicyKind {
        self.kind
    }

    pub fn identity(&self) -> &Identity {
        &self.identity
    }

    pub fn mode(&self) -> Mode {
        self.mode
    }

    /// Whether the rules of this stage only say what they would do.
    pub fn withholds(&self, stage: Stage) -> bool {
        self.mode == Mode::DryRun && matches!(stage, Stage::Mutate | Stage::MutateExisting | Stage::Generate)
    }

    pub fn problems(&self) -> &[Problem] {
        &self.problems
    }

    pub fn failure_policy(&self) -> FailurePolicy {
        if self.options.force_failure_policy_ignore { FailurePolicy::Ignore } else { self.failure_policy }
    }

    pub fn runs_at_admission(&self) -> bool {
        self.admission
    }

    pub fn runs_in_background(&self) -> bool {
        self.background
    }

    /// Whether a violation of some rule denies the request.
    pub fn enforces(&self) -> bool {
        self.rules
            .iter()
            .any(|rule| matches!(rule.stage, Stage::Validate | Stage::VerifyImages) && rule.enforcement.deny)
    }

    /// What the API server must send for this policy to see all that it matches. Empty if admission is off.
    pub fn webhooks(&self) -> &[Webhook] {
        &self.webhooks
    }

    /// The value of `status.autogen`: the copies of this policy that were made for Pod controllers.
    pub fn autogen_status(&self) -> serde_json::Value {
        serde_json::from_str(&self.autogen_status).unwrap_or_default()
    }

    /// The value of a classic policy's `status.rulecount`.
    pub fn rule_count(&self) -> Option<&RuleCount> {
        self.rule_count.as_ref()
    }

    /// A classic policy's rules, with the copies for Pod controllers.
    pub fn named_rules(&self) -> impl Iterator<Item = (&str, Stage)> {
        let named = self.rules.iter().filter_map(|rule| Some((rule.name()?, rule.stage)));
        named.filter(|&(name, stage)| self.nominal_stage(name, stage) == stage)
    }

    /// The stage that a rule's results count under. Those on images count as one, in whichever stage they arise.
    pub fn nominal_stage(&self, rule: &str, stage: Stage) -> Stage {
        let verifies = |other: &Rule| other.stage == Stage::VerifyImages && other.name() == Some(rule);
        let has_twin = || self.has_stage(Stage::VerifyImages) && self.rules.iter().any(verifies);
        let on_images = stage == Stage::Validate && (self.kind.verifies_images() || has_twin());
        if on_images { Stage::VerifyImages } else { stage }
    }

    /// Whether some rule runs in this stage.
    pub fn has_stage(&self, stage: Stage) -> bool {
        self.outlines.iter().any(|rule| rule.stage == stage)
    }

    /// Starts to bring the rules that this request may run into the processor's cache.
    #[inline]
    pub fn prefetch(&self, stage: Stage, request: &Request<'_>) {
        let subject = Sieve::of_request(request.resource);
        let concerned = self.outlines.iter().filter(|rule| rule.stage == stage && rule.sieve.meets(subject));
        concerned.for_each(|rule| rule.footprint.prefetch());
    }

    /// One entry for each rule that generates objects or changes existing ones.
    pub fn upkeep(&self) -> &[Upkeep] {
        &self.upkeep
    }

    /// Whether a MutatingPolicy leaves the background controller's own requests as they are.
    pub fn skips_background_requests(&self) -> bool {
        self.skips_background_requests
    }

    /// A new value asks for the rules of [`Policy::upkeep`] to run again.
    pub fn rerun_token(&self) -> &str {
        &self.rerun_token
    }

    /// The group, version and resource of each thing that the reports controller must be able to read, with wildcards.
    pub fn named_resources(&self) -> &[[String; 3]] {
        &self.named_resources
    }

    /// One flag for each variant of a ValidatingPolicy or a MutatingPolicy on resources: the policy as written, then
    /// its copies for CronJobs and for the other Pod controllers. A plain one has one resource rule, and no name,
    /// exclusion or selector. [`crate::RuleResult::variant`] is an index into this. Other policies have none.
    pub fn plain_variants(&self) -> &[bool] {
        &self.plain_variants
    }

    /// How many rules there are, with the copies for Pod controllers.
    pub fn compiled_rules(&self) -> usize {
        self.rules.len()
    }

    /// A namespaced policy never sees another namespace, whoever calls it.
    pub(crate) fn applies_to(&self, request: &Request<'_>) -> bool {
        let enabled = match request.origin {
            Origin::Admission => self.admission,
            Origin::Scan => self.background,
            Origin::Background | Origin::CommandLine => self.mode != Mode::Paused,
        };
        let inside = || request.namespace == self.identity.namespace && !request.resource.is_namespace();
        enabled && (!self.kind.is_namespaced() || inside())
    }
}

/// The value of the annotation that asks for rules to run again, on a policy or on a trigger.
pub fn rerun_token(object: Json<'_>) -> &str {
    object.text_at(&["metadata", "annotations", crate::annotations::RECONCILE])
}

impl Identity {
    pub(crate) fn of(object: Json<'_>, namespaced: bool) -> Self {
        let field = |name| object.text_at(&["metadata", name]);
        let name = field("name");
        let (namespace, key) = match field("namespace") {
            _ if !namespaced => ("", name.to_owned()),
            // Only a file can lack the namespace; kubectl would put it in `default`.
            "" => ("default", name.to_owned()),
            namespace => (namespace, format!("{namespace}/{name}")),
        };
        Identity { name: name.into(), namespace: namespace.into(), key, uid: field("uid").into() }
    }
}

//! Which language features, libraries and variables each kind of policy has.

/// The variant of CEL that a kind of policy is written in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    Validating,
    Mutating,
    Generating,
    Deleting,
    /// ValidatingAdmissionPolicy and a classic rule's `validate.cel`.
    Native,
    /// MutatingAdmissionPolicy.
    NativeMutating,
    /// What the API server accepts in a webhook's `matchConditions`.
    Webhook,
    /// A ValidatingPolicy in `Envoy` or `HTTP` mode.
    Authorizing,
    ImageValidating,
    /// An entry of `matchImageReferences`. Its one name, `ref`, is the object of its inputs.
    ImageReference,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Feature {
    Core,
    /// Homogeneous literals, checked literal arguments, two-variable comprehensions, and a cost limit per expression
    /// come together, with Kubernetes' base environment.
    Strict,
    /// `variables`, `namespaceObject`, and an `orValue` that accepts any value.
    Policy,
    /// Kyverno's libraries, and the cel-go extensions that Kubernetes leaves out.
    Kyverno,
    Exceptions,
    /// `parseServiceAccount`.
    Users,
    /// `Object{}`, `JSONPatch{}` and `jsonpatch.escapeKey`.
    Patches,
    Generator,
    Params,
    Authorizer,
    /// `envoy.Allowed`, `http.Denied` and their like, and tokens.
    Replies,
    /// `image(…)` and its methods.
    References,
    /// `images`, `attestors`, `attestations`, and the functions that verify.
    Signatures,
}

impl Dialect {
    pub(crate) fn has(self, feature: Feature) -> bool {
        use Dialect::*;
        match feature {
            Feature::Core => true,
            Feature::Strict => !matches!(self, Generating | Deleting | Authorizing | ImageReference),
            Feature::Policy => !matches!(self, Webhook | ImageReference),
            Feature::Kyverno => {
                matches!(self, Validating | Mutating | Generating | Deleting | Authorizing | ImageValidating)
            }
            Feature::Exceptions => matches!(self, Validating | Mutating | Generating),
            Feature::Users => matches!(self, Validating | Mutating | ImageValidating),
            Feature::Patches => matches!(self, Mutating | NativeMutating),
            Feature::Generator => self == Generating,
            Feature::Params => matches!(self, Native | NativeMutating),
            Feature::Authorizer => matches!(self, Native | NativeMutating | Webhook),
            Feature::Replies => self == Authorizing,
            Feature::References => self == ImageReference || self.has(Feature::Kyverno),
            Feature::Signatures => self == ImageValidating,
        }
    }
}

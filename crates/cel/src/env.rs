//! What a policy's expressions can see, and the way from source text to a program.

use std::sync::atomic::AtomicUsize;

use crate::check::{self, Checked};
use crate::library::RESPONSE;
use crate::program::Variable;
use crate::types::Type;
use crate::{CompileError, Dialect, Program, Variables, syntax};

/// The declarations of one policy.
#[derive(Debug)]
pub struct Env {
    pub(crate) dialect: Dialect,
    /// The namespace of a namespaced policy.
    pub(crate) namespace: Option<Box<str>>,
    pub(crate) allow_http: bool,
    pub(crate) variables: Vec<Declared>,
    /// How many constant regular expressions have been met.
    pub(crate) patterns: AtomicUsize,
}

#[derive(Debug)]
pub(crate) struct Declared {
    pub(crate) variable: Variable,
    pub(crate) ty: Type,
    pub(crate) height: u16,
}

/// The static type that a field requires of its expression. `dyn` does not meet a requirement.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Expect {
    Any,
    Bool,
    String,
    /// A generating policy may give `dyn`, which is then checked when it runs.
    StringOrNull,
    /// A map with string keys.
    Map,
    /// `Object{…}`
    Object,
    /// A list of `JSONPatch{…}`.
    JsonPatch,
    /// Null, or a reply to a request, which becomes `{"allowed": <bool>, "message": <text>}`.
    Reply,
}

impl Env {
    pub fn new(dialect: Dialect) -> Env {
        Env { dialect, namespace: None, allow_http: true, variables: Vec::new(), patterns: AtomicUsize::new(0) }
    }

    /// For a namespaced policy: `resource` and `generator` lose their namespace argument and use this one,
    /// `globalContext` is refused, and so is `http` unless it is allowed.
    #[must_use]
    pub fn confined_to(self, namespace: &str, allow_http: bool) -> Env {
        Env { namespace: Some(namespace.into()), allow_http, ..self }
    }

    /// Compiles an expression that sees the variables added so far.
    pub fn compile(&self, source: &str, expect: Expect) -> Result<Program, CompileError> {
        let checked = self.check(source)?;
        match expect.objection(&checked.ty, self.dialect) {
            Some(text) => Err(CompileError::wrong_type(text, checked.ty.to_string())),
            None => Ok(self.program(source, checked, expect)),
        }
    }

    /// Declares `variables.<name>`. One that does not compile is declared all the same, and fails when it is read.
    pub fn add_variable(&mut self, name: &str, source: &str) -> Result<(), CompileError> {
        let (ty, height, program) = match self.check(source) {
            Ok(checked) => (checked.ty.clone(), checked.height, Ok(self.program(source, checked, Expect::Any))),
            Err(error) => (Type::Dyn, 0, Err(error)),
        };
        let outcome = program.as_ref().map(drop).map_err(CompileError::clone);
        let variable = Variable { name: name.into(), program: program.map_err(|error| error.to_string().into()) };
        self.variables.push(Declared { variable, ty, height });
        outcome
    }

    pub fn into_variables(self) -> Variables {
        Variables(self.variables.into_iter().map(|declared| declared.variable).collect())
    }

    fn check(&self, source: &str) -> Result<Checked, CompileError> {
        let tree = syntax::parse(source).map_err(|issue| CompileError::located(source, vec![*issue]))?;
        check::check(self, &tree).map_err(|issues| CompileError::located(source, issues))
    }

    fn program(&self, source: &str, checked: Checked, expect: Expect) -> Program {
        Program { source: source.into(), root: checked.root, reads: checked.reads, dialect: self.dialect, expect }
    }
}

impl Expect {
    fn objection(self, found: &Type, dialect: Dialect) -> Option<&'static str> {
        let (fits, text) = match self {
            Expect::Any => return None,
            Expect::Bool => (*found == Type::Bool, "output is expected to be of type bool"),
            Expect::String => (*found == Type::String, "output is expected to be of type string"),
            // Generating policies in use annotate with bare fields, such as `object.metadata.name`.
            Expect::StringOrNull if *found == Type::Dyn && dialect == Dialect::Generating => return None,
            Expect::StringOrNull => (
                matches!(found, Type::String | Type::Null),
                "output is expected to be either of type string or null_type",
            ),
            Expect::Map => (matches!(found, Type::Map(key, _) if **key == Type::String), "output type must be a map"),
            Expect::Object => (*found == Type::Object("Object".into()), "output is expected to be of type Object"),
            Expect::JsonPatch => (*found == Type::list(Type::JSON_PATCH), "output is expected to be of type list"),
            Expect::Reply => {
                (matches!(found, Type::Named(RESPONSE) | Type::Null), "output is expected to be a Response() or null")
            }
        };
        (!fits).then_some(text)
    }
}

//! Every function: its signatures for the checker, next to its implementation.
//!
//! A signature reads `name(int, list(A)) bool`, or `string:name(int) bool` for a member function. `a|b` gives two names,
//! `;` separates overloads, and `$` stands for each of the types given to [`Function::for_each`].

mod authorization;
mod authorizer;
mod conversions;
mod encodings;
mod format;
mod images;
mod kyverno;
mod lists;
mod math;
mod mcp;
mod named_formats;
mod network;
mod operators;
mod optionals;
mod patterns;
mod quantities;
mod remote;
mod resources;
mod signatures;
mod strings;
mod time;
mod tokens;
mod urls;
mod versions;

pub(crate) use authorization::RESPONSE;
pub(crate) use authorizer::AccessCheck;
pub(crate) use format::check_format;
pub(crate) use images::Reference;
pub(crate) use mcp::METHODS as MCP_METHODS;
pub use signatures::{ImageName, Images};
pub(crate) use time::is_valid_time;

use std::collections::HashMap;
use std::sync::LazyLock;

use crate::dialect::Feature;
use crate::eval::{Fault, Machine, Outcome, fail};
use crate::types::Type;
use crate::value::Value;

const LIBRARIES: &[(Feature, &[Function])] = &[
    (Feature::Core, operators::FUNCTIONS),
    (Feature::Core, conversions::FUNCTIONS),
    (Feature::Core, optionals::FUNCTIONS),
    (Feature::Core, strings::FUNCTIONS),
    (Feature::Core, format::FUNCTIONS),
    (Feature::Core, lists::FUNCTIONS),
    (Feature::Core, patterns::FUNCTIONS),
    (Feature::Core, time::FUNCTIONS),
    (Feature::Core, quantities::FUNCTIONS),
    (Feature::Core, network::FUNCTIONS),
    (Feature::Core, urls::FUNCTIONS),
    (Feature::Core, versions::FUNCTIONS),
    (Feature::Core, named_formats::FUNCTIONS),
    (Feature::Core, named_formats::CONSTRUCTORS),
    (Feature::Kyverno, math::FUNCTIONS),
    (Feature::Kyverno, encodings::FUNCTIONS),
    (Feature::References, images::FUNCTIONS),
    (Feature::Signatures, signatures::FUNCTIONS),
    (Feature::Kyverno, resources::FUNCTIONS),
    (Feature::Kyverno, remote::FUNCTIONS),
    (Feature::Kyverno, kyverno::FUNCTIONS),
    (Feature::Kyverno, patterns::EXTENSION),
    (Feature::Kyverno, time::EXTENSION),
    (Feature::Users, kyverno::USERS),
    (Feature::Generator, resources::GENERATOR),
    (Feature::Patches, strings::PATCHES),
    (Feature::Authorizer, authorizer::FUNCTIONS),
    (Feature::Replies, authorization::FUNCTIONS),
    (Feature::Replies, mcp::FUNCTIONS),
    (Feature::Replies, tokens::FUNCTIONS),
];

const ORDERED: &[&str] = &["bool", "int", "uint", "double", "string", "bytes", "duration", "timestamp"];
const NUMBERS: &[&str] = &["int", "uint", "double"];

type Run = for<'a> fn(&Machine<'a>, &[Value<'a>]) -> Outcome<'a>;

struct Function {
    signatures: &'static str,
    each: &'static [&'static str],
    run: Run,
}

impl Function {
    const fn new(signatures: &'static str, run: Run) -> Self {
        Function { signatures, each: &["$"], run }
    }

    /// A function that compiles to a node of its own.
    const fn declared(signatures: &'static str) -> Self {
        Function::new(signatures, |_, _| Err(Fault::MISMATCH))
    }

    const fn for_each(self, each: &'static [&'static str]) -> Self {
        Function { each, ..self }
    }
}

/// A function whose body runs if its arguments fit a slice pattern.
macro_rules! function {
    ($signatures:expr, |$machine:pat_param, $args:pat_param| $body:expr) => {
        $crate::library::Function::new($signatures, |$machine, args| match *args {
            $args => $body,
            _ => Err($crate::eval::Fault::MISMATCH),
        })
    };
}

use function;

/// All that goes by one name.
pub(crate) struct Group {
    pub(crate) name: &'static str,
    pub(crate) overloads: Vec<Overload>,
    implementations: Vec<Run>,
}

pub(crate) struct Overload {
    pub(crate) needs: Feature,
    pub(crate) member: bool,
    pub(crate) params: Vec<Type>,
    pub(crate) result: Type,
    implementation: usize,
}

impl Group {
    /// Whether two calls with the same arguments may differ.
    pub(crate) fn is_volatile(&self) -> bool {
        matches!(self.name, "time.now" | "random" | "random.random")
    }
}

pub(crate) static GROUPS: LazyLock<HashMap<&str, Group>> = LazyLock::new(|| {
    let mut groups = HashMap::new();
    for &(needs, functions) in LIBRARIES {
        functions.iter().for_each(|function| register(&mut groups, needs, function));
    }
    groups
});

fn register(groups: &mut HashMap<&'static str, Group>, needs: Feature, function: &Function) {
    let mut joined = Vec::new();
    for (signature, each) in
        function.signatures.split(';').flat_map(|text| function.each.iter().map(move |e| (text, e)))
    {
        // The table is built once and lasts as long as the process.
        let signature: &'static str = signature.replace('$', each).leak().trim();
        let (receiver, rest) =
            signature.split_once(':').filter(|_| !signature.starts_with('_')).unwrap_or(("", signature));
        let (names, rest) = rest.split_once('(').unwrap_or_default();
        let (params, result) = rest.split_once(") ").unwrap_or_default();
        for name in names.split('|') {
            let group =
                groups.entry(name).or_insert(Group { name, overloads: Vec::new(), implementations: Vec::new() });
            if !joined.contains(&name) {
                joined.push(name);
                group.implementations.push(function.run);
            }
            group.overloads.push(Overload {
                needs,
                member: !receiver.is_empty(),
                params: [Type::parse_list(receiver), Type::parse_list(params)].concat(),
                result: Type::parse(result),
                implementation: group.implementations.len() - 1,
            });
        }
    }
}

/// The implementations that the checker left possible for one call.
pub(crate) struct Callee {
    pub(crate) group: &'static Group,
    /// A bit for each of the group's implementations.
    candidates: u32,
}

impl Callee {
    pub(crate) fn new(group: &'static Group) -> Self {
        Callee { group, candidates: 0 }
    }

    pub(crate) fn allow(&mut self, overload: &Overload) {
        self.candidates |= 1 << overload.implementation;
    }

    #[inline]
    pub(crate) fn call<'a>(&self, machine: &Machine<'a>, args: &[Value<'a>]) -> Outcome<'a> {
        let mut rest = self.candidates;
        while let Some(run) = self.group.implementations.get(rest.trailing_zeros() as usize) {
            match run(machine, args) {
                Err(fault) if fault.is_mismatch() => rest &= rest - 1,
                outcome => return outcome,
            }
        }
        self.no_overload(machine, args)
    }

    /// cel-go words this in three ways, by how it dispatches the function.
    #[cold]
    fn no_overload<'a>(&self, machine: &Machine<'a>, args: &[Value<'a>]) -> Outcome<'a> {
        let (name, first) = (self.group.name, args.first().copied().unwrap_or(Value::Null));
        if matches!(name, "!_" | "@in" | "startsWith" | "endsWith" | "contains") {
            return Err(Fault::NO_OVERLOAD);
        }
        if name.ends_with('_') || matches!(name, "size" | "matches") {
            let mut receivers = self.group.overloads.iter().filter_map(|overload| overload.params.first());
            let has_operation = matches!(first, Value::Str(_) | Value::Duration(_) | Value::Timestamp(_))
                || receivers.any(|ty| ty.name() == first.type_name());
            return if has_operation { Err(Fault::NO_OVERLOAD) } else { fail!(machine, "no such overload: {name}") };
        }
        let types: Vec<&str> = args.iter().map(|arg| arg.type_name()).collect();
        fail!(machine, "no such overload: {name}({})", types.join(", "))
    }
}

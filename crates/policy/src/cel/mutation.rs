//! The action of a MutatingPolicy: patches in order, each on the result of the last.

use ephor_api::cel as api;
use ephor_cel::{Evaluation, Expect, Program};
use ephor_json::Json;
use ephor_lookup::Lookup;

use super::compiler::Compiler;
use super::rule::Subject;
use crate::evaluate::{Halt, Scene};
use crate::patch::apply_configuration::{self, Atomics};
use crate::patch::budget::Budget;
use crate::patch::json_patch::{self, Dialect, PatchError};
use crate::patch::same;
use crate::schema::Shape;
use crate::stored::{ask, keeps_its_place};
use crate::{Identity, Problem};

const PATCH_TYPES: [&str; 2] = ["ApplyConfiguration", "JSONPatch"];

#[derive(Debug)]
pub(super) struct Mutations {
    patches: Vec<Patch>,
    atomics: Atomics,
    has_schema: bool,
}

#[derive(Debug)]
enum Patch {
    ApplyConfiguration(Program),
    Json(Program),
}

impl Mutations {
    pub(super) fn compile(compiler: &mut Compiler, mutations: &[api::Mutation], server_side: bool) -> Self {
        let patches = mutations
            .iter()
            .enumerate()
            .filter_map(|(index, source)| Written::read(index, source).ok()?.compile(compiler));
        let atomics = if server_side { Atomics::Replace } else { Atomics::Refuse };
        Mutations { patches: patches.collect(), atomics, has_schema: true }
    }

    /// Maps merge and lists are replaced whole, as when Kyverno runs a MutatingAdmissionPolicy. A scan uses the
    /// schema all the same, or it would miss that the API server has applied the patch.
    pub(super) fn without_schema(self) -> Self {
        Mutations { has_schema: false, ..self }
    }

    /// The patched object, if it differs. It is also the evaluation's `object` from here on.
    pub(super) fn run<'a>(
        &'a self,
        subject: &Subject,
        policy: &Identity,
        evaluation: &mut Evaluation<'a>,
        scene: Scene<'a>,
    ) -> Result<Option<Json<'a>>, Halt> {
        let is_target = matches!(subject, Subject::Targets(_));
        // A DELETE has no object, and the API server refuses a patch for it.
        if !is_target && scene.request.object.is_null() {
            return Ok(None);
        }
        let original = evaluation.inputs_mut().object;
        let object = Budget::within(scene.answers, |budget| self.apply(evaluation, budget, scene))?;
        keeps_its_place(original, object, is_target, policy)?;
        if self.patches.len() > 1 {
            scene.trace().settle("mutations");
        }
        scene.trace().changed(original, object);
        Ok(Some(object).filter(|&object| !same(object, original)))
    }

    fn apply<'a>(
        &'a self,
        evaluation: &mut Evaluation<'a>,
        budget: &mut Budget,
        scene: Scene<'a>,
    ) -> Result<Json<'a>, Halt> {
        let mut object = evaluation.inputs_mut().object;
        for (index, patch) in self.patches.iter().enumerate() {
            scene.trace().settle(format_args!("mutations[{index}]"));
            object = match patch {
                Patch::Json(program) => apply_operations(object, evaluation.json(program)?, budget, scene)?,
                Patch::ApplyConfiguration(program) => self
                    .merge(object, evaluation.json(program)?, budget, scene)
                    .map_err(|halt| halt.within("error applying patch"))?,
            };
            evaluation.inputs_mut().object = object;
        }
        Ok(object)
    }

    fn merge<'a>(
        &self,
        object: Json<'a>,
        patch: Json<'a>,
        budget: &mut Budget,
        scene: Scene<'a>,
    ) -> Result<Json<'a>, Halt> {
        let has_schema = self.has_schema || scene.request.origin == crate::Origin::Scan;
        let shape = if has_schema { shape_of(object, scene)? } else { Shape::FREE };
        let patch =
            patch.as_object().unwrap_or_default().without(scene.arena, "apiVersion").without(scene.arena, "kind");
        apply_configuration::apply(scene.arena, shape, object, Json::Object(patch), self.atomics, budget)
            .map_err(|error| Halt::Failed(error.to_string()))
    }
}

fn shape_of<'a>(object: Json<'_>, scene: Scene<'a>) -> Result<Shape<'a>, Halt> {
    let (api_version, kind) = (object.text_at(&["apiVersion"]), object.text_at(&["kind"]));
    let table = ask(scene.answers, Lookup::Schema { api_version: api_version.into(), kind: kind.into() })
        .map_err(|halt| halt.within(format_args!("failed to get the schema of {kind} in {api_version}")))?;
    Shape::of_kind(table, api_version, kind).ok_or_else(|| {
        Halt::Failed(format!("there is no schema for {kind} in {api_version}; an ApplyConfiguration needs its CRD"))
    })
}

fn apply_operations<'a>(
    object: Json<'a>,
    operations: Json<'a>,
    budget: &mut Budget,
    scene: Scene<'a>,
) -> Result<Json<'a>, Halt> {
    match json_patch::apply(scene.arena, object, operations.as_array().unwrap_or_default(), Dialect::Cel, budget) {
        Ok(patched @ Json::Object(_)) => Ok(patched),
        Ok(_) => Err(Halt::Failed("JSON Patch: the result is not an object".into())),
        Err(PatchError::TestFailed { .. }) => Ok(object),
        Err(error) => Err(Halt::Failed(format!("JSON Patch: {error}"))),
    }
}

/// Kyverno passes over such an entry, so a stored policy runs without it.
pub(super) fn malformed(mutations: &[api::Mutation]) -> impl Iterator<Item = Problem> {
    mutations.iter().enumerate().filter_map(|(index, mutation)| Written::read(index, mutation).err())
}

/// The expression that an entry's `patchType` selects.
struct Written<'s> {
    field: String,
    source: &'s str,
    expect: Expect,
    make: fn(Program) -> Patch,
}

impl<'s> Written<'s> {
    fn read(index: usize, mutation: &'s api::Mutation) -> Result<Self, Problem> {
        let field = |name: &str| format!("spec.mutations[{index}].{name}");
        let (name, source, expect, make): (_, _, _, fn(Program) -> Patch) = match mutation.patch_type.as_str() {
            "ApplyConfiguration" => {
                ("applyConfiguration", &mutation.apply_configuration, Expect::Object, Patch::ApplyConfiguration)
            }
            "JSONPatch" => ("jsonPatch", &mutation.json_patch, Expect::JsonPatch, Patch::Json),
            other => return Err(Problem::unsupported(field("patchType"), other, &PATCH_TYPES)),
        };
        let Some(source) = source else {
            let detail = format!("must be specified when patchType is {}", mutation.patch_type);
            return Err(Problem::required(field(name), &detail));
        };
        Ok(Written { field: field(name) + ".expression", source: &source.expression, expect, make })
    }

    fn compile(self, compiler: &mut Compiler) -> Option<Patch> {
        compiler.program(|| self.field, self.source, self.expect).map(self.make)
    }
}

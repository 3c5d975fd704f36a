//! Validate rules that are written in CEL already. Their expressions are copied, with autogen's paths moved.

use ephor_json::Json;

use super::Body;
use super::conditions::Test;
use crate::cel::{Expr, name};
use crate::output::Yaml;
use crate::query::{Scope, Value};
use crate::source::{given, items, only};
use crate::{Result, refuse};

pub(super) fn translate(scope: &Scope, rule: Json<'_>, body: &mut Body) -> Result<()> {
    let validate = rule.get("validate").unwrap_or_default();
    let source = validate.get("cel").unwrap_or_default();
    only(validate, "allowExistingViolations cel failureAction message")?;
    only(source, "auditAnnotations expressions generate variables")?;
    if source.get("generate") == Some(Json::Bool(true)) {
        return refuse("`generate: true` has no translation");
    }
    let mut moves = vec![];
    for (root, pod) in
        [("object", "pod"), ("oldObject", "oldPod")].into_iter().filter(|_| scope.draft.reach.has_autogen())
    {
        let pod = scope.pod_of(Value::sure(name(root), scope.draft.reach.field()), pod).get.print();
        let paths = ["spec", "metadata"].into_iter().flat_map(|field| ["request.", ""].map(|prefix| (prefix, field)));
        moves.extend(paths.map(|(prefix, field)| (format!("{prefix}{root}.{field}"), format!("{pod}.{field}"))));
    }
    // In the CEL kinds, an object that the request lacks is an empty map.
    for (root, operation) in [("oldObject", "CREATE"), ("object", "DELETE")] {
        moves.extend(
            ["==", "!="].map(|sign| (format!("{root} {sign} null"), format!("request.operation {sign} '{operation}'"))),
        );
    }
    let code = |owner: Json<'_>, field| {
        let written = owner.text_at(&[field]).trim();
        note_fields(scope, written);
        Expr::Written(moves.iter().fold(written.into(), |text: String, (from, to)| text.replace(from, to)))
    };
    for &variable in items(source, "variables") {
        let own = variable.text_at(&["name"]);
        if scope.draft.define(own, code(variable, "expression")) != name("variables").dot(own) {
            return refuse(format!("the translation needs the name of the variable `{own}`; rename it"));
        }
    }
    for &condition in items(rule, "celPreconditions") {
        let holds = code(condition, "expression");
        let may_raise = scope.draft.portable(&holds).is_none();
        if !may_raise {
            scope.survey().note("celPreconditions are now match conditions: if one raises an error, failurePolicy applies even under Audit");
        }
        body.require(condition.text_at(&["name"]), Test { may_raise, ..Test::sure(holds) });
    }
    for &check in items(source, "expressions") {
        let expression = body.applies().not().or(Test::sure(code(check, "expression"))).holds;
        let message = given(check, "message").or(given(validate, "message")).and_then(Json::as_str).unwrap_or_default();
        let mut entry = vec![("expression", body.code(expression)), ("message", Yaml::text(message.trim()))];
        entry.extend(
            given(check, "messageExpression")
                .map(|_| ("messageExpression", body.code(code(check, "messageExpression")))),
        );
        entry.push(("reason", Yaml::copied(check.get("reason"))));
        body.entries.push(Yaml::map(entry));
    }
    Ok(())
}

/// Gives samples the fields that the text plainly reads, such as `object.spec.?replicas`.
fn note_fields(scope: &Scope, written: &str) {
    for path in written.split(|c: char| !c.is_ascii_alphanumeric() && !".?".contains(c)) {
        let path = path.replace('?', "");
        if let Some(("object" | "oldObject", rest)) = path.split_once('.') {
            let methods = ["all", "exists", "filter", "hasValue", "map", "orValue", "size"];
            let fields: Vec<_> = rest.split('.').take_while(|field| !methods.contains(field)).collect();
            let field = scope.draft.reach.pod_field().path(&fields);
            if field.kind() == crate::data::Kind::List {
                field.item();
            }
        }
    }
}

//! Generate rules with `data` or `clone`.

use ephor_json::{Arena, Json};

use super::Body;
use crate::cel::{self, Expr, TRUE, and, choose, name, not, text};
use crate::output::Yaml;
use crate::query::Scope;
use crate::source::{given, members, only};
use crate::{Refusal, Result, refuse};

pub(super) fn translate(scope: &Scope, rule: Json<'_>, body: &mut Body) -> Result<()> {
    let source = rule.get("generate").unwrap_or_default();
    only(
        source,
        "apiVersion clone data generateExisting kind name namespace orphanDownstreamOnPolicyDelete synchronize",
    )?;
    scope.survey().note(
        "a GeneratingPolicy leaves alone what the classic rule has generated, and deleting that rule may delete those \
         objects; set orphanDownstreamOnPolicyDelete on it first",
    );
    let namespace = scope.template(source.text_at(&["namespace"]))?.required();
    let (object, is_needed) = match given(source, "clone") {
        Some(clone) => {
            let from = scope.template(clone.text_at(&["namespace"]))?;
            if clone.get("name") != source.get("name") {
                return refuse("a copy under another name has no translation");
            }
            let (api_version, kind) = (source.text_at(&["apiVersion"]), source.text_at(&["kind"]));
            let known = scope.survey().catalog.kinds.iter().find(|it| it.api_version == api_version && it.kind == kind);
            let plural = known.ok_or_else(|| Refusal::new(format!("there is no CRD for {kind}; give --crd-paths")))?;
            let original =
                scope.get(api_version, &plural.plural, &from, &scope.template(source.text_at(&["name"]))?)?;
            namespace.sample(&from.get);
            (original.get, not(namespace.get.clone().equals(from.get)))
        }
        None => (data(scope, source)?, TRUE),
    };
    let place = Some(namespace.get).filter(|_| scope.draft.namespace.is_empty());
    let apply = name("generator")
        .method("Apply", place.into_iter().chain([cel::list([scope.draft.define("generated", object)])]));
    let entry = Yaml::map([("expression", body.code(choose(and([body.applies().holds, is_needed]), apply, TRUE)))]);
    body.entries.push(entry);
    Ok(())
}

fn data(scope: &Scope, source: Json<'_>) -> Result<Expr> {
    if given(source, "data").is_some_and(|data| data.as_object().is_none()) {
        return refuse("`data` that is one variable has no translation");
    }
    let (arena, data) = (Arena::new(), members(source, "data"));
    let own = |field| source.get(field).unwrap_or_default();
    let metadata = members(Json::Object(data), "metadata").without(&arena, "uid").without(&arena, "namespace");
    let first = [
        ("apiVersion", own("apiVersion")),
        ("kind", own("kind")),
        ("metadata", Json::Object(metadata.with(&arena, "name", own("name")))),
    ];
    let rest = data.iter().filter(|member| first.iter().all(|own| own.0 != member.0));
    let member = |(key, value)| Ok((text(key), scope.document(value)?.or(Expr::Null)));
    Ok(cel::object(first.into_iter().chain(rest).map(member).collect::<Result<Vec<_>>>()?))
}

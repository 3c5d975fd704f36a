//! A `patchStrategicMerge` that only sets scalars, as an apply configuration.

use ephor_json::Json;

use crate::cel::{self, Expr, Op, TRUE};
use crate::data::Kind;
use crate::query::{Scope, Value};
use crate::source::anchor;

/// `None` if the patch needs a JSON patch. `kind` is the CEL type of `old`, such as `Object.spec`.
pub(super) fn translate(scope: &Scope, patch: Json<'_>, old: &Value, kind: &str) -> Option<Expr> {
    let members = patch.as_object().filter(|members| !members.is_empty() && old.kind() == Kind::Map)?;
    let (mut keys, mut values) = (Vec::new(), Vec::new());
    for (written, patch) in members.iter() {
        let (mark, key) = anchor(written);
        let own = old.member(cel::text(key));
        if !old.field.is_configurable() || !own.field.is_configurable() || key.contains(['$', '{', '\\']) {
            return None;
        }
        keys.push(key.to_owned());
        values.push(match (mark, patch) {
            (None, Json::Object(_)) if old.field.is_struct() => {
                translate(scope, patch, &own, &format!("{kind}.{key}"))?
            }
            (None | Some("+"), Json::Bool(_) | Json::Int(_) | Json::Str(_)) => {
                let new = scope.document(patch).ok().filter(|new| new.has == TRUE)?;
                let fits = matches!(new.kind(), Kind::Bool | Kind::Number | Kind::Text)
                    && [new.kind(), Kind::Amount].contains(&own.kind());
                own.field.sample(());
                fits.then(|| if mark.is_some() { own.or(new.get) } else { new.get })?
            }
            _ => return None,
        });
    }
    Some(match old.field.is_struct() {
        true => Expr::Node(Op::Record(kind.into(), keys), values),
        false => cel::object(keys.into_iter().map(Expr::Str).zip(values)),
    })
}

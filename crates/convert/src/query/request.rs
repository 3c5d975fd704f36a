//! The built-in variables: `request`, `images` and the requester's ServiceAccount.

use ephor_formats::workload::Workload;

use super::{Parts, Scope, Value};
use crate::cel::{self, Expr, FALSE, TRUE, call, choose, name, not, text};
use crate::data::{Field, Kind};

use crate::{Result, refuse};

const CONTAINERS: [&str; 3] = ["containers", "initContainers", "ephemeralContainers"];
/// A first segment that names a registry.
const REGISTRY: &str = "^([^/]*[.:A-Z][^/]*|localhost)/";

impl Scope {
    /// Autogen moves these paths into a controller's Pod template, by plain replacement.
    pub(super) fn on_template(&self, query: &str) -> String {
        let moves = [("object", "pod"), ("oldObject", "oldPod")].into_iter().filter(|_| self.draft.reach.has_autogen());
        let paths = moves.flat_map(|(from, to)| ["spec", "metadata"].map(|field| (from, to, field)));
        paths.fold(query.into(), |query, (from, to, field)| {
            query.replace(&format!("request.{from}.{field}"), &format!("request.{to}.{field}"))
        })
    }

    pub(super) fn request(&self, member: &str, in_token: bool) -> Result<Value> {
        let unless = |operation, value: Value| match not(self.is_operation(&[operation])) {
            FALSE => Value::null(),
            has => {
                Value { padded: (value.get == name("oldObject")).then(|| name("oldObject")), has, ..value }.absorbed()
            }
        };
        let old = || Value::sure(name("oldObject"), self.draft.reach.field());
        let own = |member| Value::of(Kind::Map, name("request")).member(text(member));
        Ok(match member {
            "object" if in_token => self.subject(),
            "object" => unless("DELETE", self.subject()),
            "pod" if in_token => self.pod(),
            "pod" => unless("DELETE", self.pod()),
            "oldObject" => unless("CREATE", old()),
            "oldPod" => unless("CREATE", self.pod_of(old(), "oldPod")),
            "operation" => match self.operations.as_slice() {
                [only] => Value::word(only),
                all => Value { parts: Parts::OneOf(all.into()), ..Value::sure(own("operation").get, Field::word("")) },
            },
            "name" => Value { field: self.draft.reach.field().path(&["metadata", "name"]), ..own("name") },
            "namespace" => self.namespace(),
            "subResource" => Value { field: Field::word(""), ..own("subResource") },
            "dryRun" => Value::of(Kind::Bool, own("dryRun").get),
            "kind" => Value::sure(
                own("kind").get,
                Field::record(["group", "version", "kind"].map(|it| (it, Field::word(it)))),
            ),
            "userInfo" => Value::record(vec![(text("username"), self.username()), (text("groups"), self.groups())]),
            _ => return refuse(format!("`request.{member}` has no counterpart in CEL")),
        })
    }

    pub(crate) fn is_operation(&self, wanted: &[&str]) -> Expr {
        let (yes, no): (Vec<&str>, Vec<&str>) = self.operations.iter().partition(|own| wanted.contains(own));
        let among =
            |names: Vec<&str>| cel::is_in(name("request").dot("operation"), cel::list(names.into_iter().map(text)));
        if no.len() < yes.len() { not(among(no)) } else { among(yes) }
    }

    /// The object that the request is about: the old one on DELETE.
    pub(crate) fn subject(&self) -> Value {
        let get = match self.is_operation(&["DELETE"]) {
            _ if self.is_past => name("oldObject"),
            FALSE => name("object"),
            TRUE => name("oldObject"),
            deletes => self.draft.define("subject", choose(deletes, name("oldObject"), name("object"))),
        };
        Value::sure(get, self.draft.reach.field())
    }

    /// What patterns and patches apply to: the subject, or under autogen its Pod template.
    pub(crate) fn pod(&self) -> Value {
        let hint = match self.stage {
            _ if self.is_past => "oldPod".into(),
            0 => "pod".into(),
            stage => format!("podAfter{stage}"),
        };
        self.pod_of(self.subject(), &hint)
    }

    pub(crate) fn pod_of(&self, object: Value, hint: &str) -> Value {
        if !self.draft.reach.has_autogen() {
            return object;
        }
        let inside = |path: &[&str]| path.iter().fold(object.get.clone(), |outer, field| outer.dot(field));
        let get = self.draft.reach.by_layout(object.get.clone().dot("kind"), inside);
        Value::sure(self.draft.define(hint, get), self.draft.reach.pod_field())
    }

    pub(crate) fn namespace(&self) -> Value {
        let value = Value::of(Kind::Map, name("request")).member(text("namespace"));
        let value = Value { field: self.draft.reach.field().path(&["metadata", "namespace"]), ..value };
        if self.draft.reach.is_namespaced() { value.assumed() } else { value }
    }

    pub(crate) fn username(&self) -> Value {
        Value { field: self.survey().username.clone(), ..user().member(text("username")) }
    }

    pub(crate) fn groups(&self) -> Value {
        Value { field: Field::holding(Kind::List, self.survey().group.clone()), ..user().member(text("groups")) }
    }

    pub(super) fn service_account(&self, part: &str) -> Value {
        self.survey().username.sample("system:serviceaccount:a:b");
        Value::sure(call("parseServiceAccount", [self.username().get]).dot(part), Field::word(""))
    }

    /// The parts of each container's image, read as classic policies do. CEL's `image()` adds `library/`.
    pub(super) fn images(&self) -> Result<Value> {
        let reach = &self.draft.reach;
        let spec = match (reach.kinds().as_slice(), reach.has_autogen()) {
            (["Pod"], _) | (_, true) => self.pod(),
            ([kind], _) if let Some(controller) = Workload::of(kind) => self.subject().path(controller.layout.template),
            _ => return refuse("`images` has a translation only for Pods, or for one kind of controller"),
        };
        self.survey().note("`images` is translated for docker.io as the default registry");
        let group = |group: &str| {
            let containers = spec.path(&["spec", group]);
            let ((variable, container), index) = (containers.item(), cel::fresh("i"));
            let image = container.member(text("image"));
            for sample in
                ["nginx", "ghcr.io/a/b:1", "a/b:latest", "localhost:5000/a", &format!("a.b/c@sha256:{:064}", 0)]
            {
                image.field.sample(sample);
            }
            let (parts, field) = image_parts(&image);
            let entry = cel::object([(container.get.dot("name"), parts)]);
            let has_image = not(image.or(text("")).equals(text("")));
            let all =
                cel::each(containers.as_list().get, "transformMapEntry", &[&index, &variable], vec![has_image, entry]);
            let all = self.draft.define(&format!("{}Images", group.trim_end_matches('s')), all);
            let map = Value::sure(all.clone(), Field::holding(Kind::Map, field));
            (text(group), Value { has: all.is_filled(), padded: Some(all), ..map })
        };
        Ok(Value::record(CONTAINERS.map(group).into()))
    }
}

fn user() -> Value {
    Value::of(Kind::Map, name("request").dot("userInfo"))
}

fn image_parts(image: &Value) -> (Expr, Field) {
    let cut = |whole: Expr, separator: &str| whole.method("split", [text(separator)]);
    let first = |list: Expr| list.at(Expr::Number(0.0));
    let prefix = image.get.clone().method("find", [text(REGISTRY)]);
    let rest = image.get.clone().method("substring", [name("prefix").size()]);
    let (tagged, has_digest) = (cut(first(cut(name("rest"), "@")), ":"), name("rest").method("contains", [text("@")]));
    let tag = tagged.clone().maybe(Expr::Number(1.0)).method("orValue", [choose(has_digest, text(""), text("latest"))]);
    let parts = [
        ("registry", choose(name("prefix").equals(text("")), text("docker.io"), first(cut(name("prefix"), "/")))),
        ("path", first(tagged.clone())),
        ("name", first(tagged).method("find", [text("[^/]*$")])),
        ("tag", tag),
    ];
    let field = Field::record(parts.iter().map(|part| (part.0, Field::word(part.0))));
    let bind = |variable: &str, value, body| call("cel.bind", [name(variable), value, body]);
    (bind("prefix", prefix, bind("rest", rest, cel::object(parts.map(|(key, value)| (text(key), value))))), field)
}

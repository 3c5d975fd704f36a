//! Whom to talk to about an object: the one at the top of its chain of controllers.

use ephor_json::Json;
use serde::Serialize;

use crate::explain::Veil;
use crate::input::resources::Key;
use crate::world::World;

/// Owners that own each other are legal.
const LONGEST_CHAIN: usize = 8;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Name {
    pub(super) namespace: String,
    pub(super) kind: String,
    pub(super) name: String,
    api_version: String,
    /// The true namespace and name of one that is veiled, so that two are not counted as one.
    #[serde(skip)]
    hidden: Option<(String, String)>,
}

impl Name {
    pub(super) fn of(object: Json<'_>) -> Self {
        let Key { api_version, kind, namespace, name } = Key::of(object);
        Name {
            namespace: namespace.into(),
            kind: kind.into(),
            name: name.into(),
            api_version: api_version.into(),
            hidden: None,
        }
    }

    /// What to show in its place, if a part has to be hidden.
    pub(super) fn veiled(&self, veil: &Veil<'_>) -> Option<Self> {
        let shown = Some(veil.key(self.key())).filter(|shown| *shown != self.key())?;
        let hidden = Some((self.namespace.clone(), self.name.clone()));
        Some(Name { namespace: shown.namespace.into(), name: shown.name.into(), hidden, ..self.clone() })
    }

    pub(super) fn key(&self) -> Key<'_> {
        Key { api_version: &self.api_version, kind: &self.kind, namespace: &self.namespace, name: &self.name }
    }

    /// `Pod/web`.
    pub(super) fn short(&self) -> String {
        format!("{}/{}", self.kind, self.name)
    }
}

/// The object itself, if nothing controls it. An owner that cannot be read ends the chain.
pub(super) fn top(object: Json<'_>, world: &World) -> Name {
    let (mut top, mut above) = (Name::of(object), controller(object));
    for _ in 0..LONGEST_CHAIN {
        let Some(owner) = above else { break };
        above = world.find(owner.key()).ok().and_then(|stored| controller(stored.root()));
        top = owner;
    }
    top
}

fn controller(object: Json<'_>) -> Option<Name> {
    let owners = object.at(&["metadata", "ownerReferences"])?.as_array()?;
    let owner = owners.iter().find(|owner| owner.get("controller") == Some(Json::Bool(true)))?;
    let [api_version, kind, name] = ["apiVersion", "kind", "name"].map(|field| owner.text_at(&[field]).into());
    Some(Name { namespace: Key::of(object).namespace.into(), kind, name, api_version, hidden: None })
}

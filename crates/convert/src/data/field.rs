//! The fields that a policy reads, as a tree that grows during the translation.
//!
//! It tells the translation each field's type. It also remembers what each was compared with, so that samples can lie on
//! both sides of every test.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use serde_json::Value;

use super::schema::{Kind, Schema};

/// Fields of Kubernetes' own kinds that cannot hold `*` or `?`, besides those that end in `Name`.
const WORDS: [&str; 7] = ["apiVersion", "image", "kind", "labels", "name", "namespace", "uid"];

/// One place in objects, or several if a value may come from any of them.
#[derive(Clone, Default)]
pub(crate) struct Field(pub(super) Vec<Rc<Node>>);

#[derive(Default)]
pub(super) struct Node {
    pub(super) name: String,
    pub(super) schema: Rc<Schema>,
    pub(super) required: bool,
    pub(super) nullable: bool,
    pub(super) is_word: bool,
    /// The schema rules it out.
    pub(super) is_foreign: bool,
    is_unmodelled: bool,
    /// Below the metadata, the translation may not rely on what the API server requires.
    is_doubted: bool,
    /// By name or glob.
    pub(super) members: RefCell<BTreeMap<String, Rc<Node>>>,
    pub(super) items: RefCell<Option<Field>>,
    pub(super) samples: RefCell<Vec<Value>>,
    /// The map whose keys this stands for.
    key_of: Field,
}

impl Field {
    pub(super) fn root(schema: Schema, name: &str) -> Self {
        Field(vec![Rc::new(Node { name: name.into(), schema: Rc::new(schema), ..Node::default() })])
    }

    /// An object that may lack required fields, as one in a file can.
    pub(super) fn doubted(schema: Schema, name: &str) -> Self {
        Field(vec![Rc::new(Node { name: name.into(), schema: Rc::new(schema), is_doubted: true, ..Node::default() })])
    }

    /// The place of a computed value.
    pub(crate) fn of(kind: Kind) -> Self {
        Field::root(Schema { kind, ..Schema::default() }, "")
    }

    /// A string without wildcards.
    pub(crate) fn word(name: &str) -> Self {
        let schema = Rc::new(Schema { kind: Kind::Text, ..Schema::default() });
        Field(vec![Rc::new(Node { name: name.into(), schema, is_word: true, ..Node::default() })])
    }

    /// A list, or a map, of such values.
    pub(crate) fn holding(kind: Kind, items: Field) -> Self {
        let field = Field::of(kind);
        for node in &field.0 {
            node.items.replace(Some(items.clone()));
        }
        field
    }

    /// A map that always has these members, which are newly made.
    pub(crate) fn record<'a>(members: impl IntoIterator<Item = (&'a str, Field)>) -> Self {
        let required = |(name, field): (&str, Field)| {
            let node = Rc::into_inner(field.0.into_iter().next()?)?;
            Some((name.to_owned(), Rc::new(Node { required: true, ..node })))
        };
        let schema = Rc::new(Schema { kind: Kind::Map, closed: true, ..Schema::default() });
        let members = RefCell::new(members.into_iter().filter_map(required).collect());
        Field(vec![Rc::new(Node { schema, members, ..Node::default() })])
    }

    pub(crate) fn union(fields: impl IntoIterator<Item = Field>) -> Self {
        let mut nodes: Vec<Rc<Node>> = Vec::new();
        for node in fields.into_iter().flat_map(|field| field.0) {
            if !nodes.iter().any(|known| Rc::ptr_eq(known, &node)) {
                nodes.push(node);
            }
        }
        Field(nodes)
    }

    pub(crate) fn member(&self, name: &str) -> Field {
        let member = |node: &Rc<Node>| match &*node.items.borrow() {
            Some(values) if node.schema.kind == Kind::Map => values.clone(),
            _ => {
                Field(vec![Rc::clone(node.members.borrow_mut().entry(name.into()).or_insert_with(|| node.child(name)))])
            }
        };
        Field::union(self.0.iter().map(member))
    }

    pub(crate) fn path(&self, names: &[&str]) -> Field {
        names.iter().fold(self.clone(), |field, name| field.member(name))
    }

    pub(crate) fn item(&self) -> Field {
        let first_read = |node: &Node| {
            let schema = node.schema.rest.clone().unwrap_or_default();
            Field(vec![Rc::new(Node {
                name: singular(&node.name),
                schema,
                is_foreign: node.is_foreign,
                is_doubted: node.is_doubted,
                ..Node::default()
            })])
        };
        Field::union(self.0.iter().map(|node| node.items.borrow_mut().get_or_insert_with(|| first_read(node)).clone()))
    }

    pub(crate) fn key(&self) -> Field {
        let schema = Rc::new(Schema { kind: Kind::Text, ..Schema::default() });
        self.sample(Value::Object(Default::default()));
        Field(vec![Rc::new(Node {
            name: "key".into(),
            schema,
            is_word: true,
            key_of: self.clone(),
            ..Node::default()
        })])
    }

    pub(crate) fn kind(&self) -> Kind {
        let mut kinds = self.possible().map(|node| node.schema.kind);
        let first = kinds.next().unwrap_or_default();
        if kinds.all(|kind| kind == first) { first } else { Kind::Unknown }
    }

    pub(crate) fn is_required(&self) -> bool {
        !self.0.is_empty() && self.0.iter().all(|node| node.required && (!node.is_doubted || node.name == "metadata"))
    }

    pub(crate) fn is_nullable(&self) -> bool {
        self.0.iter().any(|node| node.nullable)
    }

    pub(crate) fn is_word(&self) -> bool {
        matches!(self.kind(), Kind::Bool | Kind::Number | Kind::Amount) || self.possible().all(|node| node.is_word)
    }

    /// Whether an ApplyConfiguration may set it: Kubernetes declares it, and does not replace it whole.
    pub(crate) fn is_configurable(&self) -> bool {
        self.0.iter().all(|node| node.schema.built_in && !node.schema.atomic && node.schema.kind != Kind::Unknown)
    }

    /// Whether it is a member of a computed map that was left out of it.
    pub(crate) fn is_unmodelled(&self) -> bool {
        self.0.iter().any(|node| node.is_unmodelled)
    }

    /// Whether it is a map with fixed fields.
    pub(crate) fn is_struct(&self) -> bool {
        self.0.iter().all(|node| node.schema.closed)
    }

    pub(crate) fn merge_keys(&self) -> Option<&[String]> {
        self.possible().find_map(|node| node.schema.keys.as_deref())
    }

    /// A name for a variable that holds it.
    pub(crate) fn name(&self) -> &str {
        self.0.iter().map(|node| node.name.as_str()).find(|name| !name.is_empty()).unwrap_or("item")
    }

    pub(crate) fn sample(&self, value: impl Into<Value>) {
        let value = value.into();
        for node in self.0.iter().filter(|node| !node.samples.borrow().contains(&value)) {
            node.samples.borrow_mut().push(value.clone());
            if let Value::String(key) = &value {
                node.key_of.member(key);
            }
        }
    }

    /// Remembers a string that the glob matches.
    pub(crate) fn sample_glob(&self, glob: &str) {
        self.sample(glob.replace(['*', '?'], "x"));
    }

    fn possible(&self) -> impl Iterator<Item = &Rc<Node>> {
        self.0.iter().filter(|node| !node.is_foreign)
    }
}

impl Node {
    pub(super) fn child(&self, name: &str) -> Rc<Node> {
        let declared = self.schema.fields.get(name).or(self.schema.rest.as_ref());
        let is_word = declared.is_some_and(|schema| schema.built_in)
            && (WORDS.contains(&name) || name.ends_with("Name") || self.name == "labels");
        Rc::new(Node {
            name: name.into(),
            schema: declared.cloned().unwrap_or_default(),
            required: self.schema.required.contains(&name),
            nullable: self.schema.nullable.contains(&name),
            is_word,
            is_doubted: self.is_doubted,
            is_unmodelled: self.name.is_empty() && self.schema.closed,
            is_foreign: self.is_foreign || declared.is_none() && self.schema.closed,
            ..Node::default()
        })
    }
}

/// `container` for `initContainers`.
fn singular(plural: &str) -> String {
    let start = plural.rfind(|c: char| c.is_ascii_uppercase()).filter(|start| plural.len() - start > 3);
    let word = plural.split_at(start.unwrap_or(0)).1.to_lowercase();
    match (word.strip_suffix("ies"), word.strip_suffix("sses"), word.strip_suffix('s')) {
        (Some(stem), ..) => format!("{stem}y"),
        (_, Some(stem), _) => format!("{stem}ss"),
        (.., Some(stem)) => stem.into(),
        _ if word == "env" => word,
        _ => "item".into(),
    }
}

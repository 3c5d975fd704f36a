//! Invents requests that exercise a policy: from the fields that it reads, and as variations of real objects.

use std::rc::Rc;

use ephor_formats::glob;
use ephor_formats::workload::WORKLOADS;
use fastrand::Rng;
use serde_json::{Map, Value, json};

use super::field::Node;
use super::schema::Schema;
use super::{Field, Kind, KnownKind, Subject, Survey};

/// Few, so that two fields are often equal.
const WORDS: [&str; 2] = ["a", "b"];

/// One request, and the cluster that it meets.
pub struct Case {
    pub of: KnownKind,
    pub subresource: String,
    /// The subresource takes CONNECT, and no other operation.
    pub is_connection: bool,
    pub object: Value,
    /// What the object was, if the request is an update.
    pub old_object: Value,
    pub user: Value,
    /// Whether the policy reads the cluster at all.
    pub looks_up: bool,
    pub cluster: Vec<(KnownKind, Value)>,
}

pub struct Sampler {
    survey: Rc<Survey>,
    random: Rng,
    /// How likely each choice is to stray from what the policy names first.
    noise: f64,
    serial: usize,
}

impl Sampler {
    pub(crate) fn new(survey: Rc<Survey>) -> Self {
        Sampler { survey, random: Rng::with_seed(0), noise: 0.0, serial: 0 }
    }

    /// A request for an invented object of a kind that the policy names.
    pub fn derived(&mut self) -> Option<Case> {
        let subject = self.random.choice(self.survey.subjects.borrow().iter())?.clone();
        self.noise = self.random.choice([0.02, 0.1, 0.1, 0.25, 0.5])?;
        let object = self.object(&subject);
        let mut case = self.case(&subject, object);
        // Whether a rule reaches controllers is for the check to find out, whatever the translation thinks.
        if subject.known.kind == "Pod" && subject.subresource.is_empty() && self.random.u8(..8) == 0 {
            let controller = self.random.choice(&WORKLOADS)?;
            case.of = self.survey.catalog.kinds.iter().find(|known| known.kind == controller.kind)?.clone();
            for pod in [&mut case.object, &mut case.old_object] {
                let template = json!({"metadata": pod.get("metadata"), "spec": pod.get("spec")});
                let mut whole =
                    controller.layout.template.iter().rev().fold(template, |inner, key| json!({ *key: inner }));
                identify(&mut whole, &case.of, "a", "a");
                *pod = whole;
            }
        }
        Some(case)
    }

    /// Whether the policy names the object's kind.
    pub fn concerns(&self, kind: &str) -> bool {
        self.survey.subjects.borrow().iter().any(|subject| subject.known.kind == kind)
    }

    /// A request for the object as it is, or with a few changes.
    pub fn given(&mut self, of: &KnownKind, mut object: Value, changes: usize) -> Case {
        let is_it = |subject: &&Subject| subject.known.kind == of.kind && subject.subresource.is_empty();
        let field = self.survey.subjects.borrow().iter().find(is_it).map(|subject| subject.field.clone());
        let subject = Subject { known: of.clone(), subresource: String::new(), field: field.unwrap_or_default() };
        drop_nulls(&subject.field.0.first().map(|root| Rc::clone(&root.schema)).unwrap_or_default(), &mut object);
        self.noise = 0.3;
        (0..changes).for_each(|_| self.vary(&subject, &mut object));
        self.case(&subject, object)
    }

    fn case(&mut self, subject: &Subject, object: Value) -> Case {
        let mut old_object = object.clone();
        (0..self.random.usize(..3)).for_each(|_| self.vary(subject, &mut old_object));
        let survey = Rc::clone(&self.survey);
        let user = json!({"username": self.any(&survey.username), "groups": [self.any(&survey.group)]});
        let [name, namespace] = ["name", "namespace"].map(|field| identity(&object, field).to_owned());
        let mut cluster = Vec::new();
        for collection in survey.collections.borrow().iter() {
            let is_namespace = collection.known.kind == "Namespace";
            for index in 0..self.random.usize(usize::from(is_namespace)..5) {
                let mut other = self.object(collection);
                let near = if is_namespace && !namespace.is_empty() { &namespace } else { &name };
                let own = identity(&other, "name").to_owned();
                let own = if index == usize::from(!is_namespace) { near } else { &own };
                let place = Some(identity(&other, "namespace").to_owned()).filter(|_| self.random.bool());
                identify(&mut other, &collection.known, own, place.as_ref().unwrap_or(&namespace));
                cluster.push((collection.known.clone(), other));
            }
        }
        let subresource = subject.subresource.replace('*', "");
        let looks_up = !survey.collections.borrow().is_empty();
        Case {
            of: subject.known.clone(),
            subresource,
            is_connection: subject.is_connection(),
            object,
            old_object,
            user,
            looks_up,
            cluster,
        }
    }

    fn object(&mut self, subject: &Subject) -> Value {
        let [name, namespace] = ["name", "namespace"].map(|field| self.any(&subject.field.path(&["metadata", field])));
        let mut object = self.any(&subject.field);
        identify(&mut object, &subject.known, name.as_str().unwrap_or("a"), namespace.as_str().unwrap_or("a"));
        object
    }

    fn vary(&mut self, subject: &Subject, object: &mut Value) {
        let before = ["name", "namespace"].map(|field| identity(object, field).to_owned());
        if let Some(root) = subject.field.0.first() {
            self.change(root, object);
        }
        let now = |field, before: String| {
            Some(identity(object, field)).filter(|now| !now.is_empty()).map_or(before, Into::into)
        };
        let [name, namespace] = before;
        let (name, namespace) = (now("name", name), now("namespace", namespace));
        identify(object, &subject.known, &name, &namespace);
    }

    /// Walks down the fields that the policy reads, and adds, replaces or removes one.
    fn change(&mut self, node: &Node, value: &mut Value) {
        let item = node.items.borrow().as_ref().and_then(|items| items.0.first().cloned());
        let read: Vec<_> = node.members.borrow().values().filter(|member| !member.is_foreign).cloned().collect();
        match (&mut *value, item, self.random.choice(read)) {
            (Value::Array(items), Some(item), _) => match self.random.choice(items.iter_mut()) {
                Some(chosen) if self.random.u8(..4) > 0 => self.change(&item, chosen),
                _ => items.push(self.item(&item)),
            },
            (Value::Object(members), _, Some(member)) => {
                let key = self.key(&member.name);
                match members.get_mut(&key) {
                    Some(present) if member.required || self.random.u8(..4) > 0 => self.change(&member, present),
                    Some(present) if member.nullable => *present = Value::Null,
                    Some(_) => drop(members.remove(&key)),
                    None => drop(members.insert(key, self.value(&member))),
                }
            }
            (Value::Object(_) | Value::Array(_), ..) => {}
            _ => *value = self.value(node),
        }
        if let Value::Array(items) = value {
            keep_keys_unique(node, items);
        }
    }

    fn strays(&mut self) -> bool {
        self.random.f64() < self.noise
    }

    fn any(&mut self, field: &Field) -> Value {
        field.0.first().map_or(Value::Null, |node| self.value(node))
    }

    fn key(&mut self, name: &str) -> String {
        if glob::has_wildcards(name) { name.replace(['*', '?'], self.word()) } else { name.into() }
    }

    fn word(&mut self) -> &'static str {
        self.random.choice(WORDS).unwrap_or_default()
    }

    fn value(&mut self, node: &Node) -> Value {
        let (samples, item) = (node.samples.borrow().clone(), node.items.borrow().clone());
        let kind = match (node.schema.kind, samples.first()) {
            (Kind::Unknown, _) if item.is_some() => Kind::List,
            (Kind::Unknown, _) if !node.members.borrow().is_empty() => Kind::Map,
            (Kind::Unknown, Some(Value::Bool(_))) => Kind::Bool,
            (Kind::Unknown, Some(Value::Number(_))) => Kind::Number,
            (Kind::Unknown, Some(Value::Object(_))) => Kind::Map,
            (kind, _) => kind,
        };
        let sample =
            if self.strays() || self.random.bool() { self.random.choice(samples) } else { samples.into_iter().next() };
        let strays = self.strays();
        match (kind, sample) {
            (Kind::Map, _) => self.map(node),
            (Kind::List, _) => {
                let item = item.and_then(|items| items.0.first().cloned());
                let length = if strays { self.random.usize(..7) } else { self.random.usize(1..3) };
                let mut items: Vec<_> = item.iter().cycle().take(length).map(|item| self.item(item)).collect();
                keep_keys_unique(node, &mut items);
                items.into()
            }
            (Kind::Bool, Some(Value::Bool(sample))) => (sample != strays).into(),
            (Kind::Bool, _) => self.random.bool().into(),
            (Kind::Number | Kind::Amount, Some(Value::Number(sample))) if kind == Kind::Number || !strays => {
                let step = if strays || self.random.bool() { self.random.i64(-1..=1) } else { 0 };
                (sample.as_f64().unwrap_or_default() as i64).saturating_add(step).max(0).into()
            }
            (Kind::Number, _) => self.random.i64(0..4).into(),
            (_, Some(Value::String(sample))) if !strays => sample.into(),
            (Kind::Amount, _) => {
                let amounts = [json!(0), json!(1), json!(3), json!("100m"), json!("2Gi"), json!("50%")];
                self.random.choice(amounts).unwrap_or_default()
            }
            (_, Some(Value::String(sample))) if self.random.bool() && !sample.contains(['*', '@', '[']) => {
                if self.random.bool() { format!("{sample}z") } else { format!("z{sample}") }.into()
            }
            _ if strays && !node.is_word && self.random.u8(..4) == 0 => "".into(),
            _ => self.word().into(),
        }
    }

    /// The items of a keyed list differ in their names.
    fn item(&mut self, node: &Node) -> Value {
        let mut item = self.value(node);
        if let Some(Value::String(name)) = item.get_mut("name").filter(|_| node.schema.required.contains(&"name"))
            && WORDS.contains(&name.as_str())
        {
            self.serial += 1;
            *name = format!("{name}{}", self.serial);
        }
        item
    }

    fn map(&mut self, node: &Node) -> Value {
        let mut members = Map::new();
        for name in &node.schema.required {
            let mut read = node.members.borrow_mut();
            let member = read.entry((*name).into()).or_insert_with(|| node.child(name));
            // A Pod has a container, and a container an image, even if the policy reads neither.
            if *name == "containers" {
                Field(vec![Rc::clone(member)]).item().member("image");
            }
        }
        let read: Vec<_> = node.members.borrow().values().filter(|member| !member.is_foreign).cloned().collect();
        for member in read {
            // A field that a policy forbids has a null among its samples, and is usually left out.
            let is_usual = !member.samples.borrow().contains(&Value::Null);
            if member.required || self.strays() != is_usual {
                members.insert(self.key(&member.name), self.value(&member));
            } else if member.nullable {
                members.insert(member.name.clone(), Value::Null);
            }
        }
        members.into()
    }
}

/// As the API server stores an object.
fn drop_nulls(schema: &Schema, value: &mut Value) {
    let unknown = Rc::default();
    let rest = schema.rest.as_ref().unwrap_or(&unknown);
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| drop_nulls(rest, item)),
        Value::Object(members) => members.retain(|name, member| {
            drop_nulls(schema.fields.get(name).unwrap_or(rest), member);
            !member.is_null() || schema.nullable.contains(&name.as_str())
        }),
        _ => {}
    }
}

/// The API server refuses two containers of one name.
fn keep_keys_unique(list: &Node, items: &mut Vec<Value>) {
    if let Some([key]) = list.schema.keys.as_deref() {
        let mut seen = std::collections::HashSet::new();
        items.retain(|item| item.get(key).is_none_or(|own| seen.insert(own.to_string())));
    }
}

fn identity<'a>(object: &'a Value, field: &str) -> &'a str {
    object.get("metadata").and_then(|metadata| metadata.get(field)?.as_str()).unwrap_or_default()
}

fn identify(object: &mut Value, known: &KnownKind, name: &str, namespace: &str) {
    let mut members = if let Value::Object(members) = object.take() { members } else { Map::new() };
    let mut metadata = if let Some(Value::Object(own)) = members.remove("metadata") { own } else { Map::new() };
    metadata.insert("name".into(), name.into());
    metadata.remove("namespace");
    if known.namespaced {
        metadata.insert("namespace".into(), if namespace.is_empty() { "a" } else { namespace }.into());
    }
    members.insert("apiVersion".into(), known.api_version.clone().into());
    members.insert("kind".into(), known.kind.clone().into());
    members.insert("metadata".into(), metadata.into());
    *object = members.into();
}

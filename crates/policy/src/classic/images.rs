//! The variable `images`: where an object keeps its images, and what their references consist of.

use std::collections::BTreeMap;

use ephor_api::classic::image::ImageExtractor;
use ephor_formats::pointer::escape;
use ephor_formats::workload::pod_path;
use ephor_jmespath::image::Image;
use ephor_jmespath::{Error, Query, SyntaxError};
use ephor_json::{Arena, Json};

use super::scope::Run;

const CONTAINER_LISTS: [&str; 3] = ["containers", "ephemeralContainers", "initContainers"];

/// A rule's `imageExtractors` by kind. They replace the built-in ones.
#[derive(Debug, Default)]
pub(super) struct Extractors(BTreeMap<String, Vec<Extractor>>);

#[derive(Debug)]
struct Extractor {
    group: String,
    /// The way to the objects that hold an image. `*` is every item or member.
    path: Vec<String>,
    value: String,
    /// Empty to file an image under its JSON pointer.
    key: String,
    transform: Option<Result<Query, SyntaxError>>,
}

/// An image in an object.
#[derive(Clone, Copy)]
pub(super) struct Found<'a> {
    key: &'a str,
    pub(super) pointer: &'a str,
    pub(super) image: Image<'a>,
}

impl Extractors {
    pub(super) fn compile(source: &BTreeMap<String, Vec<ImageExtractor>>) -> Self {
        let compile = |source: &ImageExtractor| {
            let mut path: Vec<String> =
                source.path.split('/').map(str::trim).filter(|key| !key.is_empty()).map(String::from).collect();
            Extractor {
                group: if source.name.is_empty() { "custom".into() } else { source.name.clone() },
                value: if source.value.is_empty() { path.pop().unwrap_or_default() } else { source.value.clone() },
                path,
                key: source.key.clone(),
                transform: (!source.jmes_path.is_empty()).then(|| Query::parse(&source.jmes_path)),
            }
        };
        Extractors(source.iter().map(|(kind, list)| (kind.clone(), list.iter().map(compile).collect())).collect())
    }

    /// Null if the object has none. They are those of the object as the policy got it, before any of its mutations.
    pub(super) fn images<'a>(&'a self, run: &Run<'a>) -> Result<Json<'a>, Error> {
        let arena = run.scene.arena;
        let member = |Found { key, pointer, image }| {
            let fields = parts(arena, image).into_iter().chain([("jsonPointer", Json::Str(pointer))]);
            (key, Json::object(arena, fields.filter(|field| field.1 != Json::Str(""))))
        };
        let groups = self.find(run, run.scene.original.object)?;
        let group = |(name, found): (_, Vec<_>)| (name, Json::object(arena, found.into_iter().map(member)));
        Ok(if groups.is_empty() { Json::Null } else { Json::object(arena, groups.into_iter().map(group)) })
    }

    /// The groups that have images. Two images with the same key are both there.
    pub(super) fn find<'a>(&'a self, run: &Run<'a>, object: Json<'a>) -> Result<Vec<(&'a str, Vec<Found<'a>>)>, Error> {
        let kind = object.text_at(&["kind"]);
        let mut groups = Vec::new();
        let mut add = |group, search: Search<'_, 'a>, path: &[&str]| {
            let mut found = Vec::new();
            search.walk(object, path, &mut String::new(), &mut found)?;
            groups.extend((!found.is_empty()).then_some((group, found)));
            Ok::<_, Error>(())
        };
        if let Some(extractors) = self.0.get(kind) {
            for Extractor { group, path, value, key, transform } in extractors {
                let path: Vec<&str> = path.iter().map(String::as_str).collect();
                add(group.as_str(), Search { run, value, key, transform: transform.as_ref() }, &path)?;
            }
        } else if let Some(pod) = pod_path(kind) {
            for list in CONTAINER_LISTS {
                add(
                    list,
                    Search { run, value: "image", key: "name", transform: None },
                    &[pod, &["spec", list, "*"]].concat(),
                )?;
            }
        }
        Ok(groups)
    }
}

struct Search<'r, 'a> {
    run: &'r Run<'a>,
    value: &'r str,
    key: &'r str,
    transform: Option<&'a Result<Query, SyntaxError>>,
}

impl<'a> Search<'_, 'a> {
    fn walk(
        &self,
        value: Json<'a>,
        path: &[&str],
        pointer: &mut String,
        found: &mut Vec<Found<'a>>,
    ) -> Result<(), Error> {
        let Some((&step, rest)) = path.split_first() else {
            found.extend(self.read(value, &format!("{pointer}/{}", escape(self.value)))?);
            return Ok(());
        };
        let mut enter = |key: &str, child| {
            let length = pointer.len();
            pointer.extend(["/", &escape(key)]);
            self.walk(child, rest, pointer, found)?;
            pointer.truncate(length);
            Ok(())
        };
        match (step, value) {
            ("*", Json::Array(items)) => {
                items.iter().enumerate().try_for_each(|(i, &item)| enter(&i.to_string(), item))
            }
            ("*", Json::Object(object)) => object.iter().try_for_each(|(key, member)| enter(key, member)),
            _ => value.get(step).map_or(Ok(()), |member| enter(step, member)),
        }
    }

    fn read(&self, holder: Json<'a>, pointer: &str) -> Result<Option<Found<'a>>, Error> {
        let arena = self.run.scene.arena;
        let Some(mut text) = holder.get(self.value).and_then(Json::as_str).filter(|text| !text.trim().is_empty())
        else {
            return Ok(None);
        };
        let pointer = &*arena.alloc_str(pointer);
        let key = if self.key.is_empty() { Some(pointer) } else { holder.get(self.key).and_then(Json::as_str) };
        let key = key.ok_or_else(|| Error::Load("invalid key".into()))?;
        if let Some(query) = self.transform {
            let query = query.as_ref().map_err(|cause| Error::Load(format!("invalid jmespath: {cause}")))?;
            let changed = query.search(&self.run.env, &Json::Null, Json::Str(text))?.as_str();
            text = changed.ok_or_else(|| Error::Load(format!("jmespath {} must produce a string", query.as_str())))?;
        }
        let image = Image::parse(text, self.run.scene.request.settings.default_registry)
            .map_err(|cause| Error::Load(format!("invalid image '{text}' ({cause})")))?;
        Ok(Some(Found { key, pointer, image }))
    }
}

/// The members that queries see of a reference.
pub(super) fn parts<'a>(arena: &'a Arena, image: Image<'a>) -> [(&'a str, Json<'a>); 7] {
    let fields = [
        ("digest", image.digest),
        ("name", image.name()),
        ("path", image.path),
        ("reference", arena.alloc_str(&image.to_string())),
        ("referenceWithTag", arena.alloc_str(&image.with_tag().to_string())),
        ("registry", image.registry),
        ("tag", image.tag),
    ];
    fields.map(|(key, text)| (key, Json::Str(text)))
}

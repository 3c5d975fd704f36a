//! The checks on `{{ }}` variables: where they may stand, and what they may read.

use ephor_api::classic::{PolicySpec, Rule};
use ephor_jmespath::Template;
use ephor_json::{Arena, Json};

use super::{Findings, filters, indexed, mutate};

const USER_VARIABLES: [&str; 5] =
    ["serviceAccountName", "serviceAccountNamespace", "request.userInfo", "request.roles", "request.clusterRoles"];

/// Kyverno admits a variable that has one of these anywhere in its text.
const BUILT_IN: [&str; 5] = ["request", "serviceAccountName", "element", "image", "@"];

const IN_BACKGROUND: &str = "only select variables are allowed in background mode. Set spec.background=false to disable \
                             background mode for this policy rule";
const ON_POLICY_UPDATE: &str = "only select variables are allowed in on policy update. Set \
                                spec.mutateExistingOnPolicyUpdate=false to disable update policy mode for this policy rule";

/// One variable, and where in its rule it stands.
struct Use<'a, 'p> {
    /// With its braces.
    token: &'a str,
    /// Keys and list positions.
    path: &'p [Step<'a>],
}

#[derive(Clone, Copy)]
enum Step<'a> {
    Key(&'a str),
    Index(usize),
}

pub(super) fn check(found: &mut Findings, object: Json<'_>, spec: &PolicySpec) {
    let has_targets = |rule: &Rule| mutate::of(rule).is_some_and(|mutate| !mutate.targets.is_empty());
    let without_requester = match spec.background {
        true => Some(IN_BACKGROUND),
        false => spec.rules.iter().any(|rule| mutate::runs_on_policy_update(rule, spec)).then_some(ON_POLICY_UPDATE),
    };
    let without_user_variables = without_requester.filter(|_| !spec.rules.iter().any(has_targets));
    let sources = object.at(&["spec", "rules"]).and_then(Json::as_array).unwrap_or_default();
    for ((field, rule), &source) in indexed("spec.rules", &spec.rules).zip(sources) {
        if let Some(reason) = without_requester {
            for user_field in filters::of_rule(&field, rule).flat_map(|(field, block)| block.user_fields(&field)) {
                let cause = format!("{reason}: invalid variable used at path: {}", user_field.replace('.', "/"));
                found.refuse(user_field, cause);
            }
        }
        let mut declared = Vec::new();
        declarations(source, &mut declared);
        each_use(source, &mut Vec::new(), &mut |it| {
            let cause = match without_user_variables {
                Some(reason) if it.reads_requester() => Some(format!("{reason}: variable {} is not allowed", it.token)),
                _ => it.misplaced(&rule.name).or_else(|| it.unknown(&declared, has_targets(rule))),
            };
            cause.into_iter().for_each(|cause| found.refuse(it.field(&field), cause));
        });
        if let Err(error) = Template::document(without_attestations(&Arena::new(), source)).check() {
            let name = &rule.name;
            found.refuse(
                field,
                format!("policy contains invalid variables: variable substitution failed for rule {name}: {error}"),
            );
        }
    }
}

pub(super) fn has_variables(text: &str) -> bool {
    !Template::tokens(text).is_empty()
}

/// The names of all context entries and attestations in a rule.
fn declarations<'a>(value: Json<'a>, names: &mut Vec<&'a str>) {
    value.as_array().unwrap_or_default().iter().for_each(|item| declarations(*item, names));
    for (key, member) in value.as_object().unwrap_or_default().iter() {
        match (key, member) {
            ("context" | "attestations", Json::Array(entries)) => {
                names.extend(entries.iter().map(|entry| entry.text_at(&["name"])).filter(|name| !name.is_empty()));
            }
            _ => declarations(member, names),
        }
    }
}

/// An attestation's conditions read its predicate, of which nothing is known yet.
fn without_attestations<'a>(arena: &'a Arena, rule: Json<'a>) -> Json<'a> {
    let (Json::Object(members), Some(Json::Array(entries))) = (rule, rule.get("verifyImages")) else { return rule };
    let entries =
        entries.iter().filter_map(|entry| Some(Json::Object(entry.as_object()?.without(arena, "attestations"))));
    Json::Object(members.with(arena, "verifyImages", Json::array(arena, entries)))
}

fn each_use<'a>(value: Json<'a>, path: &mut Vec<Step<'a>>, visit: &mut impl FnMut(Use<'a, '_>)) {
    let mut descend = |step, children: &[Json<'a>]| {
        path.push(step);
        children.iter().for_each(|child| each_use(*child, path, visit));
        path.pop();
    };
    match value {
        Json::Array(items) => items.iter().enumerate().for_each(|(index, item)| descend(Step::Index(index), &[*item])),
        Json::Object(members) => {
            members.iter().for_each(|(key, member)| descend(Step::Key(key), &[Json::Str(key), member]))
        }
        Json::Str(text) => {
            for token in Template::tokens(text) {
                visit(Use { token, path });
                each_use(Json::Str(inside(token)), path, visit);
            }
        }
        _ => {}
    }
}

fn inside(token: &str) -> &str {
    let text = token.strip_prefix("{{").and_then(|text| text.strip_suffix("}}")).unwrap_or(token);
    text.strip_prefix('-').unwrap_or(text).trim()
}

impl Use<'_, '_> {
    fn field(&self, rule: &str) -> String {
        self.path.iter().fold(rule.into(), |field, step| match step {
            Step::Key(key) => format!("{field}.{key}"),
            Step::Index(index) => format!("{field}[{index}]"),
        })
    }

    fn keys(&self) -> Vec<&str> {
        self.path.iter().filter_map(|step| if let Step::Key(key) = step { Some(*key) } else { None }).collect()
    }

    /// An outer variable is left to those inside it.
    fn reads_requester(&self) -> bool {
        let is_whole = |(at, name): (usize, &str)| {
            let (before, rest) = self.token.split_at(at);
            let after = rest.split_at(name.len()).1;
            !before.ends_with('.') && !after.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_')
        };
        !has_variables(inside(self.token))
            && USER_VARIABLES.iter().any(|name| self.token.match_indices(name).any(is_whole))
    }

    fn misplaced(&self, rule: &str) -> Option<String> {
        let section = match self.keys().as_slice() {
            ["match", ..] => "match",
            ["exclude", ..] => "exclude",
            ["verifyImages", "image" | "imageReferences"] => "image reference",
            _ => return None,
        };
        Some(format!("rule \"{rule}\" should not have variables in {section} section"))
    }

    fn unknown(&self, declared: &[&str], has_targets: bool) -> Option<String> {
        let (keys, query) = (self.keys(), inside(self.token).replace('"', ""));
        if keys.starts_with(&["verifyImages", "attestations", "conditions"])
            || declared.iter().any(|name| query.starts_with(name))
        {
            return None;
        }
        if query.starts_with("element") && !keys.contains(&"foreach") {
            return Some(format!("variable '{query}' present outside of foreach"));
        }
        // A target is not yet known where it is chosen.
        let sees_target = match keys.as_slice() {
            ["mutate", "targets", "apiVersion" | "kind" | "namespace" | "name"] => false,
            keys => has_targets && !matches!(keys, ["context" | "preconditions", ..]),
        };
        let calls = query.as_bytes().windows(2).any(|pair| matches!(pair, [b'a'..=b'z' | b'0'..=b'9' | b'_', b'(']));
        let is_known = calls
            || BUILT_IN.iter().any(|name| query.contains(name))
            || sees_target && query.contains("target")
            || query.starts_with("{{");
        let cause = "must start with the name of a context entry, or read a built-in variable that exists here";
        (!is_known).then(|| format!("policy contains invalid variables: variable {query} {cause}"))
    }
}

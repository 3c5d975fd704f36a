//! `format.*`: Kubernetes' checks of names and other strings, with its messages.

use std::sync::OnceLock;

use ephor_formats::Time;
use ephor_formats::re2::{self, Regex};

use super::encodings::decode_base64;
use super::{Function, function, urls};
use crate::value::Opaque::Format;
use crate::value::Value::{Opaque, Optional, Str};

macro_rules! formats {
    ($($name:literal),*) => {
        const NAMES: &[&str] = &[$($name),*];

        pub(super) const CONSTRUCTORS: &[Function] = &[$(
            function!(concat!("format.", $name, "() kubernetes.NamedFormat"), |_, []| Ok(Opaque(&Format($name))))
        ),*];
    };
}

formats! {
    "dns1123Label", "dns1123Subdomain", "dns1035Label", "qualifiedName", "dns1123LabelPrefix", "dns1123SubdomainPrefix",
    "dns1035LabelPrefix", "labelValue", "uri", "uuid", "byte", "date", "datetime"
}

pub(super) const FUNCTIONS: &[Function] = &[
    function!("format.named(string) optional(kubernetes.NamedFormat)", |m, [Str(name)]| {
        m.optional(NAMES.contains(&name).then(|| m.opaque(Format(name))).transpose()?)
    }),
    function!(
        "kubernetes.NamedFormat:validate(string) optional(list(string))",
        |m, [Opaque(Format(name)), Str(text)]| {
            m.step(text.len() / 8)?;
            let messages =
                validate(name, text).into_iter().map(|text| m.string(text)).collect::<Result<Vec<_>, _>>()?;
            if messages.is_empty() { Ok(Optional(None)) } else { m.optional(Some(m.list(messages.into_iter())?)) }
        }
    ),
];

/// A pattern with a limit on the length, and how Kubernetes explains it.
struct Rule {
    pattern: &'static str,
    length: usize,
    explanation: &'static str,
    examples: &'static [&'static str],
    compiled: OnceLock<Option<Regex>>,
}

static LABEL: Rule = Rule::new(
    "[a-z0-9]([-a-z0-9]*[a-z0-9])?",
    63,
    "a lowercase RFC 1123 label must consist of lower case alphanumeric characters or '-', and must start and end with \
     an alphanumeric character",
    &["my-name", "123-abc"],
);
static SUBDOMAIN: Rule = Rule::new(
    r"[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*",
    253,
    "a lowercase RFC 1123 subdomain must consist of lower case alphanumeric characters, '-' or '.', and must start and \
     end with an alphanumeric character",
    &["example.com"],
);
static LETTER_LABEL: Rule = Rule::new(
    "[a-z]([-a-z0-9]*[a-z0-9])?",
    63,
    "a DNS-1035 label must consist of lower case alphanumeric characters or '-', start with an alphabetic character, and \
     end with an alphanumeric character",
    &["my-name", "abc-123"],
);
static NAME: Rule = Rule::new(
    "([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9]",
    63,
    "must consist of alphanumeric characters, '-', '_' or '.', and must start and end with an alphanumeric character",
    &["MyName", "my.name", "123-abc"],
);
static LABEL_VALUE: Rule = Rule::new(
    "(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])?",
    63,
    "a valid label must be an empty string or consist of alphanumeric characters, '-', '_' or '.', and must start and \
     end with an alphanumeric character",
    &["MyValue", "my_value", "12345"],
);
static UUID: Rule =
    Rule::new("(?i)[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}", 36, "does not match the UUID format", &[]);

impl Rule {
    const fn new(pattern: &'static str, length: usize, explanation: &'static str, examples: &'static [&str]) -> Self {
        Rule { pattern, length, explanation, examples, compiled: OnceLock::new() }
    }

    fn matches(&self, text: &str) -> bool {
        let regex = self.compiled.get_or_init(|| re2::compile(&format!("^(?:{})$", self.pattern)).ok());
        regex.as_ref().is_some_and(|regex| regex.is_match(text))
    }

    fn explain(&self) -> String {
        let examples: Vec<String> = self.examples.iter().map(|example| format!("'{example}', ")).collect();
        format!("{} (e.g. {}regex used for validation is '{}')", self.explanation, examples.join(" or "), self.pattern)
    }

    fn check(&self, text: &str) -> Vec<String> {
        let too_long = (text.len() > self.length).then(|| format!("must be no more than {} characters", self.length));
        let dotted = std::ptr::eq(self, &LABEL) && SUBDOMAIN.matches(text);
        let unfit = (!self.matches(text)).then(|| if dotted { "must not contain dots".into() } else { self.explain() });
        too_long.into_iter().chain(unfit).collect()
    }
}

fn validate(format: &str, text: &str) -> Vec<String> {
    let unless = |valid: bool, message: &str| if valid { Vec::new() } else { vec![message.to_owned()] };
    match format {
        "dns1123Label" => LABEL.check(text),
        "dns1123Subdomain" => SUBDOMAIN.check(text),
        "dns1035Label" => LETTER_LABEL.check(text),
        "labelValue" => LABEL_VALUE.check(text),
        "qualifiedName" => qualified_name(text),
        "uri" => urls::check(text).err().into_iter().collect(),
        "uuid" => unless(UUID.matches(text), UUID.explanation),
        "byte" => {
            let padded = !text.is_empty() && text.len().is_multiple_of(4);
            unless(padded && decode_base64(text).is_ok(), "invalid base64")
        }
        "date" => unless(Time::parse(&format!("{text}T00:00:00Z")).is_ok(), "invalid date"),
        "datetime" => unless(Time::parse(&text.to_ascii_uppercase()).is_ok(), "invalid datetime"),
        // Something will be appended to a prefix, so it may end in a dash.
        _ => match (format.strip_suffix("Prefix"), text.strip_suffix('-').filter(|stem| !stem.is_empty())) {
            (Some(format), Some(stem)) => validate(format, &format!("{stem}a")),
            (Some(format), None) => validate(format, text),
            (None, _) => vec![format!("unknown format {format}")],
        },
    }
}

fn qualified_name(text: &str) -> Vec<String> {
    let (prefix, name) = text.split_once('/').map_or((None, text), |(prefix, name)| (Some(prefix), name));
    if name.contains('/') {
        let rule = NAME.explain();
        return vec![format!(
            "a valid label key {rule} with an optional DNS subdomain prefix and '/' (e.g. 'example.com/MyName')"
        )];
    }
    let empty = || vec!["must be non-empty".to_owned()];
    let of_prefix = prefix.map(|prefix| if prefix.is_empty() { empty() } else { SUBDOMAIN.check(prefix) });
    let of_name = name.is_empty().then(empty).into_iter().flatten().chain(NAME.check(name));
    let of_prefix = of_prefix.into_iter().flatten().map(|message| format!("prefix part {message}"));
    of_prefix.chain(of_name.map(|message| format!("name part {message}"))).collect()
}

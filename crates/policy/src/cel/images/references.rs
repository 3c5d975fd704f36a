//! `matchImageReferences`.

use std::fmt::Write;

use ephor_api::cel::image::ImageMatch;
use ephor_cel::{Dialect, Env, Evaluation, Expect, Program};
use ephor_formats::re2::{self, Regex};
use ephor_json::Json;

use crate::cel::compiler::Compiler;
use crate::evaluate::Halt;
use crate::{Problem, Severity};

/// Any entry may match. Without entries every image does.
#[derive(Debug)]
pub(super) struct References(Vec<Filter>);

#[derive(Debug)]
enum Filter {
    Glob(Regex),
    Expression(Program),
}

impl References {
    pub(super) fn compile(compiler: &mut Compiler, sources: &[ImageMatch]) -> Self {
        let env = Env::new(Dialect::ImageReference);
        let compile = |(index, ImageMatch { glob, expression }): (usize, &ImageMatch)| {
            let field = format!("spec.matchImageReferences[{index}]");
            let invalid = |key: &str, value: &str, cause: String| {
                Problem::invalid(Severity::Fault, format!("{field}.{key}"), value, cause)
            };
            let filter = match (glob.as_str(), expression.as_str()) {
                ("", "") => Err(Problem::required(&field, "either glob or expression must be set")),
                ("", source) => (env.compile(source, Expect::Bool).map(Filter::Expression))
                    .map_err(|error| invalid("expression", source, error.to_string())),
                (glob, _) => (re2::compile(&as_regex(glob)).map(Filter::Glob)).map_err(|_| {
                    invalid("glob", glob, "a bracket or a brace is not closed, or a range is empty".into())
                }),
            };
            filter.map_err(|problem| compiler.fault(problem)).ok()
        };
        References(sources.iter().enumerate().filter_map(compile).collect())
    }

    /// A glob also sees the image without its digest, or pinning would hide it from a glob that ends in a tag.
    pub(super) fn include<'a>(&'a self, image: &'a str, evaluation: &mut Evaluation<'a>) -> Result<bool, Halt> {
        let tagged = image.split('@').next().unwrap_or(image);
        evaluation.inputs_mut().object = Json::Str(image);
        for filter in &self.0 {
            let matches = match filter {
                Filter::Glob(glob) => glob.is_match(image) || glob.is_match(tagged),
                Filter::Expression(program) => evaluation.bool(program)?,
            };
            if matches {
                return Ok(true);
            }
        }
        Ok(self.0.is_empty())
    }
}

/// A glob with `*`, `?`, `[a-z]`, `[!a]`, `{a,b}` and `\`.
fn as_regex(glob: &str) -> String {
    let (mut regex, mut letters) = (String::from("^(?s:"), glob.chars().peekable());
    let (mut braces, mut in_class) = (0_usize, false);
    while let Some(letter) = letters.next() {
        regex += match (letter, in_class) {
            ('*', false) => ".*",
            ('?', false) => ".",
            ('[', false) if letters.next_if_eq(&'!').is_some() => "[^",
            ('[', false) => "[",
            (']', true) => "]",
            ('-', true) => "-",
            ('{', false) => "(?:",
            (',', false) if braces > 0 => "|",
            ('}', false) if braces > 0 => ")",
            _ => {
                let literal = if letter == '\\' { letters.next().unwrap_or(letter) } else { letter };
                // Writing to a string cannot fail.
                let _ = write!(regex, r"\x{{{:x}}}", u32::from(literal));
                continue;
            }
        };
        braces = (braces + usize::from(letter == '{')) - usize::from(letter == '}');
        in_class = letter == '[' || in_class && letter != ']';
    }
    regex + ")$"
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_glob_covers_the_whole_reference() {
        for (glob, image, expected) in [
            ("r.example/*", "r.example/a/b:1", true),
            ("r.example/**", "r.example/a", true),
            ("r.example/*", "rxexample/a", false),
            ("r.example/*", "evil/r.example/a", false),
            ("r/{a,b{c,d}}:v?", "r/bd:v1", true),
            ("r/{a,b}", "r/a,b", false),
            ("a,b}", "a,b}", true),
            ("r/[a-c][!x]", "r/by", true),
            ("r/[a-c][!x]", "r/bx", false),
            (r"r/\*", "r/a", false),
        ] {
            assert_eq!(re2::compile(&as_regex(glob)).unwrap().is_match(image), expected, "{glob} on {image}");
        }
        assert!(["r/[a", "r/{a", "[z-a]"].iter().all(|glob| re2::compile(&as_regex(glob)).is_err()));
    }
}

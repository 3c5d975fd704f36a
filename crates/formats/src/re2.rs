//! Go's regular expressions, run by the `regex` crate.

mod random;
mod translate;

pub use random::random_string;
pub use regex::Regex;

const MAX_PATTERN_BYTES: usize = 64 << 10;
const MAX_PROGRAM_BYTES: usize = 2 << 20;
/// Each thread that uses an expression keeps a cache of up to this size for it.
const MAX_CACHE_BYTES: usize = 128 << 10;

/// Why a pattern was refused, in Go's words.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("error parsing regexp: {cause}: `{fragment}`")]
pub struct Error {
    cause: &'static str,
    fragment: String,
}

impl Error {
    fn new(cause: &'static str, fragment: &str) -> Self {
        Error { cause, fragment: fragment.into() }
    }

    fn too_large(pattern: &str) -> Self {
        Error { cause: "expression too large", fragment: pattern.chars().take(100).collect() }
    }
}

/// An estimate of the most that one search can cost: the text's bytes times the pattern's, with repeats written out.
pub fn cost(pattern: &str, text: &str) -> usize {
    let count = |after: &str| after.split_once('}')?.0.rsplit(',').find_map(|bound| bound.parse::<u16>().ok());
    let repeats: usize = pattern.split('{').skip(1).filter_map(count).map(usize::from).sum();
    text.len().saturating_mul(pattern.len() + repeats)
}

/// Compiles RE2 syntax. Groups keep their numbers and names; `Regex::as_str` is a translation, not the pattern.
pub fn compile(pattern: &str) -> Result<Regex, Error> {
    let mut builder = regex::RegexBuilder::new(&translate::translate(pattern)?);
    builder.size_limit(MAX_PROGRAM_BYTES).dfa_size_limit(MAX_CACHE_BYTES).build().map_err(|error| match error {
        regex::Error::CompiledTooBig(_) => Error::too_large(pattern),
        _ => Error::new("invalid or unsupported Perl syntax", pattern),
    })
}

//! What one expression may cost. Each limit is at or above what Kubernetes allows for realistic objects.

/// Code points in an expression.
pub(crate) const SOURCE_LENGTH: usize = 100_000;

/// Brackets, calls and conditionals inside one another.
pub(crate) const NESTING: usize = 100;

/// The height of a syntax tree, which a chain such as `a + b + c` raises without nesting.
pub(crate) const TREE_HEIGHT: u16 = 250;

/// The height of an evaluation, counted through every variable and binding that it may have to compute first.
pub(crate) const EVALUATION_HEIGHT: u16 = 400;

/// Parts of a static type. Whatever lies beyond is `dyn`.
pub(crate) const TYPE_SIZE: u32 = 64;

/// Errors reported for one expression.
pub(crate) const ERRORS: usize = 20;

/// Regular expressions compiled ahead of time for one policy. Any more are compiled, and paid for, when they run.
pub(crate) const LITERAL_PATTERNS: usize = 128;

/// Steps of one expression or variable. A unit of Kubernetes' cost, which ends at a million, is at most a few steps.
pub(crate) const EXPRESSION_STEPS: u64 = 5_000_000;

/// Steps of all expressions of one policy on one resource.
pub(crate) const EVALUATION_STEPS: usize = 30_000_000;

/// Bytes of strings, lists and maps built by one policy on one resource.
pub(crate) const PRODUCED_BYTES: usize = 64 << 20;

/// Bytes of a string that one step pays to read.
pub(crate) const BYTES_PER_STEP: usize = 64;

/// Levels of a value that is compared, printed, flattened or turned into JSON.
pub(crate) const VALUE_DEPTH: usize = ephor_json::MAX_DEPTH;

/// Levels of the text given to `yaml.parse`, whose parser takes much stack for each.
pub(crate) const YAML_DEPTH: usize = 32;

/// Steps, and bytes, spent on computing one constant ahead of time.
pub(crate) const FOLDING: u16 = 1024;

//! Compiles policies to rules and evaluates them.

//! The one JSON value that every part of the engine borrows.

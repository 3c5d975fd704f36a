//! The reports controller.

fn main() {}

//! The admission controller.

fn main() {}

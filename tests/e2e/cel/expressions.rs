//! Random CEL expressions.
//!
//! A line of `grammar.txt` names a sort and gives some of its forms, in which `$sort` stands for a smaller expression.
//! The forms keep clear of the differences that `docs/compatibility.md` lists, and of `[?dyn(x)]`, on which the API
//! server's checker panics.

use std::collections::BTreeMap;

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

const RESULTS: [&str; 11] =
    ["bool", "bool", "int", "int", "string", "string", "any", "any", "ints", "strings", "double"];

pub(super) struct Expressions {
    forms: BTreeMap<&'static str, Vec<&'static str>>,
    random: StdRng,
}

impl Expressions {
    pub(super) fn new(seed: u64) -> Self {
        let mut forms = BTreeMap::<_, Vec<_>>::new();
        for (sort, some) in include_str!("grammar.txt").lines().map(|line| line.split_once(": ").unwrap()) {
            forms.entry(sort).or_default().extend(some.split(" ; "));
        }
        Expressions { forms, random: StdRng::seed_from_u64(seed) }
    }

    pub(super) fn draw(&mut self) -> String {
        let (sort, depth) = (RESULTS.choose(&mut self.random).unwrap(), self.random.random_range(1..=3));
        self.of(sort, depth)
    }

    fn of(&mut self, sort: &str, depth: u8) -> String {
        let fits = |form: &&str| sort == "any" || depth > 0 || !form.contains('$');
        let forms: Vec<&str> = self.forms[sort].iter().copied().filter(fits).collect();
        let mut parts = forms.choose(&mut self.random).unwrap().split('$');
        let mut text = parts.next().unwrap().to_owned();
        for part in parts {
            let (inner, rest) = part.split_at(part.find(|c: char| !c.is_ascii_lowercase()).unwrap_or(part.len()));
            let depth = if sort == "any" { depth } else { depth - 1 };
            // Some operands have the wrong type, and `dyn` hides the type of some from the checker.
            text += &match self.random.random_range(0..40u8) {
                0 => format!("({})", self.of("any", depth)),
                1 | 2 => format!("dyn({})", self.of("any", depth)),
                3..6 => format!("dyn({})", self.of(inner, depth)),
                _ => format!("({})", self.of(inner, depth)),
            };
            text += rest;
        }
        text
    }
}

//! Random strings that match an expression.

use fastrand::Rng;
use regex_syntax::hir::{Class, ClassUnicode, ClassUnicodeRange, Hir, HirKind};

use super::Error;
use super::translate::translate;

/// How many repeats an open-ended `*`, `+` or `{n,}` may add.
const OPEN_REPEATS: u32 = 32;
/// Bounds both the nodes visited and the bytes written.
const MAX_WORK: usize = 64 << 10;

/// A string that matches the pattern, and that the seed determines. Anchors are ignored, and a class gives printable
/// ASCII if it has any.
pub fn random_string(pattern: &str, seed: u64) -> Result<String, Error> {
    let tree = regex_syntax::parse(&translate(pattern)?)
        .map_err(|_| Error::new("invalid or unsupported Perl syntax", pattern))?;
    let mut writer = Writer { pattern, rng: Rng::with_seed(seed), text: String::new(), visits: 0 };
    writer.write(&tree)?;
    Ok(writer.text)
}

struct Writer<'p> {
    pattern: &'p str,
    rng: Rng,
    text: String,
    visits: usize,
}

impl Writer<'_> {
    fn write(&mut self, node: &Hir) -> Result<(), Error> {
        self.visits += 1;
        if self.visits.max(self.text.len()) > MAX_WORK {
            return Err(Error::too_large(self.pattern));
        }
        match node.kind() {
            HirKind::Empty | HirKind::Look(_) => {}
            HirKind::Literal(literal) => self.text.push_str(&String::from_utf8_lossy(&literal.0)),
            HirKind::Class(class) => {
                let picked = self.pick(class).ok_or_else(|| Error::new("no string matches", self.pattern))?;
                self.text.push(picked);
            }
            HirKind::Repetition(repeat) => {
                let count = self.rng.u32(repeat.min..=repeat.max.unwrap_or(repeat.min + OPEN_REPEATS));
                (0..count).try_for_each(|_| self.write(&repeat.sub))?;
            }
            HirKind::Capture(group) => self.write(&group.sub)?,
            HirKind::Concat(parts) => parts.iter().try_for_each(|part| self.write(part))?,
            HirKind::Alternation(choices) => self.rng.choice(choices).map_or(Ok(()), |choice| self.write(choice))?,
        }
        Ok(())
    }

    fn pick(&mut self, class: &Class) -> Option<char> {
        let Class::Unicode(class) = class else { return None };
        let mut printable = ClassUnicode::new([ClassUnicodeRange::new(' ', '~')]);
        printable.intersect(class);
        let choices: Vec<char> = printable.iter().flat_map(|range| range.start()..=range.end()).collect();
        self.rng.choice(choices).or_else(|| {
            let range = self.rng.choice(class.ranges())?;
            Some(self.rng.char(range.start()..=range.end()))
        })
    }
}

//! Where a compiled rule lies in memory.
//!
//! Between two reviews other processes empty the processor's caches. Following a rule's pointers then waits for memory
//! at every step, whereas addresses that are known in advance can all be fetched at once.

use crate::Json;

const LINE: usize = 64;
/// A larger rule is fetched in part, since it may well run in part.
const MOST_LINES: usize = 128;

/// A list of cache lines. It is a hint to the processor: a missing or outdated address changes no result.
#[derive(Debug, Default)]
pub struct Footprint(Vec<usize>);

impl Footprint {
    /// Adds the bytes of `part` itself, and not what they point to.
    pub fn add<T: ?Sized>(&mut self, part: &T) {
        let start = std::ptr::from_ref(part).addr();
        for line in lines(start, size_of_val(part)) {
            if self.0.len() == MOST_LINES {
                return;
            }
            if !self.0.contains(&line) {
                self.0.push(line);
            }
        }
    }

    /// Adds all that a value points to.
    pub fn add_json(&mut self, value: Json<'_>) {
        match value {
            Json::Str(text) => self.add(text),
            Json::Array(items) => {
                self.add(items);
                items.iter().for_each(|&item| self.add_json(item));
            }
            Json::Object(object) => {
                self.add(object.members());
                object.iter().flat_map(|(key, value)| [Json::Str(key), value]).for_each(|part| self.add_json(part));
            }
            _ => {}
        }
    }

    /// Starts to load the lines, and does not wait for them.
    #[inline]
    pub fn prefetch(&self) {
        const SECOND_LEVEL: i32 = 1;
        for &line in &self.0 {
            branches::prefetch_read_data::<u8, SECOND_LEVEL>(std::ptr::without_provenance(line));
        }
    }
}

fn lines(start: usize, size: usize) -> impl Iterator<Item = usize> {
    let first = if size == 0 { start } else { start - start % LINE };
    (first..start + size).step_by(LINE)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_part_takes_each_line_that_it_touches() {
        for (start, size, expected) in
            [(70, 0, &[][..]), (64, 64, &[64]), (127, 2, &[64, 128]), (0, 129, &[0, 64, 128])]
        {
            assert_eq!(lines(start, size).collect::<Vec<_>>(), expected);
        }
    }

    #[test]
    fn lines_are_kept_once_and_up_to_a_limit() {
        let (mut footprint, large) = (Footprint::default(), vec![0_u8; 1 << 20]);
        footprint.add(&large[0]);
        footprint.add(&large[0]);
        assert_eq!(footprint.0.len(), 1);
        footprint.add(large.as_slice());
        assert_eq!(footprint.0.len(), MOST_LINES);
    }
}

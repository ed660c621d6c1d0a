//! Picks a few values out of a `stats` string without building anything.
//!
//! A query on a million files runs this a million times, and wants perhaps four of each string's
//! values. A general parser spends most of its time on the others. Neighbouring strings mostly differ
//! in their values alone, so what stands between those is compared with the last string's, not parsed.

/// The wanted paths, as a tree of keys.
#[derive(Debug, Default)]
pub(super) struct Scanner {
    children: Vec<(String, Scanner)>,
    /// Where the value at this path goes.
    slots: Vec<usize>,
}

/// The last string that was parsed, as far as it was needed.
#[derive(Default)]
pub(super) struct Layout<'a> {
    /// For each value, the text before it and the slots that it goes to.
    values: Vec<(&'a [u8], &'a [usize])>,
    /// What follows the last of them. `None` if the string was malformed.
    end: Option<&'a [u8]>,
}

struct Cursor<'a> {
    text: &'a str,
    at: usize,
}

struct Parser<'a, 'b> {
    cursor: Cursor<'a>,
    slots: &'b mut [Option<&'a str>],
    /// How many slots are still empty.
    missing: usize,
    layout: &'b mut Layout<'a>,
    last_value_end: usize,
}

impl Scanner {
    pub(super) fn new<'a>(paths: impl Iterator<Item = &'a [String]>) -> Self {
        let mut root = Self::default();
        for (slot, path) in paths.enumerate() {
            let mut node = &mut root;
            for key in path {
                let index =
                    node.children.iter().position(|(known, _)| known == key).unwrap_or_else(|| {
                        node.children.push((key.clone(), Self::default()));
                        node.children.len() - 1
                    });
                node = &mut node.children[index].1;
            }
            node.slots.push(slot);
        }
        root
    }

    /// Stores the JSON token of each wanted value that is there. Stops at anything malformed.
    pub(super) fn scan<'a>(
        &'a self,
        json: &'a str,
        slots: &mut [Option<&'a str>],
        layout: &mut Layout<'a>,
    ) {
        if layout.apply(json, slots).is_some() {
            return;
        }
        slots.fill(None);
        layout.values.clear();
        let cursor = Cursor { text: json, at: 0 };
        let mut parser = Parser { cursor, missing: slots.len(), slots, layout, last_value_end: 0 };
        let is_sound = parser.object(self).is_some() || parser.missing == 0;
        parser.layout.end =
            json.as_bytes().get(parser.last_value_end..parser.cursor.at).filter(|_| is_sound);
    }

    fn child(&self, (token, has_escapes): (&str, bool)) -> Option<&Self> {
        let find = |key: &str| {
            self.children.iter().find(|(known, _)| known == key).map(|(_, child)| child)
        };
        if has_escapes {
            find(&serde_json::from_str::<String>(token).ok()?)
        } else {
            find(token.get(1..token.len() - 1)?)
        }
    }
}

impl<'a> Layout<'a> {
    /// `None` if the string has another layout.
    fn apply(&self, json: &'a str, slots: &mut [Option<&'a str>]) -> Option<()> {
        let (end, mut cursor) = (self.end?, Cursor { text: json, at: 0 });
        for (before, own) in &self.values {
            cursor.pass(before)?;
            let token = cursor.scalar()?;
            own.iter().for_each(|slot| slots[*slot] = Some(token));
        }
        cursor.pass(end)
    }
}

/// Its methods return `None` at anything malformed, and once all slots are filled.
impl<'a> Parser<'a, '_> {
    fn object(&mut self, wanted: &'a Scanner) -> Option<()> {
        self.cursor.expect(b'{')?;
        if self.cursor.expect(b'}').is_some() {
            return Some(());
        }
        loop {
            let child = wanted.child(self.cursor.string()?);
            self.cursor.expect(b':')?;
            match (child, self.cursor.peek()?) {
                (Some(child), b'{') => self.object(child)?,
                (_, b'{' | b'[') => self.skip_nested()?,
                (child, _) => self.value(child.map_or(&[], |child| &child.slots))?,
            }
            if self.cursor.expect(b',').is_none() {
                return self.cursor.expect(b'}');
            }
        }
    }

    fn value(&mut self, own: &'a [usize]) -> Option<()> {
        let before = self.cursor.text.as_bytes().get(self.last_value_end..self.cursor.at)?;
        let token = self.cursor.scalar()?;
        self.layout.values.push((before, own));
        self.last_value_end = self.cursor.at;
        own.iter().for_each(|slot| self.slots[*slot] = Some(token));
        self.missing = self.missing.saturating_sub(own.len());
        (self.missing > 0).then_some(())
    }

    fn skip_nested(&mut self) -> Option<()> {
        let mut depth = 0_usize;
        loop {
            let byte = self.cursor.peek()?;
            if byte == b'"' {
                self.cursor.string()?;
                continue;
            }
            self.cursor.at += 1;
            match byte {
                b'{' | b'[' => depth += 1,
                b'}' | b']' if depth == 1 => return Some(()),
                b'}' | b']' => depth -= 1,
                b':' if !matches!(self.cursor.peek()?, b'{' | b'[') => self.value(&[])?,
                _ => {}
            }
        }
    }
}

/// Tests eight bytes at a time. These strings are too short for `memchr` to pay for its call.
fn quote_or_escape(bytes: &[u8]) -> Option<usize> {
    const ONES: u64 = u64::MAX / 255;
    let (words, rest) = bytes.as_chunks::<8>();
    for (index, word) in words.iter().enumerate() {
        // The lowest zero byte gets its top bit set, and none below it.
        let zeros = |word: u64| word.wrapping_sub(ONES) & !word & (ONES << 7);
        let find = |byte: u8| zeros(u64::from_le_bytes(*word) ^ (ONES * u64::from(byte)));
        let found = find(b'"') | find(b'\\');
        if found != 0 {
            return Some(8 * index + found.trailing_zeros() as usize / 8);
        }
    }
    Some(8 * words.len() + rest.iter().position(|byte| matches!(byte, b'"' | b'\\'))?)
}

impl<'a> Cursor<'a> {
    /// The next byte that is not white space.
    fn peek(&mut self) -> Option<u8> {
        loop {
            let byte = *self.text.as_bytes().get(self.at)?;
            if byte > b' ' {
                return Some(byte);
            }
            self.at += 1;
        }
    }

    fn expect(&mut self, byte: u8) -> Option<()> {
        (self.peek()? == byte).then(|| self.at += 1)
    }

    /// A string with its quotes, and whether it has escapes.
    #[inline(always)]
    fn string(&mut self) -> Option<(&'a str, bool)> {
        self.expect(b'"')?;
        let (start, bytes) = (self.at - 1, self.text.as_bytes());
        let mut has_escapes = false;
        loop {
            self.at += quote_or_escape(bytes.get(self.at..)?)? + 1;
            if bytes[self.at - 1] == b'"' {
                return Some((self.text.get(start..self.at)?, has_escapes));
            }
            has_escapes = true;
            self.at += 1;
        }
    }

    /// A string, or a number or word that something follows, so that a cut-off number is refused.
    #[inline(always)]
    fn scalar(&mut self) -> Option<&'a str> {
        match self.peek()? {
            b'"' => return Some(self.string()?.0),
            b'{' | b'[' => return None,
            _ => {}
        }
        let start = self.at;
        self.at += self.text.as_bytes()[start..]
            .iter()
            .position(|&byte| matches!(byte, b',' | b'}' | ..=b' '))?;
        self.text.get(start..self.at)
    }

    fn pass(&mut self, expected: &[u8]) -> Option<()> {
        self.text
            .as_bytes()
            .get(self.at..)?
            .starts_with(expected)
            .then(|| self.at += expected.len())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};
    use serde_json::Value;

    use super::*;

    const KEY: &str = "[ab\"\\\\é.]";

    fn json() -> impl Strategy<Value = Value> {
        let scalar = prop_oneof![
            Just(Value::Null),
            any::<bool>().prop_map(Value::from),
            any::<i64>().prop_map(Value::from),
            "[a\"\\\\{}\\[\\],:😈\n ]{0,6}".prop_map(Value::from),
        ];
        scalar.prop_recursive(3, 40, 6, |inner| {
            prop_oneof![
                1 => prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
                4 => prop::collection::btree_map(KEY, inner, 0..6).prop_map(Value::from_iter),
            ]
        })
    }

    proptest! {
        #![proptest_config(Config { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn agrees_with_serde_and_never_reports_a_cut_value(
            value in json(),
            paths in prop::collection::vec(prop::collection::vec(KEY, 1..3), 1..6),
            pretty: bool,
            cut: prop::sample::Index,
            (from, to) in prop::sample::select(&[("1", "22"), ("a", "b"), ("null", "{}"), ("{}", "7"), ("true", "\"x\""), ("}", "")]),
        ) {
            let text = if pretty { format!("{value:#}") } else { value.to_string() };
            let scanner = Scanner::new(paths.iter().map(Vec::as_slice));
            let (mut whole, mut partial) = (vec![None; paths.len()], vec![None; paths.len()]);
            let (similar, mut layout) = (text.replace(from, to), Layout::default());
            scanner.scan(&similar, &mut whole.clone(), &mut layout);
            scanner.scan(&text, &mut whole, &mut layout);
            scanner.scan(&text[..text.floor_char_boundary(cut.index(text.len()))], &mut partial, &mut layout);
            for (slot, path) in paths.iter().enumerate() {
                let expected = path.iter().try_fold(&value, |value, key| value.get(key));
                let expected = expected.filter(|value| !value.is_object() && !value.is_array());
                let found: Option<Value> = whole[slot].map(|token| serde_json::from_str(token).unwrap());
                prop_assert_eq!(found.as_ref(), expected);
                prop_assert!(partial[slot].is_none() || partial[slot] == whole[slot]);
            }
        }
    }
}

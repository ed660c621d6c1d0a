//! Extracts a few values from a `stats` JSON string without building a JSON tree.
//!
//! A query on a million files scans a million strings, and needs perhaps four values of each. A
//! general parser spends most of its time on the other values. Consecutive strings usually differ
//! only in their values, so the text between values is compared with the previous string's instead
//! of being parsed.

/// The wanted paths, as a tree of keys.
#[derive(Debug, Default)]
pub(super) struct Scanner {
    children: Vec<(String, Scanner)>,
    /// The indices of the output slots that receive the value at this path.
    slots: Vec<usize>,
}

/// The structure of the last parsed string, up to the point where parsing stopped.
#[derive(Default)]
pub(super) struct Layout<'a> {
    /// For each scalar value, the text since the previous value and the output slots that it fills.
    values: Vec<(&'a [u8], &'a [usize])>,
    /// The parsed text after the last value, or `None` if the string was malformed.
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

    /// Stores the JSON token of each wanted value in its slot. Stops at malformed JSON. `layout`
    /// caches the string's structure for the next call.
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
    /// Fills `slots` from `json`, assuming that it has this layout. Returns `None` if it does not.
    fn apply(&self, json: &'a str, slots: &mut [Option<&'a str>]) -> Option<()> {
        let end = self.end?;
        let mut cursor = Cursor { text: json, at: 0 };
        for (before, own) in &self.values {
            cursor.pass(before)?;
            let token = cursor.scalar()?;
            own.iter().for_each(|slot| slots[*slot] = Some(token));
        }
        cursor.pass(end)
    }
}

/// The parser's methods return `None` to stop early: at malformed JSON, or once all slots are
/// filled.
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

/// Returns the position of the first quote or backslash, testing eight bytes at a time. The strings
/// are too short to make up for the overhead of calling `memchr`.
fn quote_or_escape(bytes: &[u8]) -> Option<usize> {
    const ONES: u64 = u64::MAX / 255;
    let (words, rest) = bytes.as_chunks::<8>();
    for (index, word) in words.iter().enumerate() {
        // Sets the top bit of the lowest zero byte, and no bit of the bytes below that byte.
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
    /// Skips white space, and returns the next byte without consuming it.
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

    /// Consumes a string. Returns it with its quotes, and whether it contains escapes.
    #[inline(always)]
    fn string(&mut self) -> Option<(&'a str, bool)> {
        self.expect(b'"')?;
        let start = self.at - 1;
        let bytes = self.text.as_bytes();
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

    /// Consumes a string, number, boolean or null. An unquoted token must be followed by a
    /// delimiter, so that a truncated number is rejected.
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
            let mut whole = vec![None; paths.len()];
            let mut partial = vec![None; paths.len()];
            let similar = text.replace(from, to);
            let mut layout = Layout::default();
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

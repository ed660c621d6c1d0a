//! A JSON value that stays unparsed until its target type is known, so that numbers keep all
//! digits.

use std::borrow::Cow;
use std::fmt;

use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

/// The text of a valid JSON value.
#[derive(Debug, Clone, Copy)]
pub(super) struct Node<'a>(pub &'a str);

pub(super) type Entries<'a> = Vec<(Cow<'a, str>, Node<'a>)>;

#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

struct EntriesVisitor;

impl<'a> Visitor<'a> for EntriesVisitor {
    type Value = Entries<'a>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<Map: MapAccess<'a>>(self, mut map: Map) -> Result<Self::Value, Map::Error> {
        let mut entries = Vec::with_capacity(16);
        while let Some((Text(key), value)) = map.next_entry::<Text, &RawValue>()? {
            entries.push((key, Node(value.get())));
        }
        Ok(entries)
    }
}

impl<'a> Node<'a> {
    pub(super) fn parse(text: &'a str) -> Option<Self> {
        serde_json::from_str::<&RawValue>(text).ok().map(|value| Self(value.get()))
    }

    pub(super) fn unless_null(self) -> Option<Self> {
        (self.0 != "null").then_some(self)
    }

    pub(super) fn is_number(self) -> bool {
        self.0.starts_with(|first: char| first == '-' || first.is_ascii_digit())
    }

    pub(super) fn is_string(self) -> bool {
        self.0.starts_with('"')
    }

    /// Returns the unescaped content of a string, or the JSON text of any other value. Returns
    /// `None` for a string with an unpaired surrogate.
    pub(super) fn text(self) -> Option<Cow<'a, str>> {
        if !self.is_string() {
            Some(self.0.into())
        } else if self.0.contains('\\') {
            serde_json::from_str(self.0).ok().map(|Text(text)| text)
        } else {
            Some(self.0[1..self.0.len() - 1].into())
        }
    }

    pub(super) fn entries(self) -> Option<Entries<'a>> {
        self.0.starts_with('{').then(|| {
            serde_json::Deserializer::from_str(self.0).deserialize_map(EntriesVisitor).ok()
        })?
    }

    pub(super) fn elements(self) -> Option<Vec<Self>> {
        let elements: Vec<&RawValue> =
            self.0.starts_with('[').then(|| serde_json::from_str(self.0).ok())??;
        Some(elements.into_iter().map(|element| Self(element.get())).collect())
    }
}

//! Functions that take parts out of JSON text without a schema.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int32Array, StringViewBuilder};
use delta_error::Result;

use crate::convert::column::Column;
use crate::convert::json::{self, Escapes, Found, Malformed, Reader, Syntax, Token, copy, find};
use crate::expression::Batch;
use crate::registry::Call;
use crate::types::Type;

type Read<T> = std::result::Result<T, Malformed>;

fn reader<'a>() -> Reader<'a> {
    Reader::new(Syntax { single_quotes: true, control_characters: true, ..Syntax::default() })
}

pub(super) fn array_length(batch: &Batch) -> Result<ArrayRef> {
    let texts = batch.texts(0)?;
    let mut reader = reader();
    let lengths = texts.iter().map(|text| {
        reader.start(text?).ok().filter(|first| *first == Token::StartArray)?;
        let mut length = 0;
        while let Some(first) = reader.element().ok()? {
            reader.skip(first).ok()?;
            length += 1;
        }
        Some(length)
    });
    Ok(Arc::new(lengths.collect::<Int32Array>()))
}

pub(super) fn object_keys(batch: &Batch) -> Result<ArrayRef> {
    let texts = batch.texts(0)?;
    let mut reader = reader();
    let mut lists = Column::new(batch.result_type());
    for (row, text) in texts.iter().enumerate() {
        let mut read = || {
            reader.start(text?).ok().filter(|first| *first == Token::StartObject)?;
            while let Some((key, first)) = reader.member().ok()? {
                lists.children[0].push_text(&key.text());
                reader.skip(first).ok()?;
            }
            Some(())
        };
        if read().is_some() {
            lists.close();
        } else {
            lists.truncate(row);
            lists.push_null();
        }
    }
    lists.finish(batch.time_zone())
}

pub(super) fn prepare_tuple(call: &mut Call) -> Result<Type> {
    if !call.args.iter().all(|argument| argument.ty.is_string()) {
        return Err(call.mismatch("strings"));
    }
    let columns = (0..call.args.len() - 1).map(|index| (format!("c{index}"), Type::String));
    Ok(Type::array(Type::structure(columns)))
}

pub(super) fn tuple(batch: &Batch) -> Result<ArrayRef> {
    let texts = batch.texts(0)?;
    let keys = (1..batch.arity()).map(|index| batch.texts(index)).collect::<Result<Vec<_>>>()?;
    let mut keys: Vec<_> = keys.iter().map(|own| own.iter()).collect();
    let mut wanted = Vec::new();
    let mut reader = reader();
    let mut value = String::new();
    let mut lists = Column::new(batch.result_type());
    for (row, text) in texts.iter().enumerate() {
        wanted.clear();
        wanted.extend(keys.iter_mut().map(|own| own.next().flatten()));
        let tuples = &mut lists.children[0];
        let mut read = || {
            reader.start(text?).ok().filter(|first| *first == Token::StartObject)?;
            while let Some((key, first)) = reader.member().ok()? {
                let key = key.text();
                if first == Token::Null || !wanted.contains(&Some(&key)) {
                    reader.skip(first).ok()?;
                    continue;
                }
                value.clear();
                write_bare(&mut reader, first, &mut value).ok()?;
                for (column, own) in tuples.children.iter_mut().zip(&wanted) {
                    if *own == Some(&key) {
                        column.truncate(row);
                        column.push_text(&value);
                    }
                }
            }
            Some(())
        };
        if read().is_none() {
            tuples.truncate(row);
        }
        tuples.close();
        lists.close();
    }
    lists.finish(batch.time_zone())
}

/// Appends a value, without quotes if it is a string.
fn write_bare(reader: &mut Reader, first: Token, out: &mut String) -> Read<()> {
    let Token::String(text) = first else {
        return copy(reader, first, Escapes::Supplementary, out);
    };
    out.push_str(&text.text());
    Ok(())
}

pub(super) fn get_json_object(batch: &Batch) -> Result<ArrayRef> {
    let texts = batch.texts(0)?;
    let mut paths = batch.parsed(1, |path| Ok(parse_path(path).map(Path::new)))?;
    let mut parts = StringViewBuilder::with_capacity(batch.rows());
    let mut search = Search { reader: reader(), out: String::new(), escapes: Escapes::None };
    for (row, text) in texts.iter().enumerate() {
        let path = paths.get(row)?.and_then(Option::as_ref);
        parts.append_option(text.zip(path).and_then(|(text, path)| {
            match path.single.as_ref().and_then(|steps| find(text, steps)) {
                Some(Found::Plain(text)) => Some(text),
                Some(Found::Nothing) => None,
                // A key whose value is null counts as missing, unlike an element.
                Some(Found::Json("null")) if matches!(path.steps[..], [.., Step::Key(_)]) => None,
                Some(Found::Json(json)) => search.run(json, &[]),
                None => search.run(text, &path.steps),
            }
        }));
    }
    Ok(Arc::new(parts.finish()))
}

struct Path {
    steps: Vec<Step>,
    /// The same steps, if they lead to a single value inside of an object or array.
    single: Option<Vec<json::Step>>,
}

impl Path {
    fn new(steps: Vec<Step>) -> Self {
        let single = steps.iter().map(|step| match step {
            Step::Key(key) => Some(json::Step::Key(key.clone())),
            Step::Index(index) => (*index).try_into().ok().map(json::Step::Index),
            Step::All => None,
        });
        Self { single: single.collect::<Option<_>>().filter(|_| !steps.is_empty()), steps }
    }
}

enum Step {
    Key(String),
    Index(u64),
    /// `[*]`.
    All,
}

/// Parses a path. Returns `None` if it is invalid, or has `.*`, which in Spark matches nothing.
fn parse_path(path: &str) -> Option<Vec<Step>> {
    let mut rest = path.strip_prefix('$')?;
    let mut steps = Vec::new();
    while let trimmed = rest.trim_ascii_start()
        && !trimmed.is_empty()
    {
        if trimmed.starts_with(".*") || trimmed.starts_with("['*']") {
            return None;
        }
        let key = |name: &str| {
            let name = name.trim_ascii_start();
            (!name.is_empty()).then(|| Step::Key(name.to_owned()))
        };
        let (step, after) = if let Some(names) = rest.strip_prefix('.') {
            let (name, after) = names.split_at(names.find(['.', '[']).unwrap_or(names.len()));
            (key(name)?, after)
        } else if let Some(quoted) = trimmed.strip_prefix("['") {
            let (name, after) = quoted.split_once('\'')?;
            (key(name)?, after.strip_prefix(']')?)
        } else {
            match rest.strip_prefix('[')?.split_once(']')? {
                ("*", after) => (Step::All, after),
                (index, _) if index.contains('+') => return None,
                (index, after) => (Step::Index(index.trim_ascii_start().parse().ok()?), after),
            }
        };
        steps.push(step);
        rest = after;
    }
    Some(steps)
}

/// How matches are written.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Style {
    /// As the whole result, so a string has no quotes.
    Bare,
    Json,
    /// As JSON, but an array gives its elements.
    Flat,
}

struct Search<'a> {
    reader: Reader<'a>,
    out: String,
    escapes: Escapes,
}

impl<'a> Search<'a> {
    /// Returns the text of the parts of `json` at `path`, if there are any.
    fn run(&mut self, json: &'a str, path: &[Step]) -> Option<&str> {
        self.out.clear();
        self.escapes = Escapes::Supplementary;
        let first = self.reader.start(json).ok()?;
        self.follow(first, path, Style::Bare).ok()?.then_some(&self.out)
    }

    /// Reads the value that starts with `first`, writes its parts at `path`, and returns whether
    /// there are any.
    #[recursive::recursive]
    fn follow(&mut self, first: Token, path: &[Step], style: Style) -> Read<bool> {
        match (first, path) {
            (_, []) if style == Style::Bare => {
                write_bare(&mut self.reader, first, &mut self.out).map(|()| true)
            }
            (Token::StartArray, []) if style == Style::Flat => Ok(self.each(path, style)? > 0),
            (_, []) => {
                self.separate();
                copy(&mut self.reader, first, self.escapes, &mut self.out).map(|()| true)
            }
            (Token::StartObject, [Step::Key(name), rest @ ..]) => {
                let mut is_found = false;
                while let Some((key, first)) = self.reader.member()? {
                    if !is_found && first != Token::Null && key.text() == *name {
                        is_found = self.follow(first, rest, style)?;
                    } else {
                        self.reader.skip(first)?;
                    }
                }
                Ok(is_found)
            }
            (Token::StartArray, [Step::Index(index), rest @ ..]) => {
                let style = if matches!(rest, [Step::All, ..]) { Style::Json } else { style };
                let mut is_found = false;
                let mut position = 0;
                while let Some(first) = self.reader.element()? {
                    if position == *index {
                        is_found = self.follow(first, rest, style)?;
                    } else {
                        self.reader.skip(first)?;
                    }
                    position += 1;
                }
                Ok(is_found)
            }
            (Token::StartArray, [Step::All, Step::All, rest @ ..]) => self.array(rest, Style::Flat),
            (Token::StartArray, [Step::All, rest @ ..]) if style == Style::Json => {
                self.array(rest, style)
            }
            (Token::StartArray, [Step::All, rest @ ..]) => {
                self.one_or_array(rest, if style == Style::Bare { Style::Json } else { style })
            }
            _ => self.reader.skip(first).map(|()| false),
        }
    }

    fn separate(&mut self) {
        if !self.out.is_empty() && !self.out.ends_with('[') {
            self.out.push(',');
        }
    }

    /// Follows `path` from each element of the open array, and returns how many have a match.
    fn each(&mut self, path: &[Step], style: Style) -> Read<usize> {
        let mut count = 0;
        while let Some(first) = self.reader.element()? {
            count += usize::from(self.follow(first, path, style)?);
        }
        Ok(count)
    }

    fn array(&mut self, path: &[Step], style: Style) -> Read<bool> {
        self.separate();
        self.out.push('[');
        let count = self.each(path, style)?;
        self.out.push(']');
        Ok(count > 0)
    }

    /// Like [`Self::array`], but without brackets if only one element has a match.
    fn one_or_array(&mut self, path: &[Step], style: Style) -> Read<bool> {
        let before = std::mem::take(&mut self.out);
        let escapes = std::mem::replace(&mut self.escapes, Escapes::None);
        let count = self.each(path, style)?;
        let matches = std::mem::replace(&mut self.out, before);
        self.escapes = escapes;
        if count > 0 {
            self.separate();
            let (open, close) = if count > 1 { ("[", "]") } else { ("", "") };
            self.out.extend([open, &matches, close]);
        }
        Ok(count > 0)
    }
}

//! The functions that an XPath expression can call.

use delta_error::{Error, Result};

use super::super::document::is_space;
use super::evaluate::{Focus, Value, parse_number, text_of};
use super::invalid;

/// Fails unless there is a function `name` that takes `count` arguments.
pub(super) fn check(name: &str, count: usize) -> Result<()> {
    let counts = match name {
        "last" | "position" | "true" | "false" => 0..=0,
        "name" | "local-name" | "string" | "string-length" | "normalize-space" | "number" => 0..=1,
        "count" | "sum" | "boolean" | "not" | "floor" | "ceiling" | "round" => 1..=1,
        "starts-with" | "contains" | "substring-before" | "substring-after" => 2..=2,
        "substring" => 2..=3,
        "translate" => 3..=3,
        "concat" => 2..=usize::MAX,
        _ => return Err(Error::unsupported(format!("the XPath function `{name}`"))),
    };
    if counts.contains(&count) {
        return Ok(());
    }
    Err(invalid(format!("`{name}` has the wrong number of arguments")))
}

/// Calls a function that has passed [`check`].
pub(super) fn call(focus: Focus, name: &str, mut arguments: Vec<Value>) -> Result<Value> {
    let document = focus.document;
    if arguments.is_empty() {
        arguments.push(Value::Nodes(vec![focus.node]));
    }
    let text = |index: usize| arguments[index].string(document);
    let number = |index: usize| arguments[index].number(document);
    Ok(match name {
        "last" => Value::Number(focus.size as f64),
        "position" => Value::Number(focus.position as f64),
        "true" | "false" => Value::Boolean(name == "true"),
        "boolean" | "not" => Value::Boolean(arguments[0].is_true() == (name == "boolean")),
        "number" => Value::Number(number(0)),
        "floor" => Value::Number(number(0).floor()),
        "ceiling" => Value::Number(number(0).ceil()),
        "round" => Value::Number(round(number(0))),
        "string" | "concat" => Value::Text((0..arguments.len()).map(text).collect()),
        "string-length" => Value::Number(text(0).encode_utf16().count() as f64),
        "starts-with" => Value::Boolean(text(0).starts_with(&text(1))),
        "contains" => Value::Boolean(text(0).contains(&text(1))),
        "substring-before" => {
            Value::Text(text(0).split_once(&text(1)).unwrap_or_default().0.into())
        }
        "substring-after" => Value::Text(text(0).split_once(&text(1)).unwrap_or_default().1.into()),
        "substring" => {
            let start = round(number(1));
            let end = if arguments.len() > 2 { start + round(number(2)) } else { f64::INFINITY };
            let whole = text(0);
            let kept = (1_u32..)
                .zip(whole.encode_utf16())
                .filter(|(at, _)| (start..end).contains(&f64::from(*at)));
            let characters = char::decode_utf16(kept.map(|(_, unit)| unit));
            Value::Text(characters.map(|character| character.unwrap_or('?')).collect())
        }
        "normalize-space" => {
            let whole = text(0);
            let words: Vec<_> = whole.split(is_space).filter(|word| !word.is_empty()).collect();
            Value::Text(words.join(" "))
        }
        "translate" => {
            let [whole, from, to] = [0, 1, 2].map(text);
            let translate = |next| {
                from.chars().position(|own| own == next).map_or(Some(next), |at| to.chars().nth(at))
            };
            Value::Text(whole.chars().filter_map(translate).collect())
        }
        _ => {
            let nodes = arguments.swap_remove(0).nodes()?;
            let first = nodes.first().map(|index| &document.nodes[*index]);
            let value = |node: &usize| parse_number(&text_of(document, *node));
            match name {
                "count" => Value::Number(nodes.len() as f64),
                "sum" => Value::Number(nodes.iter().map(value).fold(0.0, |sum, own| sum + own)),
                "name" => Value::Text(first.map_or("", |node| &node.name).into()),
                _ => Value::Text(first.map_or("", |node| node.local_name()).into()),
            }
        }
    })
}

/// Rounds half toward positive infinity.
fn round(number: f64) -> f64 {
    (number + 0.5).floor().copysign(number)
}

//! Functions on strings and binary values: base64 and URL parsing.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, StringArray};
use arrow::datatypes::DataType;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use base64::prelude::{BASE64_STANDARD, Engine};
use datafusion::error::{DataFusionError, Result};
use delta_error::{Error, ErrorClass};

use super::Parameter::Text;
use super::{Builtin, Call, Types, fixed};

pub(super) const ALL: &[Builtin] = &[
    Builtin { name: "base64", types: base64_types, compute: base64 },
    Builtin {
        name: "unbase64",
        types: |given| fixed(given, &[Text], 0, DataType::Binary),
        compute: unbase64,
    },
    Builtin { name: "parse_url", types: url_types, compute: |call| parse_url(call, false) },
    Builtin { name: "try_parse_url", types: url_types, compute: |call| parse_url(call, true) },
];

fn base64_types(given: &[DataType]) -> Option<Types> {
    matches!(given, [kind] if kind.is_binary() || kind.is_string() || kind.is_null())
        .then(|| (vec![DataType::Binary], DataType::Utf8))
}

/// Encodes binary values as base64. As in Spark, the result is broken into MIME lines of 76
/// characters.
fn base64(call: &Call) -> Result<ArrayRef> {
    const BYTES_PER_LINE: usize = 57;
    let encode = |bytes: &[u8]| {
        let lines = bytes.chunks(BYTES_PER_LINE).map(|line| BASE64_STANDARD.encode(line));
        lines.collect::<Vec<_>>().join("\r\n")
    };
    let bytes = call.array(0)?;
    let texts = bytes.as_binary::<i32>().iter().map(|bytes| bytes.map(encode));
    Ok(Arc::new(texts.collect::<StringArray>()))
}

fn unbase64(call: &Call) -> Result<ArrayRef> {
    let lenient = GeneralPurposeConfig::new()
        .with_decode_padding_mode(DecodePaddingMode::Indifferent)
        .with_decode_allow_trailing_bits(true);
    let engine = GeneralPurpose::new(&base64::alphabet::STANDARD, lenient);
    let decode = |text: &str| {
        engine.decode(text.split_ascii_whitespace().collect::<String>()).map_err(|error| {
            DataFusionError::from(Error::new(
                ErrorClass::InvalidParameterValue,
                format!("a text for `unbase64` is not base64: {error}"),
            ))
        })
    };
    let texts = call.texts(0)?;
    let bytes = texts.iter().map(|text| text.map(decode).transpose());
    Ok(Arc::new(bytes.collect::<Result<BinaryArray>>()?))
}

fn url_types(given: &[DataType]) -> Option<Types> {
    fixed(given, &[Text; 3], 1, DataType::Utf8)
}

fn parse_url(call: &Call, or_null: bool) -> Result<ArrayRef> {
    let urls = call.texts(0)?;
    let parts = call.texts(1)?;
    let keys = (call.arity() > 2).then(|| call.texts(2)).transpose()?;
    let found = urls.iter().zip(&parts).enumerate().map(|(row, (text, part))| {
        let Some((text, part)) = text.zip(part) else { return Ok(None) };
        match (Url::parse(text), &keys) {
            (None, _) if or_null => Ok(None),
            (None, _) => Err(Error::new(
                ErrorClass::InvalidUrl,
                format!("'{text}' is not a URL. Use try_parse_url to get NULL instead"),
            )
            .into()),
            (Some(url), None) => Ok(url.part(part)),
            (Some(url), Some(keys)) if part == "QUERY" && keys.is_valid(row) => {
                let mut pairs = url.part(part).unwrap_or_default().split('&');
                Ok(pairs.find_map(|pair| pair.strip_prefix(keys.value(row))?.strip_prefix('=')))
            }
            (Some(_), Some(_)) => Ok(None),
        }
    });
    Ok(Arc::new(found.collect::<Result<StringArray>>()?))
}

/// A URL split into its parts as Java splits it. The `url` crate is not used because it normalizes
/// them: it lowercases the host, drops a default port, and resolves `..`.
struct Url<'a> {
    scheme: Option<&'a str>,
    authority: Option<&'a str>,
    /// The path and query, or `None` for an opaque URL such as `mailto:a@b`.
    file: Option<&'a str>,
    fragment: Option<&'a str>,
}

fn split_off(text: &str, separator: char) -> (&str, Option<&str>) {
    text.split_once(separator).map_or((text, None), |(before, after)| (before, Some(after)))
}

impl<'a> Url<'a> {
    fn parse(text: &'a str) -> Option<Self> {
        let is_banned = |c: char| c.is_whitespace() || c.is_control() || "\"<>\\^`{|}".contains(c);
        let is_escape =
            |rest: &str| rest.bytes().take(2).filter(u8::is_ascii_hexdigit).count() == 2;
        let (rest, fragment) = split_off(text, '#');
        if text.contains(is_banned)
            || !text.split('%').skip(1).all(is_escape)
            || fragment.is_some_and(|fragment| fragment.contains('#'))
        {
            return None;
        }
        let (scheme, rest) = match rest.split_once(':') {
            Some((scheme, after)) if !scheme.contains(['/', '?']) => {
                let is_valid = scheme.starts_with(|first: char| first.is_ascii_alphabetic())
                    && scheme.chars().all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c));
                (is_valid && !after.is_empty()).then_some((Some(scheme), after))?
            }
            _ => (None, rest),
        };
        let (authority, file) = match rest.strip_prefix("//") {
            Some("") => return None,
            Some(rest) => rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len())),
            None => ("", rest),
        };
        Some(Self {
            scheme,
            authority: Some(authority).filter(|authority| !authority.is_empty()),
            file: Some(file).filter(|_| scheme.is_none() || rest.starts_with('/')),
            fragment,
        })
    }

    /// Returns the user info and the host, or `None` if the authority has no valid host.
    fn server(&self) -> Option<(Option<&'a str>, &'a str)> {
        let authority = self.authority?;
        let (user, address) =
            authority.split_once('@').map_or((None, authority), |(user, rest)| (Some(user), rest));
        let has_port = |(_, port): &(_, &str)| port.bytes().all(|byte| byte.is_ascii_digit());
        let host = address.rsplit_once(':').filter(has_port).map_or(address, |(host, _)| host);
        let is_label = |label: &str| {
            !label.is_empty()
                && label.trim_matches('-') == label
                && label.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
        };
        let is_name = host.strip_suffix('.').unwrap_or(host).split('.').all(is_label);
        (is_name || (host.starts_with('[') && host.ends_with(']'))).then_some((user, host))
    }

    fn part(&self, name: &str) -> Option<&'a str> {
        match name {
            "PROTOCOL" => self.scheme,
            "AUTHORITY" => self.authority,
            "USERINFO" => self.server()?.0,
            "HOST" => Some(self.server()?.1),
            "FILE" => self.file,
            "PATH" => Some(split_off(self.file?, '?').0),
            "QUERY" => split_off(self.file?, '?').1,
            "REF" => self.fragment,
            _ => None,
        }
    }
}

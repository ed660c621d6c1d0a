//! Functions on URLs.

use std::net::Ipv6Addr;

use arrow::array::ArrayRef;
use delta_error::{Error, ErrorClass, Result};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use super::rows::{Row, Texts, read};
use crate::expression::Batch;
use crate::java_regex::JavaRegex;
use crate::registry::{Body, Family, Function, Kind};

pub(super) const FAMILY: Family = Family {
    title: "URLs",
    kind: Kind::Scalar,
    kernels: &[],
    functions: &[
        Function {
            names: &["parse_url"],
            signatures: &[
                "parse_url(url STRING, partToExtract STRING) -> STRING",
                "parse_url(url STRING, partToExtract STRING, key STRING) -> STRING",
            ],
            doc: "Returns a URL's PROTOCOL, AUTHORITY, USERINFO, HOST, FILE, PATH, QUERY or REF, or \
                  the value of one `key` in its QUERY. Fails if `url` is not a URL.",
            examples: &[
                ("parse_url('https://me@Example.com:8/a?x=1#top', 'HOST')", "Example.com"),
                ("parse_url('https://example.com/a?x=1&y=2', 'QUERY', 'y')", "2"),
            ],
            body: Body::Kernel(parse_url),
        },
        Function {
            names: &["try_parse_url"],
            signatures: &[
                "try_parse_url(url STRING, partToExtract STRING) -> STRING",
                "try_parse_url(url STRING, partToExtract STRING, key STRING) -> STRING",
            ],
            doc: "Like `parse_url`, but returns NULL if `url` is not a URL.",
            examples: &[("try_parse_url('https://a b', 'HOST')", "NULL")],
            body: Body::Kernel(parse_url),
        },
        Function {
            names: &["url_encode"],
            signatures: &["url_encode(str STRING) -> STRING"],
            doc: "Encodes `str` as a web form does.",
            examples: &[("url_encode('a b&ö')", "a+b%26%C3%B6")],
            body: Body::Kernel(|batch| {
                read::<Texts>(batch)?
                    .map(|text| utf8_percent_encode(text, ENCODED).to_string().replace(' ', "+"))
            }),
        },
        Function {
            names: &["url_decode"],
            signatures: &["url_decode(str STRING) -> STRING"],
            doc: "Reverses `url_encode`. Fails unless two hexadecimal digits follow each `%`.",
            examples: &[("url_decode('a+b%26%C3%B6')", "a b&ö")],
            body: Body::Kernel(|batch| {
                read::<Texts>(batch)?.try_map(|text| {
                    url_decode(text).ok_or_else(|| {
                        let message = format!(
                            "a `%` in '{text}' lacks its two hexadecimal digits. Use \
                             try_url_decode to get NULL instead"
                        );
                        Error::new(ErrorClass::CannotDecodeUrl, message)
                    })
                })
            }),
        },
        Function {
            names: &["try_url_decode"],
            signatures: &["try_url_decode(str STRING) -> STRING"],
            doc: "Like `url_decode`, but returns NULL where that fails.",
            examples: &[("try_url_decode('100%')", "NULL")],
            body: Body::Kernel(|batch| read::<Texts>(batch)?.map(url_decode)),
        },
    ],
};

const ENCODED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'.').remove(b'-').remove(b'*').remove(b'_').remove(b' ');

fn has_valid_escapes(text: &str) -> bool {
    let is_escape = |rest: &str| rest.bytes().take(2).filter(u8::is_ascii_hexdigit).count() == 2;
    text.split('%').skip(1).all(is_escape)
}

fn url_decode(text: &str) -> Option<String> {
    has_valid_escapes(text)
        .then(|| percent_decode_str(&text.replace('+', " ")).decode_utf8_lossy().into_owned())
}

fn parse_url(batch: &Batch) -> Result<ArrayRef> {
    let parse = |text| match Url::parse(text) {
        None if batch.name() == "parse_url" => Err(Error::new(
            ErrorClass::InvalidUrl,
            format!("'{text}' is not a URL. Use try_parse_url to get NULL instead"),
        )),
        url => Ok(url),
    };
    let rows = read::<(Texts, Texts, Row)>(batch)?;
    if batch.arity() == 2 {
        return rows.try_map(|(text, part, _)| Ok(parse(text)?.and_then(|url| url.part(part))));
    }
    // Spark reads the key as a regular expression.
    let mut keys = batch.parsed(2, |key| JavaRegex::new(&format!("(&|^){key}=([^&]*)")))?;
    rows.try_map(|(text, part, row)| {
        if part == "QUERY"
            && let Some(key) = keys.get(row)?
            && let Some(query) = parse(text)?.and_then(|url| url.part(part))
        {
            return Ok(key.first(query, true)?.and_then(|found| found.group(query, 2)));
        }
        Ok(None)
    })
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
        let (rest, fragment) = split_off(text, '#');
        if text.contains(is_banned)
            || !has_valid_escapes(text)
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
            Some("") if fragment.is_none() => return None,
            Some(rest) => rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len())),
            None => ("", rest),
        };
        let url = Self {
            scheme,
            authority: Some(authority).filter(|authority| !authority.is_empty()),
            file: Some(file).filter(|_| scheme.is_none() || rest.starts_with('/')),
            fragment,
        };
        // Outside of the query and the fragment, brackets may only enclose an IPv6 address.
        let has_brackets = |part: Option<&str>| part.is_some_and(|part| part.contains(['[', ']']));
        let is_valid = !has_brackets(url.part("PATH"))
            && (!has_brackets(url.authority) || url.server().is_some());
        is_valid.then_some(url)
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
        let name = host.strip_suffix('.').unwrap_or(host);
        let last_label = name.rsplit_once('.').map(|(_, last)| last);
        let is_name = name.split('.').all(is_label)
            && last_label.is_none_or(|last| last.starts_with(char::is_alphabetic));
        let is_ipv4 = host.split('.').count() == 4
            && host.split('.').all(|number| is_label(number) && number.parse::<u8>().is_ok());
        let bracketed = host.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
        let is_ipv6 =
            bracketed.is_some_and(|own| split_off(own, '%').0.parse::<Ipv6Addr>().is_ok());
        (is_name || is_ipv4 || is_ipv6).then_some((user, host))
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

//! Converts between strings and their bytes in a character set, and checks UTF-8.

use arrow::array::ArrayRef;
use delta_error::{Error, ErrorClass, Result};

use super::rows::{Bytes, Row, Texts, read};
use crate::expression::{Batch, Kernel, Typed};
use crate::registry::{Body, Call, Family, Function, Kind};
use crate::types::Type;

pub(super) const FAMILY: Family = Family {
    title: "Encodings",
    kind: Kind::Scalar,
    kernels: &[DECODE],
    functions: &[
        Function {
            names: &["encode"],
            signatures: &["encode(str STRING, charset STRING) -> BINARY"],
            doc: "Returns the bytes of `str` in US-ASCII, ISO-8859-1, UTF-8, UTF-16BE, UTF-16LE, \
                  UTF-16 or UTF-32. Fails if the character set lacks one of its characters.",
            examples: &[
                ("hex(encode('ö', 'iso-8859-1'))", "F6"),
                ("hex(encode('ö', 'UTF-16'))", "FEFF00F6"),
                ("decode(encode('ö😀', 'UTF-32'), 'UTF-32')", "ö😀"),
            ],
            body: Body::Kernel(encode),
        },
        Function {
            names: &["is_valid_utf8"],
            signatures: &["is_valid_utf8(str STRING|BINARY) -> BOOLEAN"],
            doc: "Returns whether the bytes are valid UTF-8, as those of a string always are.",
            examples: &[("is_valid_utf8(x'c3')", "false")],
            body: Body::Kernel(|batch| {
                read::<Bytes>(batch)?.map(|own| str::from_utf8(own).is_ok())
            }),
        },
        Function {
            names: &["make_valid_utf8"],
            signatures: &["make_valid_utf8(str STRING|BINARY) -> STRING"],
            doc: "Reads the bytes as UTF-8, with U+FFFD for each sequence that is not valid.",
            examples: &[("make_valid_utf8(x'41c3')", "A\u{fffd}")],
            body: Body::Kernel(|batch| {
                read::<Bytes>(batch)?.map(|bytes| String::from_utf8_lossy(bytes).into_owned())
            }),
        },
        Function {
            names: &["validate_utf8"],
            signatures: &["validate_utf8(str STRING|BINARY) -> STRING"],
            doc: "Reads the bytes as UTF-8, and fails if they are not valid.",
            examples: &[("validate_utf8(x'c3b6')", "ö")],
            body: Body::Kernel(|batch| {
                read::<Bytes>(batch)?.try_map(|bytes| {
                    str::from_utf8(bytes).map_err(|problem| {
                        let message = format!(
                            "a value is not valid UTF-8 from its byte {} on. Use try_validate_utf8 \
                             to get NULL instead",
                            problem.valid_up_to() + 1
                        );
                        Error::new(ErrorClass::InvalidUtf8String, message)
                    })
                })
            }),
        },
        Function {
            names: &["try_validate_utf8"],
            signatures: &["try_validate_utf8(str STRING|BINARY) -> STRING"],
            doc: "Reads the bytes as UTF-8, or returns NULL if they are not valid.",
            examples: &[("try_validate_utf8(x'c3')", "NULL")],
            body: Body::Kernel(|batch| read::<Bytes>(batch)?.map(|own| str::from_utf8(own).ok())),
        },
    ],
};

#[derive(Clone, Copy, PartialEq)]
enum Charset {
    Ascii,
    Latin1,
    Utf8,
    Utf16Be,
    Utf16Le,
    /// Written big-endian after a byte order mark, and read in the order that a mark gives.
    Utf16,
    /// Written big-endian, and read in the order that a mark gives.
    Utf32,
}

const CHARSETS: [(&str, Charset); 7] = [
    ("US-ASCII", Charset::Ascii),
    ("ISO-8859-1", Charset::Latin1),
    ("UTF-8", Charset::Utf8),
    ("UTF-16BE", Charset::Utf16Be),
    ("UTF-16LE", Charset::Utf16Le),
    ("UTF-16", Charset::Utf16),
    ("UTF-32", Charset::Utf32),
];

impl Charset {
    fn parse(name: &str) -> Result<Self> {
        let found = CHARSETS.iter().find(|(own, _)| own.eq_ignore_ascii_case(name));
        found.map(|(_, charset)| *charset).ok_or_else(|| {
            let known = CHARSETS.map(|(name, _)| name).join(", ");
            let message = format!("'{name}' is none of the character sets {known}");
            Error::new(ErrorClass::InvalidParameterValue, message)
        })
    }

    fn encode(self, text: &str) -> Option<Vec<u8>> {
        match self {
            Self::Ascii => text.is_ascii().then(|| text.into()),
            Self::Latin1 => text.chars().map(|own| u8::try_from(own).ok()).collect(),
            Self::Utf8 => Some(text.into()),
            Self::Utf16 if !text.is_empty() => Self::Utf16Be.encode(&format!("\u{feff}{text}")),
            Self::Utf16 | Self::Utf16Be => {
                Some(text.encode_utf16().flat_map(u16::to_be_bytes).collect())
            }
            Self::Utf16Le => Some(text.encode_utf16().flat_map(u16::to_le_bytes).collect()),
            Self::Utf32 => {
                Some(text.chars().flat_map(|own| u32::from(own).to_be_bytes()).collect())
            }
        }
    }

    fn decode(self, bytes: &[u8]) -> Option<String> {
        match (self, bytes) {
            (Self::Ascii, _) if !bytes.is_ascii() => None,
            (Self::Ascii | Self::Latin1, _) => {
                Some(bytes.iter().copied().map(char::from).collect())
            }
            (Self::Utf8, _) => String::from_utf8(bytes.into()).ok(),
            (Self::Utf16, [0xff, 0xfe, rest @ ..]) | (Self::Utf16Le, rest) => {
                from_utf16(rest, u16::from_le_bytes)
            }
            (Self::Utf16, [0xfe, 0xff, rest @ ..]) | (Self::Utf16 | Self::Utf16Be, rest) => {
                from_utf16(rest, u16::from_be_bytes)
            }
            (Self::Utf32, [0xff, 0xfe, 0, 0, rest @ ..]) => from_utf32(rest, u32::from_le_bytes),
            (Self::Utf32, [0, 0, 0xfe, 0xff, rest @ ..] | rest) => {
                from_utf32(rest, u32::from_be_bytes)
            }
        }
    }
}

fn from_utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Option<String> {
    let (units, []) = bytes.as_chunks() else { return None };
    char::decode_utf16(units.iter().copied().map(unit)).map(Result::ok).collect()
}

fn from_utf32(bytes: &[u8], unit: fn([u8; 4]) -> u32) -> Option<String> {
    let (units, []) = bytes.as_chunks() else { return None };
    units.iter().copied().map(unit).map(char::from_u32).collect()
}

fn encode(batch: &Batch) -> Result<ArrayRef> {
    let mut charsets = batch.parsed(1, Charset::parse)?;
    read::<(Texts, Texts, Row)>(batch)?.try_map(|(text, name, row)| {
        charsets.get(row)?.and_then(|charset| charset.encode(text)).ok_or_else(|| {
            let message = format!("a string for `encode` has a character that {name} lacks");
            Error::new(ErrorClass::MalformedCharacterCoding, message)
        })
    })
}

const DECODE: Kernel = Kernel::new("decode_bytes", |batch| {
    let mut charsets = batch.parsed(1, Charset::parse)?;
    read::<(Bytes, Texts, Row)>(batch)?.try_map(|(bytes, name, row)| {
        charsets.get(row)?.and_then(|charset| charset.decode(bytes)).ok_or_else(|| {
            let message = format!("the bytes for `decode` are not valid {name}");
            Error::new(ErrorClass::MalformedCharacterCoding, message)
        })
    })
});

/// Plans `decode(bin, charset)`, whose arguments may have any types.
pub(crate) fn decode_bytes(mut call: Call) -> Result<Typed> {
    let is_bytes = |ty: &Type| matches!(ty, Type::Binary | Type::String | Type::Null);
    if !matches!(&call.args[..], [bytes, name] if is_bytes(&bytes.ty) && !name.ty.is_nested()) {
        return Err(call.mismatch("bytes and the name of a character set"));
    }
    call.cast(0, &Type::Binary)?;
    call.cast(1, &Type::String)?;
    Ok(call.cx.kernel(DECODE, call.args, Type::String))
}

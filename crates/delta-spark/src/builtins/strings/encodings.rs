//! Writes bytes as hexadecimal or base64 text, and reads them from that.

use arrow::array::ArrayRef;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use base64::prelude::{BASE64_STANDARD, Engine};
use delta_error::{Error, ErrorClass, Result};

use super::rows::{BigInts, Bytes, Texts, read};
use crate::expression::Batch;
use crate::registry::{Body, Call, Family, Function, Kind};
use crate::types::Type;

pub(super) const FAMILY: Family = Family {
    title: "Encodings",
    kind: Kind::Scalar,
    kernels: &[],
    functions: &[
        Function {
            names: &["hex"],
            signatures: &["hex(expr BIGINT|BINARY|STRING) -> STRING"],
            doc: "Returns a number, or the bytes of a string or a binary value, in hexadecimal.",
            examples: &[("hex(255)", "FF"), ("hex(-1)", "FFFFFFFFFFFFFFFF"), ("hex('ö')", "C3B6")],
            body: Body::Kernel(|batch| match batch.ty(0) {
                Type::BigInt => read::<BigInts>(batch)?.map(|number| format!("{number:X}")),
                _ => read::<Bytes>(batch)?.map(hex::encode_upper),
            }),
        },
        Function {
            names: &["unhex"],
            signatures: &["unhex(expr STRING) -> BINARY"],
            doc: "Returns the bytes that hexadecimal digits stand for, or NULL if there is any other \
                  character.",
            examples: &[
                ("unhex('c3B6')", "ö"),
                ("hex(unhex('abc'))", "0ABC"),
                ("unhex('x')", "NULL"),
            ],
            body: Body::Kernel(|batch| read::<Texts>(batch)?.map(from_hex)),
        },
        Function {
            names: &["base64"],
            signatures: &["base64(bin BINARY) -> STRING"],
            doc: "Returns bytes in base64, in lines of 76 characters.",
            examples: &[("base64('lake')", "bGFrZQ==")],
            body: Body::Kernel(|batch| {
                const BYTES_PER_LINE: usize = 57;
                read::<Bytes>(batch)?.write(|bytes, out| {
                    for line in bytes.chunks(BYTES_PER_LINE) {
                        out.push_str(if out.is_empty() { "" } else { "\r\n" });
                        BASE64_STANDARD.encode_string(line, out);
                    }
                    Ok(())
                })
            }),
        },
        Function {
            names: &["unbase64"],
            signatures: &["unbase64(str STRING) -> BINARY"],
            doc: "Returns the bytes that base64 stands for. It skips characters that are not of \
                  that alphabet.",
            examples: &[("unbase64('bGFr ZQ')", "lake")],
            body: Body::Kernel(|batch| {
                read::<Texts>(batch)?.try_map(|text| {
                    from_mime_base64(text).ok_or_else(|| {
                        let message = format!("'{text}' is not base64, which `unbase64` needs");
                        Error::new(ErrorClass::ConversionInvalidInput, message)
                    })
                })
            }),
        },
        Function {
            names: &["to_binary"],
            signatures: &["to_binary(str STRING, fmt STRING = 'hex')"],
            doc: "Returns the bytes that `str` stands for in the format `hex`, `base64` or `utf-8`. \
                  Fails if it is not in that format.",
            examples: &[("to_binary('6869')", "hi"), ("to_binary('aGk=', 'BASE64')", "hi")],
            body: Body::Prepared(prepare_to_binary, to_binary),
        },
        Function {
            names: &["try_to_binary"],
            signatures: &["try_to_binary(str STRING, fmt STRING = 'hex')"],
            doc: "Like `to_binary`, but returns NULL where that fails.",
            examples: &[("try_to_binary('a-Gk', 'base64')", "NULL")],
            body: Body::Prepared(prepare_to_binary, to_binary),
        },
    ],
};

const LENIENT_BASE64: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    GeneralPurposeConfig::new()
        .with_decode_padding_mode(DecodePaddingMode::Indifferent)
        .with_decode_allow_trailing_bits(true),
);

fn from_hex(text: &str) -> Option<Vec<u8>> {
    if text.len() % 2 == 1 { hex::decode(format!("0{text}")).ok() } else { hex::decode(text).ok() }
}

fn is_base64_digit(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || b"+/".contains(byte)
}

/// Decodes as Java's MIME decoder does. Padding may be missing, but must be complete and last.
fn from_mime_base64(text: &str) -> Option<Vec<u8>> {
    let (data, padding) = text.split_at(text.find('=').unwrap_or(text.len()));
    let digits: Vec<_> = data.bytes().filter(is_base64_digit).collect();
    let is_padded = match digits.len() % 4 {
        2 => padding.starts_with("=="),
        rest => rest == 3,
    };
    let is_last = !padding.as_bytes().iter().any(is_base64_digit);
    (padding.is_empty() || (is_padded && is_last)).then(|| LENIENT_BASE64.decode(digits).ok())?
}

/// Decodes base64 that has no foreign characters but white space.
fn from_strict_base64(text: &str) -> Option<Vec<u8>> {
    let compact: String = text.split_whitespace().collect();
    let is_complete = !compact.contains('=') || compact.len().is_multiple_of(4);
    (is_complete && LENIENT_BASE64.decode(compact).is_ok()).then(|| from_mime_base64(text))?
}

type Decode = fn(&str) -> Option<Vec<u8>>;

fn decoder(format: &str) -> Option<Decode> {
    match format.to_lowercase().as_str() {
        "hex" => Some(from_hex),
        "base64" => Some(from_strict_base64),
        "utf-8" | "utf8" => Some(|text| Some(text.into())),
        _ => None,
    }
}

fn prepare_to_binary(call: &mut Call) -> Result<Type> {
    match call.constant_text(1)? {
        Some(format) if call.name == "to_binary" && decoder(&format).is_none() => Err(Error::new(
            ErrorClass::DatatypeMismatch,
            format!("`to_binary` has no format '{format}'. Use 'hex', 'base64' or 'utf-8'"),
        )),
        _ => Ok(Type::Binary),
    }
}

fn to_binary(batch: &Batch) -> Result<ArrayRef> {
    let decode = batch.constant(1).and_then(|format| decoder(format.try_as_str()??));
    let can_fail = batch.name() == "to_binary";
    read::<(Texts, Texts)>(batch)?.try_map(|(text, format)| {
        match decode.and_then(|own| own(text)) {
            None if can_fail => Err(Error::new(
                ErrorClass::ConversionInvalidInput,
                format!("'{text}' is not {format}. Use try_to_binary to get NULL instead"),
            )),
            bytes => Ok(bytes),
        }
    })
}

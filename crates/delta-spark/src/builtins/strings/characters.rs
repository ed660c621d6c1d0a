//! Functions that look at a string's characters one by one.

use std::sync::LazyLock;

use arrow::array::ArrayRef;
use delta_error::{Error, ErrorClass, Result};
use regex::RegexSet;

use super::rows::{BigInts, Texts, read};
use crate::expression::Batch;
use crate::registry::{Body, Call, Family, Function, Kind};
use crate::types::Type;

pub(super) const FAMILY: Family = Family {
    title: "Strings",
    kind: Kind::Scalar,
    kernels: &[],
    functions: &[
        Function {
            names: &["ascii"],
            signatures: &["ascii(str STRING) -> INT"],
            doc: "Returns the code point of the first character, or 0 for the empty string.",
            examples: &[("ascii('Ab')", "65"), ("ascii('€')", "8364")],
            body: Body::Kernel(|batch| {
                read::<Texts>(batch)?.map(|text| text.chars().next().map_or(0, |own| own as i32))
            }),
        },
        Function {
            names: &["chr", "char"],
            signatures: &["chr(n BIGINT) -> STRING"],
            doc: "Returns the character whose code point is `n` modulo 256, or the empty string if \
                  `n` is negative.",
            examples: &[("chr(97)", "a"), ("chr(256 + 228)", "ä")],
            body: Body::Kernel(|batch| {
                read::<BigInts>(batch)?.write(|code, out| {
                    out.extend((code >= 0).then_some(char::from(code as u8)));
                    Ok(())
                })
            }),
        },
        Function {
            names: &["soundex"],
            signatures: &["soundex(str STRING) -> STRING"],
            doc: "Returns the Soundex code, which English names that sound alike share. A string \
                  that does not start with an ASCII letter is returned as it is.",
            examples: &[("soundex('Ashcraft')", "A261"), ("soundex('lee')", "L000")],
            body: Body::Kernel(|batch| read::<Texts>(batch)?.map(soundex)),
        },
        Function {
            names: &["luhn_check"],
            signatures: &["luhn_check(str STRING) -> BOOLEAN"],
            doc: "Returns whether `str` consists of digits, of which the last is the check digit of \
                  Luhn's algorithm, as on a payment card.",
            examples: &[("luhn_check('1230')", "true"), ("luhn_check('12 30')", "false")],
            body: Body::Kernel(|batch| read::<Texts>(batch)?.map(luhn_check)),
        },
        Function {
            names: &["mask"],
            signatures: &["mask(str STRING, upperChar STRING = 'X', lowerChar STRING = 'x', \
                           digitChar STRING = 'n', otherChar STRING = NULL)"],
            doc: "Replaces capitals, small letters, digits and other characters by one constant \
                  character each. NULL keeps the characters of its kind.",
            examples: &[("mask('Öl-42')", "Xx-nn"), ("mask('Öl-42', digitChar => NULL)", "Xx-42")],
            body: Body::Prepared(prepare_mask, mask),
        },
        Function {
            names: &["quote"],
            signatures: &["quote(str STRING) -> STRING"],
            doc: "Puts `str` in single quotes, and a backslash before each single quote in it.",
            examples: &[(r"quote('o\'clock')", r"'o\'clock'")],
            body: Body::Kernel(|batch| {
                read::<Texts>(batch)?.map(|text| format!("'{}'", text.replace('\'', r"\'")))
            }),
        },
    ],
};

fn soundex(text: &str) -> String {
    /// The digit of each letter. A vowel has `0`, and a letter that is passed over has `-`.
    const DIGITS: &[u8; 26] = b"0123012-02245501262301-202";
    let digit_of = |byte: u8| match byte.to_ascii_uppercase() {
        letter @ b'A'..=b'Z' => DIGITS[usize::from(letter - b'A')],
        _ => b'0',
    };
    let Some(first) = text.bytes().next().filter(u8::is_ascii_alphabetic) else {
        return text.to_owned();
    };
    let mut last = digit_of(first);
    let digits = text.bytes().skip(1).map(digit_of).filter(|digit| *digit != b'-');
    let digits =
        digits.filter(|digit| std::mem::replace(&mut last, *digit) != *digit && *digit != b'0');
    let code = [first.to_ascii_uppercase()].into_iter().chain(digits).chain(*b"000");
    code.take(4).map(char::from).collect()
}

fn luhn_check(text: &str) -> bool {
    let terms = text.chars().rev().enumerate().map(|(index, digit)| {
        let term = u64::from(digit.to_digit(10)?) << (index % 2);
        Some(term / 10 + term % 10)
    });
    !text.is_empty() && terms.sum::<Option<u64>>().is_some_and(|sum| sum.is_multiple_of(10))
}

fn prepare_mask(call: &mut Call) -> Result<Type> {
    for index in 1..call.args.len() {
        if let Some(text) = call.constant_text(index)?.filter(|text| text.chars().count() != 1) {
            let message = format!("`mask` replaces by single characters, and was given '{text}'");
            return Err(Error::new(ErrorClass::DatatypeMismatch, message));
        }
    }
    Ok(Type::String)
}

static CATEGORIES: LazyLock<RegexSet> =
    LazyLock::new(|| RegexSet::new([r"\p{Lu}", r"\p{Ll}", r"\p{Nd}"]).unwrap_or_default());

/// Returns which of the four replacements of `mask` applies to a character.
fn category(character: char) -> usize {
    match character {
        'A'..='Z' => 0,
        'a'..='z' => 1,
        '0'..='9' => 2,
        _ if character.is_ascii() || character.len_utf16() > 1 => 3,
        _ => CATEGORIES.matches(character.encode_utf8(&mut [0; 4])).iter().next().unwrap_or(3),
    }
}

fn mask(batch: &Batch) -> Result<ArrayRef> {
    let replacements = [1, 2, 3, 4].map(|index| batch.constant(index)?.try_as_str()?);
    read::<Texts>(batch)?.write(|text, out| {
        for character in text.chars() {
            match replacements[category(character)] {
                // Spark replaces each half of a surrogate pair.
                Some(new) => out.extend(std::iter::repeat_n(new, character.len_utf16())),
                None => out.push(character),
            }
        }
        Ok(())
    })
}

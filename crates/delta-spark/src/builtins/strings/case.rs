//! Functions that change the case of letters, by Unicode's rules for no particular language.

use super::rows::{Texts, read};
use crate::registry::{Body, Family, Function, Kind};
use crate::types::Type;

pub(super) const FAMILY: Family = Family {
    title: "Strings",
    kind: Kind::Scalar,
    kernels: &[],
    functions: &[
        Function {
            names: &["upper", "ucase"],
            signatures: &["upper(str STRING)"],
            doc: "Returns `str` in upper case.",
            examples: &[("upper('Maß')", "MASS")],
            body: Body::Build(|call| call.cx.datafusion("upper", call.args, Type::String)),
        },
        Function {
            names: &["lower", "lcase"],
            signatures: &["lower(str STRING)"],
            doc: "Returns `str` in lower case.",
            examples: &[("lower('ÖL')", "öl"), ("lower('ΣΟΣ')", "σος")],
            body: Body::Build(|call| call.cx.datafusion("lower", call.args, Type::String)),
        },
        Function {
            names: &["initcap"],
            signatures: &["initcap(str STRING) -> STRING"],
            doc: "Returns `str` with a capital at its start and after each space, and the other \
                  letters in lower case.",
            examples: &[("initcap('élan VITAL-x')", "Élan Vital-x"), ("initcap('ﬁn ǆ')", "Fin ǅ")],
            body: Body::Kernel(|batch| {
                read::<Texts>(batch)?.write(|text, out| {
                    text.split_inclusive(' ').for_each(|word| push_capitalized(word, out));
                    Ok(())
                })
            }),
        },
    ],
};

/// Appends `word` with its first character in title case and the others in lower case.
pub(crate) fn push_capitalized(word: &str, out: &mut String) {
    let Some(first) = word.chars().next() else { return };
    push_title_case(first, out);
    if word.is_ascii() {
        out.extend(word.chars().skip(1).map(|letter| letter.to_ascii_lowercase()));
    } else {
        // The whole word is converted, since the form of a sigma depends on what is before it.
        out.extend(word.to_lowercase().chars().skip(first.to_lowercase().len()));
    }
}

/// Appends a character's title case, which differs from upper case for ligatures and a few more.
fn push_title_case(letter: char, out: &mut String) {
    const IOTA_BELOW: char = '\u{345}';
    match letter {
        'Ǆ'..='ǆ' => out.push('ǅ'),
        'Ǉ'..='ǉ' => out.push('ǈ'),
        'Ǌ'..='ǌ' => out.push('ǋ'),
        'Ǳ'..='ǳ' => out.push('ǲ'),
        // Georgian has no title case.
        '\u{10d0}'..='\u{10ff}' => out.push(letter),
        // Greek vowels keep the iota below them.
        '\u{1f80}'..='\u{1faf}' => out.extend(char::from_u32(u32::from(letter) | 8)),
        '\u{1fb3}' | '\u{1fbc}' => out.push('\u{1fbc}'),
        '\u{1fc3}' | '\u{1fcc}' => out.push('\u{1fcc}'),
        '\u{1ff3}' | '\u{1ffc}' => out.push('\u{1ffc}'),
        '\u{1fb2}' | '\u{1fb4}' | '\u{1fb7}' | '\u{1fc2}' | '\u{1fc4}' | '\u{1fc7}'
        | '\u{1ff2}' | '\u{1ff4}' | '\u{1ff7}' => {
            out.extend(letter.to_uppercase());
            out.pop();
            out.push(IOTA_BELOW);
        }
        'ŉ' => out.extend(letter.to_uppercase()),
        _ => {
            let mut upper = letter.to_uppercase();
            out.extend(upper.next());
            out.extend(upper.flat_map(char::to_lowercase));
        }
    }
}

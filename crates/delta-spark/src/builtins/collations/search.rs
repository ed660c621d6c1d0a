//! The functions that look for one string in another, under UTF8_LCASE.
//!
//! A match must cover whole characters, and `İ` is two in lower case, so keys cannot be searched.

use std::ops::Range;

use unicode_segmentation::UnicodeSegmentation;

use super::keys::lower_case;
use crate::builtins::strings::{
    Ints, Texts, check_size, locate, nth_part, push_capitalized, read, translations,
};
use crate::expression::Kernel;

pub(super) const KERNELS: &[Kernel] = &[
    CONTAINS,
    STARTS_WITH,
    ENDS_WITH,
    LOCATE,
    REPLACE,
    SPLIT_PART,
    SUBSTRING_INDEX,
    TRIM,
    TRANSLATE,
    INITCAP,
    IGNORING_CASE,
];

/// Returns the length of the start of `text` that equals `part`.
fn match_length(text: &str, part: &str) -> Option<usize> {
    let mut wanted = part.chars().flat_map(lower_case).peekable();
    let mut rest = text.chars();
    while wanted.peek().is_some() {
        if !lower_case(rest.next()?).all(|own| wanted.next() == Some(own)) {
            return None;
        }
    }
    Some(text.len() - rest.as_str().len())
}

/// Returns where `part` is in `text`. The ranges may overlap.
fn occurrences(text: &str, part: &str) -> impl DoubleEndedIterator<Item = Range<usize>> {
    let starts = text.char_indices().map(|(start, _)| start).chain([text.len()]);
    starts.filter_map(move |start| Some(start..start + match_length(&text[start..], part)?))
}

/// Returns what is before the first `delimiter`, and what is after it if there is one.
pub(super) fn split_once<'a>(text: &'a str, delimiter: &str) -> (&'a str, Option<&'a str>) {
    let found = occurrences(text, delimiter).next().filter(|found| !found.is_empty());
    found.map_or((text, None), |found| (&text[..found.start], Some(&text[found.end..])))
}

pub(super) fn split<'a>(text: &'a str, delimiter: &str) -> impl Iterator<Item = &'a str> {
    let mut rest = Some(text);
    std::iter::from_fn(move || {
        let part;
        (part, rest) = split_once(rest?, delimiter);
        Some(part)
    })
}

pub(super) const CONTAINS: Kernel = Kernel::new("lcase_contains", |batch| {
    read::<(Texts, Texts)>(batch)?.map(|(text, part)| occurrences(text, part).next().is_some())
});

pub(super) const STARTS_WITH: Kernel = Kernel::new("lcase_startswith", |batch| {
    read::<(Texts, Texts)>(batch)?.map(|(text, part)| match_length(text, part).is_some())
});

pub(super) const ENDS_WITH: Kernel = Kernel::new("lcase_endswith", |batch| {
    read::<(Texts, Texts)>(batch)?.map(|(text, part)| {
        occurrences(text, part).next_back().is_some_and(|found| found.end == text.len())
    })
});

pub(super) const LOCATE: Kernel = Kernel::new("lcase_locate", |batch| {
    locate(batch, |text, part| Some(occurrences(text, part).next()?.start))
});

pub(super) const REPLACE: Kernel = Kernel::new("lcase_replace", |batch| {
    read::<(Texts, Texts, Texts)>(batch)?.write(|(text, search, replacement), out| {
        for (index, part) in split(text, search).enumerate() {
            out.extend([if index == 0 { "" } else { replacement }, part]);
            check_size(out.len())?;
        }
        Ok(())
    })
});

pub(super) const SPLIT_PART: Kernel = Kernel::new("lcase_split_part", |batch| {
    read::<(Texts, Texts, Ints)>(batch)?
        .try_map(|(text, delimiter, number)| nth_part(|| split(text, delimiter), number))
});

pub(super) const SUBSTRING_INDEX: Kernel = Kernel::new("lcase_substring_index", |batch| {
    read::<(Texts, Texts, Ints)>(batch)?.map(|(text, delimiter, count)| {
        let mut found = occurrences(text, delimiter);
        match (count.unsigned_abs() as usize).checked_sub(1).filter(|_| !delimiter.is_empty()) {
            None => "",
            Some(skipped) if count > 0 => found.nth(skipped).map_or(text, |own| &text[..own.start]),
            Some(skipped) => found.nth_back(skipped).map_or(text, |own| &text[own.end..]),
        }
    })
});

const DOTTED_I: char = 'İ';
/// The ways to write [`DOTTED_I`] in two characters.
const DOTTED_PAIRS: [&str; 2] = ["i\u{307}", "I\u{307}"];

fn is_same(left: char, right: char) -> bool {
    left == right || lower_case(left).eq(lower_case(right))
}

/// Takes a string, the characters to remove, and the name of the function.
pub(super) const TRIM: Kernel = Kernel::new("lcase_trim", |batch| {
    read::<(Texts, Texts, Texts)>(batch)?.map(|(mut text, removed, name)| {
        let is_removed = |character| removed.chars().any(|own| is_same(own, character));
        let pairs = if removed.contains(DOTTED_I) { &DOTTED_PAIRS[..] } else { &[] };
        while name != "rtrim"
            && let Some(rest) = (pairs.iter().find_map(|pair| text.strip_prefix(pair)))
                .or_else(|| text.strip_prefix(is_removed))
        {
            text = rest;
        }
        while name != "ltrim"
            && let Some(rest) = (pairs.iter().find_map(|pair| text.strip_suffix(pair)))
                .or_else(|| text.strip_suffix(is_removed))
        {
            text = rest;
        }
        text
    })
});

pub(super) const TRANSLATE: Kernel = Kernel::new("lcase_translate", |batch| {
    read::<(Texts, Texts, Texts)>(batch)?.write(|(text, from, to), out| {
        let composed = from.contains(DOTTED_I).then(|| text.replace(DOTTED_PAIRS[0], "İ"));
        out.extend(composed.as_deref().unwrap_or(text).chars().filter_map(|old| {
            let found = translations(from, to).find(|(own, _)| is_same(*own, old));
            found.map_or(Some(old), |(_, new)| new)
        }));
        Ok(())
    })
});

/// Unlike under UTF8_BINARY, words end where Unicode says, and not only at spaces.
pub(super) const INITCAP: Kernel = Kernel::new("lcase_initcap", |batch| {
    read::<Texts>(batch)?.write(|text, out| {
        for word in text.split_word_bounds().flat_map(|word| word.split_inclusive(':')) {
            let (before, word) = word.split_at(word.find(char::is_alphanumeric).unwrap_or(0));
            out.push_str(before);
            push_capitalized(word, out);
        }
        Ok(())
    })
});

/// Makes a regular expression ignore case. The empty one stays, which `split` treats specially.
pub(super) const IGNORING_CASE: Kernel = Kernel::new("lcase_regexp", |batch| {
    read::<Texts>(batch)?.write(|pattern, out| {
        out.extend([if pattern.is_empty() { "" } else { "(?iu)" }, pattern]);
        Ok(())
    })
});

//! Splits a text into sentences and words where Java's `BreakIterator` does.

use std::sync::{Arc, LazyLock};

use arrow::array::{ArrayRef, ListBuilder, StringBuilder};
use delta_error::{Error, Result};
use regex::Regex;

use super::rows::{Reader, Texts};
use crate::expression::Batch;
use crate::registry::{Body, Family, Function, Kind};

pub(super) const FAMILY: Family = Family {
    title: "Strings",
    kind: Kind::Scalar,
    kernels: &[],
    functions: &[Function {
        names: &["sentences"],
        signatures: &["sentences(str STRING, lang STRING = '', country STRING = '') \
                       -> ARRAY<ARRAY<STRING>>"],
        doc: "Splits `str` into sentences, and those into words without the punctuation between \
              them. All languages have the same rules but Thai, which is refused.",
        examples: &[(
            "sentences('It costs 3.50, e.g. today. A well-known fact! ok')",
            "[[It, costs, 3.50, e.g, today], [A, well-known, fact], [ok]]",
        )],
        body: Body::Kernel(sentences),
    }],
};

struct Rules {
    /// Matches around the end of a sentence. The one group that takes part ends where it does.
    sentence_end: Regex,
    token: Regex,
    /// Matches a token that is a word.
    word: Regex,
}

static RULES: LazyLock<Result<Rules, regex::Error>> = LazyLock::new(|| {
    let space = r"[\t\r\f\n\x{2028}\p{Zs}]";
    let closing = r#"\p{Pe}\p{Pf}"'"#;
    let mark = r"!?。！？";
    let opening = format!(
        r#"(?:["']|[^\p{{L}}\p{{N}}\p{{Mn}}\p{{Me}}\p{{Cf}}{space}{closing}{mark}.．,\x{{2029}}])"#
    );
    let period = format!("[.．][.．{closing}]*");
    let sentence_end = [
        format!(r"([{mark}][{mark}.．{closing}]*{space}*\x{{2029}}?)"),
        format!(r"({period}{space}+)[\p{{L}}--\p{{Ll}}]"),
        format!(r"({period}{space}*){opening}+\p{{L}}"),
        format!(r"([।॥]{space}*|\x{{2029}})"),
    ];

    let kanji = r"\x{3005}\x{4e00}-\x{9fa5}\x{f900}-\x{fa2d}";
    let katakana = r"\x{30a1}-\x{30fe}\x{3099}-\x{309c}";
    let hiragana = r"\x{3041}-\x{3094}\x{3099}-\x{309e}\x{30fb}\x{30fc}";
    let attached = r"[\p{Mn}\p{Me}\p{Cf}]*";
    let letters = format!(r"(?:[\p{{L}}\p{{Mc}}--[{kanji}{katakana}{hiragana}]]{attached})+");
    let digits = format!(r"(?:\p{{N}}{attached})+");
    let word = format!(r#"(?:{letters}(?:[\p{{Pd}}\p{{Pc}}‧"'.]{letters})*[।॥]?)"#);
    let number = format!(r#"(?:{digits}(?:["',.\x{{66b}}]{digits})*)"#);
    let last_number = format!(r"(?:{number}[%&¢\x{{66a}}‰‱]?)");
    let token = [
        format!(r"(?:{word}|[\p{{Sc}}#.--¢])(?:{number}{word})*{last_number}?"),
        format!("(?:{number}{word})+{last_number}?|{last_number}"),
        format!("[{katakana}]+|[{hiragana}]+|[{kanji}]+"),
    ];
    Ok(Rules {
        sentence_end: Regex::new(&sentence_end.join("|"))?,
        token: Regex::new(&token.join("|"))?,
        word: Regex::new(r"\A[[\p{L}\p{Nd}]&&[\x00-\x{ffff}]]")?,
    })
});

fn sentences(batch: &Batch) -> Result<ArrayRef> {
    let rules = RULES.as_ref().map_err(Error::internal)?;
    let texts = Texts::new(batch, 0)?;
    let languages = Texts::new(batch, 1)?;
    let mut results = ListBuilder::new(ListBuilder::new(StringBuilder::new()));
    for row in 0..batch.rows() {
        if languages.get(row).is_some_and(|language| language.eq_ignore_ascii_case("th")) {
            return Err(Error::unsupported("`sentences` for Thai"));
        }
        let mut rest = texts.get(row).unwrap_or_default();
        while !rest.is_empty() {
            let found = rules.sentence_end.captures(rest);
            let end = found.and_then(|groups| groups.iter().skip(1).flatten().next());
            let sentence;
            (sentence, rest) = rest.split_at(end.map_or(rest.len(), |end| end.end()));
            let tokens = rules.token.find_iter(sentence).map(|token| token.as_str());
            results.values().append_value(tokens.filter(|own| rules.word.is_match(own)).map(Some));
        }
        results.append(texts.get(row).is_some());
    }
    Ok(Arc::new(results.finish()))
}

//! Compares two SQL texts, ignoring white space, comments, the case of names and the kind of
//! quotes. The case of a literal is significant.

use delta_syntax::{Token, code};

use crate::dataset::short_hash;

/// For SQL with at most this many quoted tokens, [`has_hash_of_format_1`] tries double quotes on
/// every subset of those tokens. With more, it changes all quotes of one kind together.
const MAX_SINGLY_REQUOTED: usize = 10;

fn content(token: &Token) -> String {
    token.unquoted().replace("\\'", "'").replace("\\\"", "\"")
}

pub(crate) fn is_same_sql(left: &str, right: &str) -> bool {
    // A token in double quotes may be a string or a name.
    let may_be_text = |token: &Token| token.text.starts_with(['\'', '"']);
    let may_be_name = |token: &Token| !token.text.starts_with('\'');
    let left = code(left);
    let right = code(right);
    left.len() == right.len()
        && left.iter().zip(&right).all(|(left, right)| {
            if may_be_text(left) && may_be_text(right) {
                return content(left) == content(right);
            }
            may_be_name(left)
                && may_be_name(right)
                && content(left).to_lowercase() == content(right).to_lowercase()
        })
}

/// Returns whether `hash`, as stored by `pipeline.format` 1, is the hash of `sql`, or of `sql` with
/// some of its quotes changed to double quotes. Format 1 hashed the tokens in lower case, including
/// their quotes.
pub(crate) fn has_hash_of_format_1(sql: &str, hash: &str) -> bool {
    let tokens = code(sql);
    let quoted: Vec<_> =
        (0..tokens.len()).filter(|at| tokens[*at].text.starts_with(['\'', '`'])).collect();
    let matches = |had_double_quotes: &dyn Fn(usize, &Token) -> bool| {
        let mut words: Vec<_> = tokens.iter().map(|token| token.text.to_lowercase()).collect();
        for (number, at) in quoted.iter().enumerate() {
            if had_double_quotes(number, &tokens[*at]) {
                words[*at] =
                    format!("\"{}\"", content(&tokens[*at]).replace('"', "\"\"")).to_lowercase();
            }
        }
        short_hash(&words.join(" ")) == hash
    };
    if quoted.len() <= MAX_SINGLY_REQUOTED {
        return (0..1_u32 << quoted.len())
            .any(|set| matches(&|number, _| (set >> number) & 1 == 1));
    }
    ["", "'", "`", "'`"].iter().any(|quotes| matches(&|_, token| quotes.contains(&token.text[..1])))
}

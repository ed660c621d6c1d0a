//! Whether two pieces of SQL say the same. White space, comments, the case of names and the choice of
//! quotes do not count. The case of a literal does.

use delta_engine::Piece;

use super::cursor::{Cursor, unquoted};
use crate::dataset::short_hash;

/// With more quoted parts than this, only requoting all of one kind is recognised in format 1.
const MAX_SINGLY_REQUOTED: usize = 10;

fn content(piece: &Piece) -> String {
    unquoted(piece).replace("\\'", "'").replace("\\\"", "\"")
}

pub(crate) fn is_same_sql(left: &str, right: &str) -> bool {
    // Double quotes may be around either.
    let may_be_text = |piece: &Piece| piece.text.starts_with(['\'', '"']);
    let may_be_name = |piece: &Piece| !piece.text.starts_with('\'');
    let (left, right) = (Cursor::new(left).pieces, Cursor::new(right).pieces);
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

/// Whether format 1 gave this hash to the SQL, or to the SQL with double quotes in place of others.
/// It hashed the pieces in lower case, with their quotes.
pub(crate) fn has_hash_of_format_1(sql: &str, hash: &str) -> bool {
    let pieces = Cursor::new(sql).pieces;
    let quoted: Vec<_> =
        (0..pieces.len()).filter(|at| pieces[*at].text.starts_with(['\'', '`'])).collect();
    let matches = |had_double_quotes: &dyn Fn(usize, &Piece) -> bool| {
        let mut words: Vec<_> = pieces.iter().map(|piece| piece.text.to_lowercase()).collect();
        for (number, at) in quoted.iter().enumerate() {
            if had_double_quotes(number, &pieces[*at]) {
                words[*at] =
                    format!("\"{}\"", content(&pieces[*at]).replace('"', "\"\"")).to_lowercase();
            }
        }
        short_hash(&words.join(" ")) == hash
    };
    if quoted.len() <= MAX_SINGLY_REQUOTED {
        return (0..1_u32 << quoted.len())
            .any(|set| matches(&|number, _| (set >> number) & 1 == 1));
    }
    ["", "'", "`", "'`"].iter().any(|quotes| matches(&|_, piece| quotes.contains(&piece.text[..1])))
}

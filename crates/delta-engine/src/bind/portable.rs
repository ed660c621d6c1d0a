//! Rejects expressions that Spark cannot evaluate before they are stored in a table's log, where
//! they would stop Spark from writing to the table.

use delta_error::{Error, Result};
use delta_syntax::ast::{Call, Expr, ExprKind, Literal, Visitor, walk_expr};
use delta_syntax::{code, parse_stored_expr};

/// The functions that Spark allows in both constraints and generated columns.
const FUNCTIONS: &str = "\
    abs acos acosh add_months aggregate array array_append array_compact array_contains array_distinct \
    array_except array_insert array_intersect array_join array_max array_min array_position array_prepend \
    array_remove array_repeat array_size array_sort array_union arrays_overlap arrays_zip ascii asin asinh \
    atan atan2 atanh base64 bigint bin bit_count bit_length boolean bround cardinality cbrt ceil ceiling char \
    char_length character_length chr coalesce concat concat_ws contains conv cos cosh cot crc32 date date_add \
    date_format date_part date_sub date_trunc dateadd datediff day dayofmonth dayofweek dayofyear degrees double \
    e element_at elt endswith exists exp expm1 factorial filter find_in_set flatten float floor forall \
    format_number format_string from_unixtime from_utc_timestamp get_json_object greatest hash hex hour hypot if \
    ifnull initcap instr int isnan isnotnull isnull last_day lcase least left len length levenshtein ln locate log \
    log10 log1p log2 lower lpad ltrim make_date make_timestamp map map_concat map_entries map_from_arrays \
    map_from_entries map_keys map_values md5 minute mod month months_between named_struct nanvl negative \
    next_day nullif nvl nvl2 octet_length overlay parse_url pi pmod position positive pow power printf quarter \
    radians regexp_extract regexp_like regexp_replace repeat replace reverse right rint round rpad rtrim second \
    sequence sha sha1 sha2 shiftleft shiftright shiftrightunsigned sign signum sin sinh size slice sort_array \
    soundex space split sqrt startswith str_to_map string struct substr substring substring_index tan tanh \
    timestamp to_date to_timestamp to_utc_timestamp transform translate trim trunc try_add try_divide \
    try_multiply try_subtract typeof ucase unbase64 unhex unix_timestamp upper weekday weekofyear xxhash64 year";

/// The functions for the current time, which are allowed everywhere but in generated columns.
const CURRENT_TIME_FUNCTIONS: &str = "current_date current_timestamp now";

/// The last words of the names of types that Spark lacks, or does not allow in a cast.
const FOREIGN_TYPES: [&str; 7] =
    ["BOOL", "CHAR", "PRECISION", "TEXT", "TIMESTAMPTZ", "VARCHAR", "ZONE"];

/// Fails if Spark would not allow `sql`, an expression in the form that the log stores. With
/// `is_generated`, the expression is a generated column's and must not read the current time.
pub(crate) fn check_portable(sql: &str, is_generated: bool) -> Result<()> {
    Checker { sql, is_generated }.expr(&parse_stored_expr(sql)?)
}

struct Checker<'a> {
    sql: &'a str,
    is_generated: bool,
}

impl Visitor<'_> for Checker<'_> {
    fn expr(&mut self, expr: &Expr) -> Result<()> {
        let text = self.sql.get(expr.span.start..expr.span.end).unwrap_or_default();
        if self.is_portable(expr, text) {
            return walk_expr(self, expr);
        }
        Err(Error::invalid(format!(
            "`{text}` cannot be part of a {}, because Spark does not allow it there and could no longer write to the table",
            if self.is_generated { "generated column" } else { "constraint or default" }
        ))
        .about(text))
    }
}

fn is_among(names: &str, name: &str) -> bool {
    names.split(' ').any(|known| known.eq_ignore_ascii_case(name))
}

impl Checker<'_> {
    /// Returns whether Spark allows the outermost part of `expr`, which is written as `text`.
    fn is_portable(&self, expr: &Expr, text: &str) -> bool {
        match &expr.kind {
            // The parser also makes calls of forms that Spark lacks, so the text decides.
            ExprKind::Call(call) => match &code(text)[..] {
                [name, bracket, ..] if bracket.text == "(" => self.allows(name.content(), call),
                _ => false,
            },
            ExprKind::Cast(..) | ExprKind::TryCast(..) => {
                let tokens = code(text);
                let last = tokens.iter().rfind(|token| token.text != ")");
                !last.is_some_and(|word| word.is_any(&FOREIGN_TYPES))
            }
            ExprKind::Literal(Literal::Typed(..)) => {
                !code(text).iter().any(|word| word.is_any(&FOREIGN_TYPES))
            }
            ExprKind::Name(_) => !(self.is_generated && is_among(CURRENT_TIME_FUNCTIONS, text)),
            ExprKind::Literal(_)
            | ExprKind::Field(..)
            | ExprKind::Subscript(..)
            | ExprKind::Unary(..)
            | ExprKind::Binary(..)
            | ExprKind::Is(..)
            | ExprKind::Between(_)
            | ExprKind::InList(..)
            | ExprKind::Like(_)
            | ExprKind::Case(_)
            | ExprKind::Extract(..)
            | ExprKind::Struct(_)
            | ExprKind::Lambda(..) => true,
            _ => false,
        }
    }

    fn allows(&self, name: &str, call: &Call) -> bool {
        let arguments = &call.arguments;
        let is_text = |index: usize| {
            let kind = arguments.get(index).map(|argument| &argument.value.kind);
            matches!(kind, Some(ExprKind::Literal(Literal::Text(_))))
        };
        // These functions have forms here that Spark lacks.
        let is_sparks_form = match name.to_lowercase().as_str() {
            "trunc" => is_text(1),
            "regexp_like" => arguments.len() == 2,
            "regexp_replace" => !is_text(3),
            "array_sort" => !is_text(1),
            "unix_timestamp" => !self.is_generated || !arguments.is_empty(),
            _ => true,
        };
        let reads_time = is_among(CURRENT_TIME_FUNCTIONS, name);
        is_sparks_form && (is_among(FUNCTIONS, name) || (reads_time && !self.is_generated))
    }
}

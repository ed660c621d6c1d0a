//! Rejects expressions that Spark cannot evaluate before they are stored in a table's log, where
//! they would stop Spark from writing to the table.

use delta_error::{Error, Result};
use delta_syntax::ast::{BinaryOperator, Call, Expr, ExprKind, Literal, Visitor, walk_expr};
use delta_syntax::{code, parse_stored_expr};

/// The scalar functions of Spark whose result depends only on their arguments and the time zone.
const FUNCTIONS: &str = "\
    abs acos acosh add_months aes_decrypt aggregate array array_append array_compact array_contains \
    array_distinct array_except array_insert array_intersect array_join array_max array_min array_position \
    array_prepend array_remove array_repeat array_size array_sort array_union arrays_overlap arrays_zip ascii \
    asin asinh assert_true atan atan2 atanh base64 bigint bin binary bit_count bit_get bit_length \
    bitmap_bit_position bitmap_bucket_number bitmap_count boolean bround btrim cardinality cbrt ceil ceiling \
    char char_length character_length chr coalesce collate collation concat concat_ws contains conv \
    convert_timezone cos cosh cot crc32 csc date date_add date_diff date_format date_from_unix_date date_part \
    date_sub date_trunc dateadd datediff datepart day dayname dayofmonth dayofweek dayofyear decimal decode \
    degrees double e element_at elt encode endswith equal_null exists exp expm1 extract factorial filter \
    find_in_set flatten float floor forall format_number format_string from_csv from_json from_unixtime \
    from_utc_timestamp from_xml get get_json_object getbit greatest hash hex hour hypot if ifnull ilike \
    initcap instr int is_valid_utf8 is_variant_null isnan isnotnull isnull json_array_length json_object_keys \
    last_day lcase least left len length levenshtein like ln locate log log10 log1p log2 lower lpad ltrim \
    luhn_check make_date make_dt_interval make_interval make_time make_timestamp make_timestamp_ltz \
    make_timestamp_ntz make_valid_utf8 make_ym_interval map map_concat map_contains_key map_entries map_filter \
    map_from_arrays map_from_entries map_keys map_values map_zip_with mask md5 minute mod month monthname \
    months_between named_struct nanvl negative next_day nullif nullifzero nvl nvl2 octet_length overlay \
    parse_json parse_url pi pmod position positive pow power printf quarter quote radians raise_error reduce \
    regexp regexp_count regexp_extract regexp_extract_all regexp_instr regexp_like regexp_replace \
    regexp_substr repeat replace reverse right rint rlike round rpad rtrim schema_of_csv schema_of_json \
    schema_of_variant schema_of_xml sec second sentences sequence sha sha1 sha2 shiftleft shiftright \
    shiftrightunsigned sign signum sin sinh size slice smallint sort_array soundex space split split_part sqrt \
    st_asbinary st_geogfromwkb st_geomfromwkb st_setsrid st_srid startswith str_to_map string struct substr \
    substring substring_index tan tanh time_diff time_trunc timestamp timestamp_micros timestamp_millis \
    timestamp_seconds timestampadd timestampdiff tinyint to_binary to_char to_csv to_date to_json to_number \
    to_time to_timestamp to_timestamp_ltz to_timestamp_ntz to_unix_timestamp to_utc_timestamp to_varchar \
    to_variant_object to_xml transform transform_keys transform_values translate trim trunc try_add \
    try_aes_decrypt try_divide try_element_at try_make_interval try_make_timestamp try_make_timestamp_ltz \
    try_make_timestamp_ntz try_mod try_multiply try_parse_json try_parse_url try_subtract try_to_binary \
    try_to_date try_to_number try_to_time try_to_timestamp try_url_decode try_validate_utf8 try_variant_get \
    typeof ucase unbase64 unhex unix_date unix_micros unix_millis unix_seconds unix_timestamp upper url_decode \
    url_encode validate_utf8 variant_get weekday weekofyear width_bucket xpath xpath_boolean xpath_double \
    xpath_float xpath_int xpath_long xpath_number xpath_short xpath_string xxhash64 year zeroifnull zip_with";

/// The functions for the current time, which are allowed everywhere but in generated columns.
const CURRENT_TIME_FUNCTIONS: &str = "curdate current_date current_timestamp localtimestamp now";

/// The last words of the names of types that Spark lacks, or does not allow in a cast.
const FOREIGN_TYPES: [&str; 7] =
    ["BOOL", "CHAR", "PRECISION", "TEXT", "TIMESTAMPTZ", "VARCHAR", "ZONE"];

/// The fields of `extract` that Spark lacks.
const FOREIGN_FIELDS: &str =
    "epoch isodow isoyear microsecond microseconds millisecond milliseconds ms us";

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
            _ if text.starts_with('{') => false,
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
            // SIMILAR TO and operators such as `~` are patterns too.
            ExprKind::Like(like) => {
                let rest = self.sql.get(like.value.span.end..expr.span.end).unwrap_or_default();
                let operator =
                    code(rest).into_iter().find(|token| !token.is_any(&[")", "NOT", "!"]));
                operator.is_some_and(|word| word.is_any(&["LIKE", "ILIKE", "RLIKE", "REGEXP"]))
            }
            ExprKind::Extract(field, _) => !is_among(FOREIGN_FIELDS, &field.value),
            ExprKind::Binary(left, BinaryOperator::BitwiseXor, right) => {
                let between = self.sql.get(left.span.end..right.span.start).unwrap_or_default();
                between.contains('^')
            }
            ExprKind::Literal(Literal::Text(value)) => !delta_spark::has_old_regex(value),
            ExprKind::Name(_) if text.starts_with("0x") => false,
            ExprKind::Name(_) => !(self.is_generated && is_among(CURRENT_TIME_FUNCTIONS, text)),
            ExprKind::Literal(_)
            | ExprKind::Field(..)
            | ExprKind::Subscript(..)
            | ExprKind::Path(..)
            | ExprKind::Unary(..)
            | ExprKind::Binary(..)
            | ExprKind::Is(..)
            | ExprKind::Between(_)
            | ExprKind::InList(..)
            | ExprKind::Case(_)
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
        let has_text = |index: usize, choices: &str| {
            let kind = arguments.get(index).map(|argument| &argument.value.kind);
            matches!(kind, Some(ExprKind::Literal(Literal::Text(text))) if is_among(choices, text))
        };
        // These functions have forms here that Spark lacks.
        let is_sparks_form = match name.to_lowercase().as_str() {
            "greatest" | "least" => arguments.len() > 1,
            "trunc" => is_text(1),
            "regexp_like" | "array_position" => arguments.len() == 2,
            "to_date" | "to_timestamp" => arguments.len() <= 2,
            "date_part" | "datepart" => !has_text(0, FOREIGN_FIELDS),
            "decode" | "encode" => arguments.len() != 2 || !has_text(1, "base64 hex"),
            "regexp_replace" => !is_text(3),
            "array_sort" => !is_text(1),
            "unix_timestamp" => !self.is_generated || !arguments.is_empty(),
            _ => true,
        };
        let reads_time = is_among(CURRENT_TIME_FUNCTIONS, name);
        is_sparks_form && (is_among(FUNCTIONS, name) || (reads_time && !self.is_generated))
    }
}

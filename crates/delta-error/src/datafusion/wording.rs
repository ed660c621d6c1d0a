//! Rewords the messages of DataFusion, Arrow and Parquet for someone who knows only SQL.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::class::ErrorClass;
use crate::error::{Error, Place};
use crate::prefixes::without_prefixes;

type Pattern = LazyLock<Option<Regex>>;

/// Matches Arrow type names. Quoted text is matched too, so that a type name inside quotes is left
/// unchanged.
static TYPES: Pattern = LazyLock::new(|| {
    Regex::new(
        r#"'[^'\n]*'|`[^`]*`|\b(?<name>Timestamp\([^()]*\)|(?:Interval|Duration|Time32|Time64)\(\w+\)|(?:Large)?List\(|Struct\(|Map\(|(?:U?Int|Float|Decimal|Date)\d+\b|(?:Large)?Utf8(?:View)?\b|Boolean\b|Binary\b|Null\b)"#,
    )
    .ok()
});

/// Matches DataFusion's message for a call that fits none of a function's signatures.
static MISMATCH: Pattern = LazyLock::new(|| {
    Regex::new(
        r"No function matches the given name and argument types '_*(?<name>\w+)\((?<types>.*?)\)'\.",
    )
    .ok()
});

/// Matches the start of that message if the function has one signature, with another number of
/// arguments.
static ARGUMENT_COUNT: Pattern = LazyLock::new(|| {
    Regex::new(r"^(?:Error during planning: )?(?:The f|F)unction '\w+' expect(?:s|ed) \d+ arguments but received").ok()
});

/// Rewordings of common errors: a pattern for DataFusion's message, the replacement, and the error
/// class. A group called `name` captures the identifier that the error is about.
const KNOWN_MESSAGES: &[(&str, &str, ErrorClass)] = &[
    (
        r"^Physical plan does not support logical expression WindowFunction.*",
        "a window function cannot stand here. To filter by one, use QUALIFY",
        ErrorClass::UnsupportedFeature,
    ),
    (
        r"^Binary operator 'Colon'.*",
        "a path after `:` is not supported. A variable needs a space before it",
        ErrorClass::UnsupportedFeature,
    ),
    (
        r#"^Column in (\w+) must be in GROUP BY.*?column "(?<name>.*?)" must appear.*"#,
        "the column `$name` in $1 is neither grouped nor aggregated. Put it in an aggregate, or in GROUP BY. GROUP BY ALL groups by all that is selected",
        ErrorClass::MissingAggregation,
    ),
    (
        r"^Cannot coerce arithmetic expression (.*) to valid types",
        "$1 cannot be computed. CAST one side",
        ErrorClass::DatatypeMismatch,
    ),
    (
        r"^Cannot create filter with non-boolean predicate '.*' returning (.*)",
        "a condition must be BOOLEAN, not $1. Compare it with something",
        ErrorClass::DatatypeMismatch,
    ),
    (
        r"^Too many columns! The subquery should only return one column.*",
        "this subquery must return one column. `(a, b) IN (..)` works only as a term of WHERE",
        ErrorClass::InvalidSubqueryExpression,
    ),
    (
        r"^Field (?<name>.*) not found in struct",
        "the struct has no field `$name`",
        ErrorClass::FieldNotFound,
    ),
    (
        r"^Ambiguous reference to unqualified field (?<name>.*)",
        "the column `$name` is ambiguous. Put its table's name or alias in front",
        ErrorClass::AmbiguousReference,
    ),
    (
        r"^Schema contains duplicate qualified field name (?<name>.*)",
        "`$name` is there twice. Give each table and column a name of its own with AS",
        ErrorClass::ColumnAlreadyExists,
    ),
    (
        r"^Invalid function '(?<name>row_number|rank|dense_rank|percent_rank|cume_dist|ntile|lag|lead)'.*",
        "the function `$name` needs OVER (ORDER BY ..)",
        ErrorClass::WindowFunctionWithoutOverClause,
    ),
    (
        r"^Order by column out of bounds, specified: (\d+), max: (\d+)",
        "ORDER BY $1 names no column, since there are only $2",
        ErrorClass::OrderByPosOutOfRange,
    ),
    (
        r"^Scalar subquery returned more than one row",
        "a subquery that stands for one value has more than one row. Narrow it, or use an aggregate such as max",
        ErrorClass::ScalarSubqueryTooManyRows,
    ),
    (
        r"^(UNION|EXCEPT|INTERSECT) queries have different number of columns.*",
        "the two sides of $1 must have the same number of columns",
        ErrorClass::NumColumnsMismatch,
    ),
    (
        r"^Cannot find column with position (\d+) in SELECT clause. Valid columns: 1 to (\d+)",
        "GROUP BY $1 names no column, since there are only $2",
        ErrorClass::GroupByPosOutOfRange,
    ),
    (
        r"^Aggregate function calls cannot be nested.*",
        "an aggregate cannot stand inside of another. Compute the inner one in a subquery",
        ErrorClass::NestedAggregateFunction,
    ),
    (
        r"^Aggregate functions are not allowed in the WHERE clause.*",
        "an aggregate cannot stand in WHERE. Use HAVING",
        ErrorClass::InvalidWhereCondition,
    ),
    (
        r"^Physical plan does not support logical expression AggregateFunction.*",
        "an aggregate cannot stand in GROUP BY, or in the condition of a join. Compute it in a subquery",
        ErrorClass::GroupByAggregate,
    ),
    (
        r"^HAVING clause references: .*",
        "HAVING has a column that is neither grouped nor aggregated. Put it in an aggregate, or in GROUP BY",
        ErrorClass::MissingAggregation,
    ),
    (
        r"^(LIMIT|OFFSET) must be >= ?0, '(.*)' was provided",
        "$1 cannot be negative, and is $2",
        ErrorClass::InvalidLimitLikeExpression,
    ),
    (
        r"^Invalid qualifier (?<name>.*)",
        "`$name.*` names no table or struct of the query",
        ErrorClass::CannotResolveStarExpand,
    ),
    (
        r"^Source table contains (\d+) columns but only (\d+) names given.*",
        "the number of names in the alias is $2, and the number of columns is $1",
        ErrorClass::AssignmentArityMismatch,
    ),
    (
        r#"^WITH query name "(?<name>.*)" specified more than once"#,
        "WITH defines `$name` twice",
        ErrorClass::DuplicatedCteNames,
    ),
    (
        r"^Substring without for/from is not valid.*",
        "the function `substring` needs a position after the text",
        ErrorClass::WrongNumArgs,
    ),
    (r"^map key cannot be null", "the key of a map cannot be NULL", ErrorClass::NullMapKey),
    (
        r#"^Found unmasked nulls for non-nullable StructArray field "key""#,
        "the key of a map cannot be NULL",
        ErrorClass::NullMapKey,
    ),
    (
        r"^map key must be unique, duplicate key found: (.*)",
        "the map would have the key $1 twice",
        ErrorClass::DuplicatedMapKey,
    ),
    (
        r"^regex parse error:.*error: (.*)",
        "the regular expression is not valid: $1",
        ErrorClass::InvalidParameterValue,
    ),
    (
        r"^failed to call 'regex_match_dyn_scalar.*\nerror: ([^\n]*).*",
        "the regular expression is not valid: $1",
        ErrorClass::InvalidParameterValue,
    ),
];

fn known_error(message: &str) -> Option<Error> {
    KNOWN_MESSAGES.iter().find_map(|(theirs, ours, class)| {
        // Compiling a regex is slow, so first test the pattern's literal prefix.
        let start = theirs[1..].split(|sign: char| "('.".contains(sign)).next()?;
        let pattern =
            message.starts_with(start).then(|| Regex::new(&format!("(?s){theirs}")).ok())??;
        let name = pattern.captures(message)?.name("name");
        let error = Error::new(*class, with_sql_types(&pattern.replace(message, *ours)));
        Some(match name {
            Some(name) if *class == ErrorClass::WindowFunctionWithoutOverClause => {
                error.at(Place::Function(name.as_str().to_owned()))
            }
            Some(name) => error.about(name.as_str()),
            None => error,
        })
    })
}

fn sql_type(arrow: &str) -> &'static str {
    let names = [
        ("Int8", "TINYINT"),
        ("Int16", "SMALLINT"),
        ("Int32", "INT"),
        ("Int64", "BIGINT"),
        ("Float64", "DOUBLE"),
        ("Float", "FLOAT"),
        ("Decimal", "DECIMAL"),
        ("Date", "DATE"),
        ("Utf8", "STRING"),
        ("\"", "TIMESTAMP"),
        ("Timestamp", "TIMESTAMP_NTZ"),
        ("Time", "TIME"),
        ("List", "ARRAY("),
        ("Struct", "STRUCT("),
        ("Map", "MAP("),
        ("Boolean", "BOOLEAN"),
        ("Binary", "BINARY"),
        ("Null", "NULL"),
    ];
    names.iter().find(|(part, _)| arrow.contains(part)).map_or("INTERVAL", |(_, name)| name)
}

/// Converts a DataFusion, Arrow or Parquet message to an error in SQL terms. The error has the
/// class `class`, unless the message matches one of [`KNOWN_MESSAGES`].
pub(super) fn in_sql_terms(class: ErrorClass, message: &str) -> Error {
    let message = without_prefixes(message);
    known_error(&message).unwrap_or_else(|| Error::new(class, with_sql_types(&message)))
}

/// Replaces Arrow type names with SQL type names.
fn with_sql_types(message: &str) -> String {
    let message = message.replace(", field: 'element'", "");
    let Some(types) = TYPES.as_ref() else { return message };
    let named = |found: &Captures| {
        found.name("name").map_or(&found[0], |name| sql_type(name.as_str())).to_owned()
    };
    types.replace_all(&message, named).into_owned()
}

/// Returns a short error if the message says that a call fits none of its function's signatures.
pub(super) fn signature_mismatch(message: &str) -> Option<Error> {
    let found = MISMATCH.as_ref()?.captures(message)?;
    let name = &found["name"];
    let is_miscounted = ARGUMENT_COUNT.as_ref().is_some_and(|count| count.is_match(message));
    let error = match &found["types"] {
        "" => {
            Error::new(ErrorClass::WrongNumArgs, format!("the function `{name}` needs arguments"))
        }
        types => Error::new(
            if is_miscounted { ErrorClass::WrongNumArgs } else { ErrorClass::DatatypeMismatch },
            format!(
                "the function `{name}` does not take ({}). Check its arguments, or CAST them",
                with_sql_types(types)
            ),
        ),
    };
    Some(error.at(Place::Function(name.to_owned())))
}

/// Rewords the memory pool's out-of-memory message, which names the operator that needed memory.
pub(super) fn out_of_memory(message: &str) -> String {
    let operators = [
        ("Join", "a join"),
        ("Sort", "a sort"),
        ("TopK", "a sort"),
        ("Agg", "an aggregate"),
        ("GROUP BY", "an aggregate"),
        ("Window", "a window"),
        ("Delta", "the write"),
    ];
    let operator = operators.iter().find(|(part, _)| message.contains(part));
    format!(
        "out of memory: {} needs more than the memory limit allows. Raise --memory-limit, or select fewer rows or columns",
        operator.map_or("the statement", |(_, operator)| operator)
    )
}

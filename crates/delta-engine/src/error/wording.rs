//! Rewords the messages of DataFusion, Arrow and Parquet for someone who knows only SQL.

use std::sync::LazyLock;

use regex::{Captures, Regex};

type Pattern = LazyLock<Option<Regex>>;

static LAYERS: Pattern = LazyLock::new(|| {
    Regex::new(
        r"(?:External(?: error)?|Error during planning|This feature is not implemented|(?:Arrow|Parquet(?: argument)?|Execution|Internal|Invalid argument|Schema|Compute|Cast|Parser|Object Store|IO) error|Generic \w+ error): |\.?\s*This issue was likely caused by a bug in DataFusion(?s:.*)",
    )
    .ok()
});

/// Quoted data comes first, so that it is left as it is.
static TYPES: Pattern = LazyLock::new(|| {
    Regex::new(
        r#"'[^'\n]*'|`[^`]*`|\b(?<name>Timestamp\([^()]*\)|(?:Interval|Duration|Time32|Time64)\(\w+\)|(?:Large)?List\(|Struct\(|Map\(|(?:U?Int|Float|Decimal|Date)\d+\b|(?:Large)?Utf8(?:View)?\b|Boolean\b|Binary\b|Null\b)"#,
    )
    .ok()
});

static MISMATCH: Pattern = LazyLock::new(|| {
    Regex::new(
        r"No function matches the given name and argument types '_*(?<name>\w+)\((?<types>.*?)\)'\.",
    )
    .ok()
});

/// The mistakes that are made most often, each as DataFusion puts it and in plain words.
const PLAINER: &[(&str, &str)] = &[
    (
        r"^Physical plan does not support logical expression WindowFunction.*",
        "a window function cannot stand here. To filter by one, use QUALIFY",
    ),
    (
        r"^Binary operator 'Colon'.*",
        "a path after `:` is not supported. A variable needs a space before it",
    ),
    (
        r#"^Column in (\w+) must be in GROUP BY.*?column "(.*?)" must appear.*"#,
        "the column `$2` in $1 is neither grouped nor aggregated. Put it in an aggregate, or in GROUP BY. GROUP BY ALL groups by all that is selected",
    ),
    (
        r"^Cannot coerce arithmetic expression (.*) to valid types",
        "$1 cannot be computed. CAST one side",
    ),
    (
        r"^Cannot create filter with non-boolean predicate '.*' returning (.*)",
        "a condition must be BOOLEAN, not $1. Compare it with something",
    ),
    (
        r"^Too many columns! The subquery should only return one column.*",
        "this subquery must return one column. `(a, b) IN (..)` works only as a term of WHERE",
    ),
    (r"^Field (.*) not found in struct", "the struct has no field `$1`"),
    (
        r"^Ambiguous reference to unqualified field (.*)",
        "the column `$1` is ambiguous. Put its table's name or alias in front",
    ),
    (
        r"^Schema contains duplicate qualified field name (.*)",
        "`$1` is there twice. Give each table and column a name of its own with AS",
    ),
    (
        r"^Invalid function '(row_number|rank|dense_rank|percent_rank|cume_dist|ntile|lag|lead)'.*",
        "the function `$1` needs OVER (ORDER BY ..)",
    ),
    (
        r"^Order by column out of bounds, specified: (\d+), max: (\d+)",
        "ORDER BY $1 names no column, since there are only $2",
    ),
    (r"^regex parse error:.*error: (.*)", "the regular expression is not valid: $1"),
    (
        r"^failed to call 'regex_match_dyn_scalar.*\nerror: ([^\n]*).*",
        "the regular expression is not valid: $1",
    ),
];

fn plainer(message: &str) -> Option<String> {
    PLAINER.iter().find_map(|(theirs, ours)| {
        let start = theirs[1..].split(|sign: char| "('.".contains(sign)).next()?;
        let pattern =
            message.starts_with(start).then(|| Regex::new(&format!("(?s){theirs}")).ok())??;
        pattern.is_match(message).then(|| pattern.replace(message, *ours).into_owned())
    })
}

pub(super) fn without_layers(message: &str) -> String {
    LAYERS.as_ref().map_or(message.into(), |layers| layers.replace_all(message, "")).into_owned()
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

pub(super) fn in_sql_terms(message: &str) -> String {
    let message = without_layers(message);
    let message = plainer(&message).unwrap_or(message);
    let message = message.replace(", field: 'element'", "");
    let Some(types) = TYPES.as_ref() else { return message };
    let named = |found: &Captures| {
        found.name("name").map_or(&found[0], |name| sql_type(name.as_str())).to_owned()
    };
    types.replace_all(&message, named).into_owned()
}

/// A short form of a call's failure to fit its function, if that is what the message says.
pub(super) fn mismatch(message: &str) -> Option<String> {
    let found = MISMATCH.as_ref()?.captures(message)?;
    Some(match &found["types"] {
        "" => format!("the function `{}` needs arguments", &found["name"]),
        types => format!(
            "the function `{}` does not take ({types}). Check its arguments, or CAST them",
            &found["name"]
        ),
    })
}

pub(super) fn out_of_memory(message: &str) -> String {
    let operators = [
        ("Join", "a join"),
        ("Sort", "a sort"),
        ("TopK", "a sort"),
        ("Agg", "an aggregate"),
        ("Delta", "the write"),
    ];
    let operator = operators.iter().find(|(part, _)| message.contains(part));
    format!(
        "out of memory: {} needs more than the memory limit allows. Raise --memory-limit, or select fewer rows or columns",
        operator.map_or("the statement", |(_, operator)| operator)
    )
}

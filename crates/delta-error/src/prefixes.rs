//! Strips the prefixes and boilerplate that DataFusion, Arrow, Parquet and `object_store` add to an
//! error message.

use std::sync::LazyLock;

use regex::Regex;

static PREFIXES: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(
        r"(?:External(?: error)?|Error during planning|This feature is not implemented|(?:Arrow|Parquet(?: argument)?|Execution|Internal|Invalid argument|Schema|Compute|Cast|Parser|Object Store|IO) error|Generic \w+ error): |\.?\s*This issue was likely caused by a bug in DataFusion(?s:.*)",
    )
    .ok()
});

pub(crate) fn without_prefixes(message: &str) -> String {
    PREFIXES
        .as_ref()
        .map_or(message.into(), |prefixes| prefixes.replace_all(message, ""))
        .into_owned()
}

//! The reader options of Spark and Databricks that have no effect here, or are refused.

use delta_error::{Error, Result};

/// The options that only tune how Spark or Databricks finds and reads files.
const TUNING: &[&str] = &[
    "backfillInterval",
    "fetchParallelism",
    "inputBufferSize",
    "maxBytesPerTrigger",
    "maxCharsPerColumn",
    "maxColumns",
    "maxFilesPerTrigger",
    "samplingRatio",
    "schemaLocation",
    "useIncrementalListing",
    "useManagedFileEvents",
    "useNotifications",
    "validateOptions",
];

/// The options that change results, each with the one value that holds here.
const FIXED: &[(&str, &str)] = &[
    ("allowBackslashEscapingAnyCharacter", "false"),
    ("allowComments", "false"),
    ("allowNonNumericNumbers", "true"),
    ("allowNumericLeadingZeros", "false"),
    ("allowOverwrites", "false"),
    ("allowSingleQuotes", "false"),
    ("allowUnquotedControlChars", "false"),
    ("allowUnquotedFieldNames", "false"),
    ("datetimeRebaseMode", "CORRECTED"),
    ("dropFieldIfAllNull", "false"),
    ("emptyValue", ""),
    ("ignoreCorruptFiles", "false"),
    ("ignoreMissingFiles", "false"),
    ("includeExistingFiles", "true"),
    ("inferTimestamp", "true"),
    ("int96RebaseMode", "CORRECTED"),
    ("nanValue", "NaN"),
    ("negativeInf", "-Inf"),
    ("positiveInf", "Inf"),
    ("preferDate", "true"),
    ("primitivesAsString", "false"),
    ("readerCaseSensitive", "false"),
    ("useStrictGlobber", "true"),
];

/// The options that are refused with any value, each with the way out.
const REFUSED: &[(&str, &str)] = &[
    ("badRecordsPath", "Give `rescuedDataColumn` to keep the values that do not fit"),
    ("columnNameOfCorruptRecord", "Give `rescuedDataColumn` to keep the values that do not fit"),
    ("enforceSchema", "`schema` is matched by name if the header has any of its names"),
    ("partitionColumns", "Every folder named key=value gives a column"),
    ("prefersDecimal", "Give the types in `schemaHints`"),
    ("singleVariantColumn", "Select to_variant_object(struct(*))"),
    ("timeZone", "SET TIME ZONE before the statement"),
    ("unescapedQuoteHandling", "With quote => '', quotes are ordinary characters"),
];

/// Returns whether an option changes nothing here. Fails if it would in Spark, and cannot here.
pub(crate) fn has_no_effect(key: &str, value: &str) -> Result<bool> {
    let is_key = |(known, _): &&(&str, &str)| known.eq_ignore_ascii_case(key);
    if let Some((key, advice)) = REFUSED.iter().find(is_key) {
        return Err(Error::unsupported(format!("the option `{key}`"))
            .with_advice(advice)
            .about(key));
    }
    match FIXED.iter().find(is_key) {
        Some((_, only)) if only.eq_ignore_ascii_case(value) => Ok(true),
        Some((key, only)) => Err(Error::unsupported(format!("the option `{key}` as '{value}'"))
            .with_advice(&format!("It is always '{only}'"))
            .about(key)),
        None => Ok(TUNING.iter().any(|known| known.eq_ignore_ascii_case(key))),
    }
}

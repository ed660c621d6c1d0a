//! The options of `read_files` and of COPY INTO's FORMAT_OPTIONS.

use std::sync::Arc;

use delta_error::{Error, ErrorClass, Result, suggestion};
use delta_log::{DataType, Field, same_name};
use delta_syntax::{FileFormat, parse_columns};

use crate::charset::Charset;
use crate::inferred_type::type_of;
use crate::separator::Separator;
use crate::spark_options::has_no_effect;
use crate::values::{BinaryFormat, DateOrder, DecimalMark, Pattern, Style};

const CSV_OPTIONS: [&str; 15] = [
    "allowShortRows",
    "comment",
    "delimiter",
    "escape",
    "escapeFormulas",
    "header",
    "ignoreLeadingWhiteSpace",
    "ignoreTrailingWhiteSpace",
    "locale",
    "nullValue",
    "quote",
    "sep",
    "skipEmptyRows",
    "skipRows",
    "inferSchema",
];
const TEXT_OPTIONS: [&str; 10] = [
    "binaryFormat",
    "charset",
    "dateFormat",
    "encoding",
    "inferColumnTypes",
    "lineSep",
    "mode",
    "multiLine",
    "timestampFormat",
    "timestampNTZFormat",
];
const OTHER_OPTIONS: [&str; 11] = [
    "fileNamePattern",
    "format",
    "mergeSchema",
    "modifiedAfter",
    "modifiedBefore",
    "pathGlobFilter",
    "recursiveFileLookup",
    "rescuedDataColumn",
    "schema",
    "schemaEvolutionMode",
    "schemaHints",
];

const COMMA_LANGUAGES: &str = "be bg bs ca cs da de el es et fi fr hr hu id is it lt lv nb nl nn no pl pt ro ru sk sl sq sr sv tr uk vi";
const POINT_LANGUAGES: &str = "en ga he hi ja ko ms mt th zh";
const POINT_REGIONS: [&str; 7] = ["de-ch", "de-li", "it-ch", "es-mx", "es-us", "es-pr", "es-pe"];

/// The options for reading plain files. A format or dialect setting that is `None` is detected from
/// the files.
#[derive(Debug, Clone, Default)]
pub struct ReadOptions {
    /// The file format, or `None` to determine it from the file extensions.
    pub format: Option<FileFormat>,
    pub(crate) header: Option<bool>,
    pub(crate) separator: Option<Separator>,
    /// The quote character. `Some(None)` turns quoting off.
    pub(crate) quote: Option<Option<u8>>,
    /// The character that escapes a quote. `Some(None)` means that there is no such character.
    pub(crate) escape: Option<Option<u8>>,
    pub(crate) comment: Option<u8>,
    pub(crate) encoding: Option<Charset>,
    pub(crate) binary_format: Option<BinaryFormat>,
    pub(crate) trims_starts: bool,
    pub(crate) trims_ends: bool,
    pub(crate) keeps_formula_marks: bool,
    /// Whether a value that does not fit its type becomes NULL, even without a rescued data column.
    is_permissive: bool,
    /// Whether a row is left out if it is malformed or has a value that does not fit its type.
    pub(crate) drops_malformed: bool,
    /// Whether `multiLine` was given as true.
    is_multi_line: bool,
    /// The glob that a file's name must match.
    pub(crate) name_pattern: Option<String>,
    /// The times between which a file must have been modified, as they were written.
    pub(crate) modified_after: Option<String>,
    pub(crate) modified_before: Option<String>,
    /// The value of `recursiveFileLookup`. If true, folders named `key=value` give no columns. If
    /// false, any other subfolder with files is refused.
    pub(crate) is_recursive: Option<bool>,
    /// Whether `mergeSchema` was given as false, so that no later file may add a column.
    pub(crate) needs_same_columns: bool,
    /// Whether `schemaEvolutionMode` forbids a stream to gain columns.
    forbids_new_columns: bool,
    pub(crate) skipped_lines: Option<u64>,
    pub(crate) null_value: Option<String>,
    pub(crate) mark: Option<DecimalMark>,
    pub(crate) order: Option<DateOrder>,
    pub(crate) patterns: Vec<Pattern>,
    pub(crate) keeps_empty_rows: bool,
    pub(crate) allows_short_rows: bool,
    pub(crate) is_all_text: bool,
    /// The `schema` option: the columns to read, which replace the inferred columns.
    pub(crate) schema: Option<Vec<Field>>,
    /// The `schemaHints` option: types that override the inferred types of some columns.
    pub(crate) hints: Vec<Field>,
    /// The columns of the table that the rows are loaded into.
    pub target: Vec<Field>,
    /// The columns of previously loaded files. They come first in the schema, even if the current
    /// files lack them.
    pub remembered: Vec<Field>,
    /// Whether the columns of a file without a header are named after `target`, by position.
    pub takes_target_names: bool,
    /// Whether columns that the target lacks go to the rescued column.
    pub rescues_extra_columns: bool,
    /// The name of the rescued data column, which collects as JSON the values that do not fit their
    /// type or belong to no column.
    pub rescued_column: Option<String>,
    /// Whether the rescued data column was added by default rather than by the user. If so, a value
    /// that does not fit is an error in a query that does not select that column.
    pub rescues_by_default: bool,
    /// The columns whose types were inferred from earlier files. These types must hold each new
    /// value exactly.
    pub inferred: Vec<String>,
    /// The names of the options that the user gave.
    given: Vec<&'static str>,
    /// The key-value pairs that these options were parsed from, kept to serialize a scan. They do
    /// not reflect later changes to the public fields.
    pub(crate) pairs: Vec<(String, String)>,
}

/// Returns the entry of `known` that equals `key`, ignoring case.
///
/// # Errors
///
/// Fails if `key` is not a known option.
pub fn known_option(key: &str, known: &[&'static str]) -> Result<&'static str> {
    known.iter().copied().find(|known| known.eq_ignore_ascii_case(key)).ok_or_else(|| {
        let advice =
            Some(suggestion(key, known.iter().copied())).filter(|advice| !advice.is_empty());
        let advice = advice.unwrap_or_else(|| format!(". There are {}", known.join(", ")));
        Error::new(ErrorClass::InvalidOptions, format!("there is no option `{key}`{advice}"))
            .about(key)
    })
}

fn wrong(key: &str, expected: &str, value: &str) -> Error {
    Error::new(
        ErrorClass::InvalidOptions,
        format!("the option `{key}` must be {expected}, not '{value}'"),
    )
    .about(key)
}

/// Parses the value of the boolean option `key`.
///
/// # Errors
///
/// Fails if `value` is neither `true` nor `false`, ignoring case.
pub fn flag(key: &str, value: &str) -> Result<bool> {
    crate::values::boolean(value).ok_or_else(|| wrong(key, "true or false", value))
}

pub(crate) fn character(key: &str, value: &str) -> Result<u8> {
    match value.as_bytes() {
        br"\t" => Ok(b'\t'),
        [byte] if !b"\r\n".contains(byte) => Ok(*byte),
        _ => Err(wrong(key, "one ASCII character", value)),
    }
}

impl ReadOptions {
    /// Returns the default options with the given format.
    pub fn of_format(format: Option<FileFormat>) -> Self {
        Self { format, ..Self::default() }
    }

    /// Parses options from key-value pairs. Keys ignore case.
    ///
    /// # Errors
    ///
    /// Fails if an option is unknown, repeated or invalid, or if the separator contains the quote
    /// character.
    pub fn parse(pairs: &[(String, String)]) -> Result<Self> {
        let mut options = Self::default();
        let known = [&CSV_OPTIONS[..], &TEXT_OPTIONS, &OTHER_OPTIONS].concat();
        for (key, value) in pairs {
            let key = key.strip_prefix("cloudFiles.").unwrap_or(key);
            if has_no_effect(key, value)? {
                continue;
            }
            let key = known_option(key, &known)?;
            if options.given.contains(&key) {
                return Err(Error::new(
                    ErrorClass::InvalidOptions,
                    format!("the option `{key}` is given twice"),
                )
                .about(key));
            }
            options.given.push(key);
            options.set(key, value)?;
        }
        options.pairs = pairs.to_vec();
        options.order = options.patterns.iter().find_map(|pattern| pattern.order).or(options.order);
        let quote = options.quote.unwrap_or(Some(b'"'));
        if options
            .separator
            .zip(quote)
            .is_some_and(|(separator, quote)| separator.as_bytes().contains(&quote))
        {
            return Err(Error::new(
                ErrorClass::InvalidOptions,
                "the options `sep` and `quote` must differ",
            ));
        }
        Ok(options)
    }

    fn set(&mut self, key: &str, value: &str) -> Result<()> {
        let optional = || (!value.is_empty()).then(|| character(key, value)).transpose();
        let columns = || {
            parse_columns(value).map_err(|error| {
                error.with_advice(&format!("Write `{key}` like 'id INT, name STRING'"))
            })
        };
        match key {
            "format" => {
                self.format = Some(FileFormat::of_plain_files(value)?);
                self.separator =
                    self.separator.or(value.eq_ignore_ascii_case("tsv").then_some(Separator::TAB));
            }
            "header" => self.header = Some(flag(key, value)?),
            "sep" | "delimiter" => {
                let expected = format!("1 to {} bytes without a line break", Separator::MAX_BYTES);
                let separator = Separator::new(&value.replace(r"\t", "\t"));
                self.separator = Some(separator.ok_or_else(|| wrong(key, &expected, value))?);
            }
            "comment" => self.comment = optional()?,
            "lineSep" if ["\n", "\r\n", "\r"].contains(&value) => {}
            "lineSep" => return Err(wrong(key, r"'\n', '\r\n' or '\r'", value)),
            "ignoreLeadingWhiteSpace" => self.trims_starts = flag(key, value)?,
            "ignoreTrailingWhiteSpace" => self.trims_ends = flag(key, value)?,
            "escapeFormulas" => self.keeps_formula_marks = !flag(key, value)?,
            "mode" => match value.to_uppercase().as_str() {
                "FAILFAST" => {}
                "PERMISSIVE" => self.is_permissive = true,
                "DROPMALFORMED" => self.drops_malformed = true,
                _ => return Err(wrong(key, "FAILFAST, PERMISSIVE or DROPMALFORMED", value)),
            },
            "binaryFormat" => {
                self.binary_format = Some(match value.to_lowercase().as_str() {
                    "base64" => BinaryFormat::Base64,
                    "hex" => BinaryFormat::Hex,
                    _ => return Err(wrong(key, "base64 or hex", value)),
                })
            }
            "quote" => self.quote = Some(optional()?),
            "escape" => self.escape = Some(optional()?),
            "encoding" | "charset" => {
                self.encoding = Some(Charset::named(value).ok_or_else(|| {
                    wrong(key, "a name such as 'UTF-8' or 'windows-1250'", value)
                })?);
            }
            "skipRows" => {
                self.skipped_lines =
                    Some(value.parse().map_err(|_| wrong(key, "a number of lines", value))?)
            }
            "nullValue" => self.null_value = Some(value.to_owned()),
            "locale" => self
                .set_locale(value)
                .ok_or_else(|| wrong(key, "a name such as 'de', 'en-US' or 'en-GB'", value))?,
            "dateFormat" | "timestampFormat" | "timestampNTZFormat" => {
                self.patterns.push(Pattern::new(value)?)
            }
            "skipEmptyRows" => self.keeps_empty_rows = !flag(key, value)?,
            "allowShortRows" => self.allows_short_rows = flag(key, value)?,
            "inferSchema" | "inferColumnTypes" => self.is_all_text = !flag(key, value)?,
            "schema" => self.schema = Some(columns()?),
            "schemaHints" => self.hints = columns()?,
            "rescuedDataColumn" if value.is_empty() => {
                return Err(wrong(key, "a column's name", value));
            }
            "rescuedDataColumn" => self.rescued_column = Some(value.to_owned()),
            "pathGlobFilter" | "fileNamePattern" => self.name_pattern = Some(value.to_owned()),
            "modifiedAfter" => self.modified_after = Some(value.to_owned()),
            "modifiedBefore" => self.modified_before = Some(value.to_owned()),
            "recursiveFileLookup" => self.is_recursive = Some(flag(key, value)?),
            "mergeSchema" => self.needs_same_columns = !flag(key, value)?,
            "schemaEvolutionMode" => match value.to_lowercase().as_str() {
                "addnewcolumns" => {}
                "none" | "failonnewcolumns" => self.forbids_new_columns = true,
                _ => return Err(wrong(key, "addNewColumns, failOnNewColumns or none", value)),
            },
            // Records may always span lines, unless malformed JSON is dropped.
            _ => self.is_multi_line = flag(key, value)?,
        }
        Ok(())
    }

    fn set_locale(&mut self, name: &str) -> Option<()> {
        let name = name.to_lowercase().replace('_', "-");
        let (language, region) = name.split_once('-').unwrap_or((&name, ""));
        let is_among = |languages: &str| languages.split(' ').any(|known| known == language);
        self.mark = Some(if is_among(POINT_LANGUAGES) || POINT_REGIONS.contains(&name.as_str()) {
            DecimalMark::Point
        } else {
            is_among(COMMA_LANGUAGES).then_some(DecimalMark::Comma)?
        });
        self.order = match (language, region) {
            (_, "us" | "ph") => Some(DateOrder::MonthFirst),
            ("en", "" | "ca") | ("ja" | "ko" | "zh", _) => None,
            _ => Some(DateOrder::DayFirst),
        };
        Some(())
    }

    /// Fails if the user gave an option that does not apply to `format`, such as `header` for JSON.
    pub(crate) fn check_for(&self, format: FileFormat) -> Result<()> {
        let applies = |key: &&str| match format {
            FileFormat::Csv => true,
            FileFormat::Json => !CSV_OPTIONS.contains(key) || *key == "inferSchema",
            _ => OTHER_OPTIONS.contains(key),
        };
        if format == FileFormat::Json && self.drops_malformed && self.is_multi_line {
            return Err(Error::unsupported("DROPMALFORMED for JSON with `multiLine`")
                .with_advice("Only a record on a line of its own can be dropped"));
        }
        match self.given.iter().find(|key| !applies(key)) {
            Some(key) => Err(Error::new(
                ErrorClass::InvalidOptions,
                format!("the option `{key}` does not apply to {format} files"),
            )
            .about(key)),
            None => Ok(()),
        }
    }

    /// Checks that a stream can follow these options.
    ///
    /// # Errors
    ///
    /// Fails if they forbid new columns, which a stream always adds.
    pub fn check_for_stream(&self) -> Result<()> {
        if self.forbids_new_columns {
            return Err(Error::unsupported(
                "a stream with a `schemaEvolutionMode` other than addNewColumns",
            )
            .with_advice("To keep to some columns, select them or give them in `schema`"));
        }
        Ok(())
    }

    /// Returns whether folders named `key=value` give their files columns.
    pub(crate) fn reads_partitions(&self) -> bool {
        self.is_recursive != Some(true)
    }

    /// Returns these options without the rescued data column, if that column was only added by
    /// default.
    pub(crate) fn without_default_rescue(self: &Arc<Self>) -> Arc<Self> {
        if !self.rescues_by_default {
            return Arc::clone(self);
        }
        Arc::new(Self { rescued_column: None, rescues_by_default: false, ..Self::clone(self) })
    }

    /// Returns the settings that the options give for parsing the values of the column `name`.
    pub(crate) fn style(&self, name: &str) -> Style<'_> {
        let mark = self.mark.unwrap_or_default();
        let may_truncate = self.declared(name).is_some();
        let binary = self.binary_format.unwrap_or_default();
        let is_exact = !may_truncate && self.inferred.iter().any(|own| same_name(own, name));
        Style { mark, order: self.order, patterns: &self.patterns, may_truncate, is_exact, binary }
    }

    /// Whether rows and values that do not fit the schema are accepted instead of causing an error.
    pub(crate) fn tolerates_mismatches(&self) -> bool {
        self.is_permissive || self.drops_malformed || self.rescued_column.is_some()
    }

    /// Returns the type that the `schemaHints` or `schema` option gives the column `name`.
    pub(crate) fn declared(&self, name: &str) -> Option<&DataType> {
        type_of(&self.hints, name).or_else(|| type_of(self.schema.as_deref()?, name))
    }

    /// Returns the type of the column `name` from the options, or else from the target table, or
    /// else from previously loaded files.
    pub(crate) fn given_type(&self, name: &str) -> Option<&DataType> {
        let given = self.declared(name).or_else(|| type_of(&self.target, name));
        given.or_else(|| type_of(&self.remembered, name))
    }

    /// Returns the type to read a column as, or `None` if the type is to be inferred from its
    /// values.
    pub(crate) fn wanted(&self, name: &str) -> Option<&DataType> {
        self.given_type(name).or(self.is_all_text.then_some(&DataType::String))
    }
}

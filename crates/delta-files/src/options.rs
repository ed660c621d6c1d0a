//! The options of `read_files` and of COPY INTO's FORMAT_OPTIONS.

use std::sync::Arc;

use delta_error::{Error, ErrorClass, Result, suggestion};
use delta_log::{DataType, Field, same_name};
use delta_syntax::{FileFormat, parse_columns};

use crate::charset::Charset;
use crate::inferred_type::type_of;
use crate::separator::Separator;
use crate::values::{BinaryFormat, Mark, Order, Pattern, Style};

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
const OTHER_OPTIONS: [&str; 5] =
    ["format", "mergeSchema", "rescuedDataColumn", "schema", "schemaHints"];

const COMMA_LANGUAGES: &str = "be bg bs ca cs da de el es et fi fr hr hu id is it lt lv nb nl nn no pl pt ro ru sk sl sq sr sv tr uk vi";
const POINT_LANGUAGES: &str = "en ga he hi ja ko ms mt th zh";
const POINT_REGIONS: [&str; 7] = ["de-ch", "de-li", "it-ch", "es-mx", "es-us", "es-pr", "es-pe"];

/// What is `None` is detected.
#[derive(Debug, Clone, Default)]
pub struct ReadOptions {
    pub format: Option<FileFormat>,
    pub(crate) header: Option<bool>,
    pub(crate) separator: Option<Separator>,
    /// The inner `None` means that there is no such character.
    pub(crate) quote: Option<Option<u8>>,
    pub(crate) escape: Option<Option<u8>>,
    pub(crate) comment: Option<u8>,
    pub(crate) encoding: Option<Charset>,
    pub(crate) binary_format: Option<BinaryFormat>,
    pub(crate) trims_starts: bool,
    pub(crate) trims_ends: bool,
    pub(crate) keeps_formula_marks: bool,
    /// Whether what does not fit becomes NULL, even without a rescued column.
    is_permissive: bool,
    pub(crate) skipped_lines: Option<u64>,
    pub(crate) null_value: Option<String>,
    pub(crate) mark: Option<Mark>,
    pub(crate) order: Option<Order>,
    pub(crate) patterns: Vec<Pattern>,
    pub(crate) keeps_empty_rows: bool,
    pub(crate) allows_short_rows: bool,
    pub(crate) is_all_text: bool,
    /// Exactly the columns to read.
    pub(crate) schema: Option<Vec<Field>>,
    /// The types that the user has given to some columns.
    pub(crate) hints: Vec<Field>,
    /// The columns of the table that the rows are for.
    pub target: Vec<Field>,
    /// Columns that earlier files had. They come first, whether or not these files have them.
    pub remembered: Vec<Field>,
    /// Whether the columns of a file without a header take the names of the target's.
    pub takes_target_names: bool,
    /// Whether columns that the target lacks go to the rescued column.
    pub rescues_extra_columns: bool,
    pub rescued_column: Option<String>,
    /// Whether nobody asked for the rescued column. A misfit is then an error for a query that leaves it out.
    pub rescues_by_default: bool,
    /// The columns whose types were inferred from earlier files, and so must hold each value exactly.
    pub inferred: Vec<String>,
    given: Vec<&'static str>,
    /// What all of the above but the public fields were parsed from.
    pub(crate) pairs: Vec<(String, String)>,
}

/// The proper spelling of an option's name.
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
    pub fn of_format(format: Option<FileFormat>) -> Self {
        Self { format, ..Self::default() }
    }

    pub fn parse(pairs: &[(String, String)]) -> Result<Self> {
        let (mut options, known) =
            (Self::default(), [&CSV_OPTIONS[..], &TEXT_OPTIONS, &OTHER_OPTIONS].concat());
        for (key, value) in pairs {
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
            "mode" => {
                self.is_permissive = match value.to_uppercase().as_str() {
                    "FAILFAST" => false,
                    "PERMISSIVE" => true,
                    _ => {
                        return Err(wrong(key, "FAILFAST or PERMISSIVE", value).with_advice(
                            "To drop bad rows, give `rescuedDataColumn` and keep the rows where it is NULL",
                        ));
                    }
                }
            }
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
            // A record may always span lines, and the files' columns are always merged.
            _ => drop(flag(key, value)?),
        }
        Ok(())
    }

    fn set_locale(&mut self, name: &str) -> Option<()> {
        let name = name.to_lowercase().replace('_', "-");
        let (language, region) = name.split_once('-').unwrap_or((&name, ""));
        let is_among = |languages: &str| languages.split(' ').any(|known| known == language);
        self.mark =
            Some(match is_among(POINT_LANGUAGES) || POINT_REGIONS.contains(&name.as_str()) {
                true => Mark::Point,
                false => is_among(COMMA_LANGUAGES).then_some(Mark::Comma)?,
            });
        self.order = match (language, region) {
            (_, "us" | "ph") => Some(Order::MonthFirst),
            ("en", "" | "ca") | ("ja" | "ko" | "zh", _) => None,
            _ => Some(Order::DayFirst),
        };
        Some(())
    }

    /// Fails if an option would have no effect on the format.
    pub(crate) fn check_for(&self, format: FileFormat) -> Result<()> {
        let applies = |key: &&str| match format {
            FileFormat::Csv => true,
            FileFormat::Json => !CSV_OPTIONS.contains(key) || *key == "inferSchema",
            _ => OTHER_OPTIONS.contains(key),
        };
        match self.given.iter().find(|key| !applies(key)) {
            Some(key) => Err(Error::new(
                ErrorClass::InvalidOptions,
                format!("the option `{key}` does not apply to {format} files"),
            )
            .about(key)),
            None => Ok(()),
        }
    }

    /// These options without a rescued column that nobody asked for.
    pub(crate) fn without_default_rescue(self: &Arc<Self>) -> Arc<Self> {
        if !self.rescues_by_default {
            return Arc::clone(self);
        }
        Arc::new(Self { rescued_column: None, rescues_by_default: false, ..Self::clone(self) })
    }

    /// How a column is spelled, as far as the options say.
    pub(crate) fn style(&self, name: &str) -> Style<'_> {
        let (mark, may_cut) = (self.mark.unwrap_or_default(), self.declared(name).is_some());
        let binary = self.binary_format.unwrap_or_default();
        let is_exact = !may_cut && self.inferred.iter().any(|own| same_name(own, name));
        Style { mark, order: self.order, patterns: &self.patterns, may_cut, is_exact, binary }
    }

    /// Whether a row or value that does not fit is no error.
    pub(crate) fn tolerates_misfits(&self) -> bool {
        self.is_permissive || self.rescued_column.is_some()
    }

    /// The type that the user has given to a column.
    pub(crate) fn declared(&self, name: &str) -> Option<&DataType> {
        type_of(&self.hints, name).or_else(|| type_of(self.schema.as_deref()?, name))
    }

    /// The type that a column has in the options, in the target table or in earlier files.
    pub(crate) fn given_type(&self, name: &str) -> Option<&DataType> {
        let given = self.declared(name).or_else(|| type_of(&self.target, name));
        given.or_else(|| type_of(&self.remembered, name))
    }

    /// The type of a column, if it is not up to its values.
    pub(crate) fn wanted(&self, name: &str) -> Option<&DataType> {
        self.given_type(name).or(self.is_all_text.then_some(&DataType::String))
    }
}

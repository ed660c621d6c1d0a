//! Resolves the decimal mark and the date order of each CSV column, or reports them as ambiguous.
//!
//! An option takes precedence, then the column's own values, then the file's other columns.

use delta_log::DataType;

use super::head::Head;
use super::tally::{Evidence, Kind, Tally};
use crate::inferred_type::InferredType;
use crate::options::ReadOptions;
use crate::rejects::quoted;
use crate::values::{DateOrder, DecimalMark};

/// A notice names the value that makes a column text if at least this many numbers, dates or
/// booleans precede it. With fewer, the notice is given only if `Tally::is_mostly_typed` is set.
const MIN_TYPED_VALUES: u64 = 10;

/// A column's decimal mark and date order, or the error to raise if a query reads the column.
pub(super) type ResolvedFormat = Result<(DecimalMark, DateOrder), String>;

/// Returns the kind of value that a column of this type is parsed as.
pub(super) fn kind_of(data_type: &DataType) -> Kind {
    use DataType::{
        Byte, Date, Decimal, Double, Float, Integer, Long, Short, Timestamp, TimestampNtz,
    };
    match data_type {
        Byte | Short | Integer | Long | Float | Double | Decimal(..) => Kind::Number,
        Date | Timestamp | TimestampNtz => Kind::Time,
        _ => Kind::Text,
    }
}

/// Picks a column's decimal mark (0 for point, 1 for comma) or date order (0 for day first, 1 for
/// month first). Returns `None` if the column's values are ambiguous or contradictory. `given` is
/// the choice that an option makes, and `of_file` the one that the whole file suggests.
fn choose(own: &Evidence, given: Option<usize>, of_file: Option<usize>) -> Option<usize> {
    given.or(match own.shown() {
        [true, true] => None,
        [false, false] if own.either.is_some() => of_file,
        [_, second] => Some(usize::from(second)),
    })
}

/// Describes a column's contradictory or ambiguous values, as a phrase for a message.
fn ambiguity(evidence: &Evidence, readings: &str) -> String {
    match (&evidence.only, &evidence.either) {
        ([Some(first), Some(second)], _) => {
            format!("has both {} and {}", quoted(first), quoted(second))
        }
        (_, either) => format!(
            "has {}, and nothing tells whether {readings}",
            quoted(either.as_deref().unwrap_or_default())
        ),
    }
}

/// Returns the inferred type and the format of each column, and adds messages about them to
/// `findings`. If `is_utf8` is false, the file probably comes from a spreadsheet and follows its
/// locale, so `1.234` is assumed to have a decimal point only if commas separate the fields.
pub(super) fn resolve(
    head: &Head,
    tallies: &[Tally],
    is_utf8: bool,
    options: &ReadOptions,
    findings: &mut Vec<String>,
) -> Vec<(InferredType, ResolvedFormat)> {
    let kind = |name: &str, tally: &Tally| match options.wanted(name) {
        Some(wanted) => kind_of(wanted),
        None if tally.inferred_type(0) == InferredType::Text => Kind::Text,
        None => tally.kind.unwrap_or(Kind::Text),
    };
    let columns = || head.names.iter().zip(tallies);
    let shown = |of: Kind, evidence: fn(&Tally) -> &Evidence| {
        [0, 1].map(|side| {
            columns().any(|(name, tally)| kind(name, tally) == of && evidence(tally).shown()[side])
        })
    };
    let marks = shown(Kind::Number, |tally| &tally.marks);
    let orders = shown(Kind::Time, |tally| &tally.orders);
    let separator = head.dialect.first_byte();
    let is_continental = tallies.iter().any(|tally| tally.has_dotted_dates);
    let is_by_program =
        separator == Some(b',') || (separator != Some(b';') && is_utf8 && !is_continental);
    let mut said = Vec::new();
    let mut say = |finding: String| {
        if !said.contains(&finding) {
            said.push(finding);
        }
    };
    let resolved = columns().map(|(name, tally)| {
        let has_point = tally.marks.either.as_ref().is_some_and(|example| example.contains('.'));
        let of_file = match marks {
            [false, true] if separator == Some(b',') && has_point => None,
            [false, true] => Some(1),
            [true, false] if is_by_program || !is_continental => Some(0),
            [_, false] if is_by_program && has_point => Some(0),
            _ => None,
        };
        let mark = choose(&tally.marks, options.mark.map(|mark| mark as usize), of_file);
        let of_file = (orders[0] != orders[1]).then_some(usize::from(orders[1]));
        let order = choose(&tally.orders, options.order.map(|order| order as usize), of_file);
        let resolved = match (kind(name, tally), mark, order) {
            (Kind::Number, None, _) => Err(format!(
                "the column `{name}` {}. Give locale => 'en' for a decimal point, or locale => 'de' for a decimal comma",
                ambiguity(&tally.marks, "that is a fraction or thousands")
            )),
            (Kind::Time, _, None) => Err(format!(
                "the column `{name}` {}. Give dateFormat => 'dd/MM/yyyy' or dateFormat => 'MM/dd/yyyy'",
                ambiguity(&tally.orders, "the day or the month comes first")
            )),
            (kind, mark, order) => {
                let mark = mark.unwrap_or(0);
                let order = order.unwrap_or(0);
                let message = finding(name, tally, kind, [mark, order], separator, options);
                if let Some(message) = message {
                    say(message);
                }
                Ok((
                    [DecimalMark::Point, DecimalMark::Comma][mark],
                    [DateOrder::DayFirst, DateOrder::MonthFirst][order],
                ))
            }
        };
        (tally.inferred_type(mark.unwrap_or(0)), resolved)
    });
    let resolved = resolved.collect();
    findings.extend(said);
    resolved
}

/// Returns a message for the user if the way a column is read could be surprising.
fn finding(
    name: &str,
    tally: &Tally,
    kind: Kind,
    [mark, order]: [usize; 2],
    separator: Option<u8>,
    options: &ReadOptions,
) -> Option<String> {
    let depends_on_format =
        |evidence: &Evidence| evidence.either.is_some() || evidence.shown() != [false; 2];
    let mixed =
        [&tally.marks, &tally.orders].into_iter().find(|evidence| evidence.shown() == [true; 2]);
    Some(match kind {
        Kind::Number
            if options.wanted(name).is_none()
                && tally.inferred_type(mark).data_type(None) == DataType::String =>
        {
            format!(
                "`{name}` is text because no type keeps all digits of its numbers (`schemaHints` gives it one)"
            )
        }
        Kind::Number if options.mark.is_some() => return None,
        Kind::Number if mark == 1 => "numbers like 1.234,5".to_owned(),
        Kind::Number
            if tally.grouped.is_some()
                || tally.marks.either.as_ref().is_some_and(|example| example.contains(',')) =>
        {
            "numbers in groups of thousands".to_owned()
        }
        Kind::Number if separator != Some(b',') && tally.marks.only[0].is_none() => {
            format!(
                "{} in `{name}` is a fraction (locale => 'de' makes it thousands)",
                quoted(tally.marks.either.as_ref()?)
            )
        }
        Kind::Time if depends_on_format(&tally.orders) => {
            format!("dates with the {} first", ["day", "month"][order])
        }
        Kind::Text
            if options.wanted(name).is_none() && (tally.typed > 0 || tally.is_mostly_typed) =>
        {
            match (&tally.marker, mixed, &tally.deciding_value) {
                (Some(marker), ..) if tally.kind != Some(Kind::Text) => {
                    format!(
                        "`{name}` is text because of {} (`nullValue` makes that NULL)",
                        quoted(marker)
                    )
                }
                (_, Some(mixed), _) if tally.kind != Some(Kind::Text) => {
                    format!("`{name}` is text because it {}", ambiguity(mixed, ""))
                }
                (.., Some((value, line)))
                    if (tally.typed >= MIN_TYPED_VALUES || tally.is_mostly_typed)
                        && tally.kind == Some(Kind::Text) =>
                {
                    format!("`{name}` is text because of {} on line {line}", quoted(value))
                }
                _ => return None,
            }
        }
        _ => return None,
    })
}

//! Settles how each column of a file spells its numbers and dates, or says why that cannot be done.
//!
//! An option counts first, then the column's own values, then the file's other columns.

use delta_log::DataType;

use super::head::Head;
use super::tally::{Evidence, Kind, Tally};
use crate::inferred_type::Shape;
use crate::options::ReadOptions;
use crate::rejects::quoted;
use crate::values::{Mark, Order};

/// Fewer typed values before a word are no sign that the column was meant to have a type.
const TELLING_VALUES: u64 = 10;

/// The error is for whoever reads the column.
pub(super) type Settled = Result<(Mark, Order), String>;

/// What a column's values will be read as.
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

/// The position of the reading that the evidence leaves, if it leaves one.
fn choose(own: &Evidence, given: Option<usize>, of_file: Option<usize>) -> Option<usize> {
    given.or(match own.shown() {
        [true, true] => None,
        [false, false] if own.either.is_some() => of_file,
        [_, second] => Some(usize::from(second)),
    })
}

fn doubt(evidence: &Evidence, readings: &str) -> String {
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

/// `is_utf8` is false for the encodings that spreadsheets choose.
pub(super) fn settle(
    head: &Head,
    tallies: &[Tally],
    is_utf8: bool,
    options: &ReadOptions,
    findings: &mut Vec<String>,
) -> Vec<(Shape, Settled)> {
    let kind = |name: &str, tally: &Tally| match options.wanted(name) {
        Some(wanted) => kind_of(wanted),
        None if tally.shape(0) == Shape::Text => Kind::Text,
        None => tally.kind.unwrap_or(Kind::Text),
    };
    let columns = || head.names.iter().zip(tallies);
    let shown = |of: Kind, evidence: fn(&Tally) -> &Evidence| {
        [0, 1].map(|side| {
            columns().any(|(name, tally)| kind(name, tally) == of && evidence(tally).shown()[side])
        })
    };
    let (marks, orders) =
        (shown(Kind::Number, |tally| &tally.marks), shown(Kind::Time, |tally| &tally.orders));
    let (separator, is_continental) =
        (head.dialect.first_byte(), tallies.iter().any(|tally| tally.has_dotted_dates));
    let is_by_program =
        separator == Some(b',') || (separator != Some(b';') && is_utf8 && !is_continental);
    let mut said = Vec::new();
    let mut say = |finding: String| {
        if !said.contains(&finding) {
            said.push(finding);
        }
    };
    let settled = columns().map(|(name, tally)| {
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
        let settled = match (kind(name, tally), mark, order) {
            (Kind::Number, None, _) => Err(format!(
                "the column `{name}` {}. Give locale => 'en' for a decimal point, or locale => 'de' for a decimal comma",
                doubt(&tally.marks, "that is a fraction or thousands")
            )),
            (Kind::Time, _, None) => Err(format!(
                "the column `{name}` {}. Give dateFormat => 'dd/MM/yyyy' or dateFormat => 'MM/dd/yyyy'",
                doubt(&tally.orders, "the day or the month comes first")
            )),
            (kind, mark, order) => {
                let (mark, order) = (mark.unwrap_or(0), order.unwrap_or(0));
                finding(name, tally, kind, [mark, order], separator, options).into_iter().for_each(&mut say);
                Ok(([Mark::Point, Mark::Comma][mark], [Order::DayFirst, Order::MonthFirst][order]))
            }
        };
        (tally.shape(mark.unwrap_or(0)), settled)
    });
    let settled = settled.collect();
    findings.extend(said);
    settled
}

/// What a person should know about how a column is read.
fn finding(
    name: &str,
    tally: &Tally,
    kind: Kind,
    [mark, order]: [usize; 2],
    separator: Option<u8>,
    options: &ReadOptions,
) -> Option<String> {
    let is_spelled =
        |evidence: &Evidence| evidence.either.is_some() || evidence.shown() != [false; 2];
    let mixed =
        [&tally.marks, &tally.orders].into_iter().find(|evidence| evidence.shown() == [true; 2]);
    Some(match kind {
        Kind::Number
            if options.wanted(name).is_none()
                && tally.shape(mark).data_type(None) == DataType::String =>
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
        Kind::Time if is_spelled(&tally.orders) => {
            format!("dates with the {} first", ["day", "month"][order])
        }
        Kind::Text
            if options.wanted(name).is_none() && (tally.typed > 0 || tally.is_mostly_typed) =>
        {
            match (&tally.marker, mixed, &tally.telling) {
                (Some(marker), ..) if tally.kind != Some(Kind::Text) => {
                    format!(
                        "`{name}` is text because of {} (`nullValue` makes that NULL)",
                        quoted(marker)
                    )
                }
                (_, Some(mixed), _) if tally.kind != Some(Kind::Text) => {
                    format!("`{name}` is text because it {}", doubt(mixed, ""))
                }
                (.., Some((value, line)))
                    if (tally.typed >= TELLING_VALUES || tally.is_mostly_typed)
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

//! Rejects a query whose values would be rounded or truncated to fit the table's types.

use arrow::datatypes::Schema;
use delta_log::{DataType, Field, Snapshot, same_name};

use super::property;
use crate::error::{Error, Result};

/// Fails if inserting `columns` into `table` would round or truncate values. This is for tables
/// whose types were inferred from their first rows, so that the user never asked for such a cast.
pub(super) fn check_no_truncation(columns: &Schema, table: &Snapshot) -> Result<()> {
    fn truncates(given: &DataType, known: &DataType, may_widen: bool) -> bool {
        use DataType::{Date, Decimal, Double, Float, String, Struct, Timestamp, TimestampNtz};
        match (given, known) {
            (_, String | Double) => false,
            _ if given == known
                || given.widens_to(known)
                || (may_widen && known.widens_to(given)) =>
            {
                false
            }
            (Decimal(_, given), Decimal(_, known)) => given > known,
            (Float | Double | Decimal(_, 1..), _) | (Timestamp | TimestampNtz, Date) => true,
            (Struct(given), Struct(known)) => given.iter().any(|given| {
                known.iter().any(|known| {
                    same_name(given.name(), known.name())
                        && truncates(given.data_type(), known.data_type(), may_widen)
                })
            }),
            _ => {
                given.children().iter().zip(known.children()).any(|(given, known)| {
                    truncates(given.data_type(), known.data_type(), may_widen)
                })
            }
        }
    }
    let may_widen = property(table, "delta.enableTypeWidening")
        .is_some_and(|value| value.eq_ignore_ascii_case("true"));
    for given in columns.fields().iter().filter_map(|field| Field::from_arrow(field).ok()) {
        let known =
            table.schema().index_of(given.name()).map(|at| table.schema().fields()[at].data_type());
        if let Some(known) = known.filter(|known| truncates(given.data_type(), known, may_widen)) {
            return Err(Error::invalid(format!(
                "`{}` is {known} in the table, which would cut the query's {}. CAST it, or declare the table's columns and run with --full-refresh",
                given.name(),
                given.data_type()
            )));
        }
    }
    Ok(())
}

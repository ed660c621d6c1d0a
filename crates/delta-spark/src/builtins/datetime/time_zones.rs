//! Moves timestamps from one time zone to another.

use arrow::array::ArrayRef;
use arrow::datatypes::TimestampMicrosecondType;
use delta_error::Result;

use super::TITLE;
use super::rows::{Values, by_row, in_range};
use crate::expression::Batch;
use crate::registry::{Body, Call, Family, Function, Kind};
use crate::types::Type;
use crate::zones::Zone;

pub(super) const FAMILY: Family = Family {
    title: TITLE,
    kind: Kind::Scalar,
    kernels: &[],
    functions: &[
        Function {
            names: &["convert_timezone"],
            signatures: &[
                "convert_timezone(sourceTz STRING, targetTz STRING, sourceTs TIMESTAMP_NTZ) \
                 -> TIMESTAMP_NTZ",
                "convert_timezone(targetTz STRING, sourceTs TIMESTAMP_NTZ) -> TIMESTAMP_NTZ",
            ],
            doc: "Returns what clocks in `targetTz` show when those in `sourceTz`, or else in the \
                  session's time zone, show `sourceTs`.",
            examples: &[(
                "convert_timezone('Europe/Vienna', 'Asia/Tokyo', '2024-07-01 12:00:00')",
                "2024-07-01 19:00:00",
            )],
            body: Body::Prepared(with_source_zone, convert_timezone),
        },
        Function {
            names: &["from_utc_timestamp"],
            signatures: &["from_utc_timestamp(time TIMESTAMP, timezone STRING) -> TIMESTAMP"],
            doc: "Returns `time` plus the offset from UTC that `timezone` has then.",
            examples: &[
                ("from_utc_timestamp('2024-01-01', 'Europe/Vienna')", "2024-01-01 01:00:00"),
                ("from_utc_timestamp('2500-07-01', 'Europe/Vienna')", "2500-07-01 02:00:00"),
            ],
            body: Body::Kernel(|batch| shift(batch, Zone::wall_clock)),
        },
        Function {
            names: &["to_utc_timestamp"],
            signatures: &["to_utc_timestamp(time TIMESTAMP, timezone STRING) -> TIMESTAMP"],
            doc: "Takes the date and time that `time` has in UTC as those of `timezone`, and \
                  returns that instant.",
            examples: &[("to_utc_timestamp('2024-01-01', '+05:30')", "2023-12-31 18:30:00")],
            body: Body::Kernel(|batch| shift(batch, Zone::instant)),
        },
    ],
};

fn with_source_zone(call: &mut Call) -> Result<Type> {
    if call.args.len() == 2 {
        call.args.insert(0, call.cx.time_zone().into());
    }
    Ok(Type::TimestampNtz)
}

fn convert_timezone(batch: &Batch) -> Result<ArrayRef> {
    let mut sources = batch.parsed(0, Zone::named)?;
    let mut targets = batch.parsed(1, Zone::named)?;
    let times = Values::<TimestampMicrosecondType>::of(batch, 2)?;
    by_row::<TimestampMicrosecondType>(batch, |row| {
        let Some((source, target)) = sources.get(row)?.zip(targets.get(row)?) else {
            return Ok(None);
        };
        in_range(source.instant(times.at(row)).and_then(|instant| target.wall_clock(instant)))
    })
}

fn shift(batch: &Batch, change: fn(Zone, i64) -> Option<i64>) -> Result<ArrayRef> {
    let times = Values::<TimestampMicrosecondType>::of(batch, 0)?;
    let mut zones = batch.parsed(1, Zone::named)?;
    by_row::<TimestampMicrosecondType>(batch, |row| {
        zones.get(row)?.map_or(Ok(None), |zone| in_range(change(*zone, times.at(row))))
    })
}

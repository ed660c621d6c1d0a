//! The SQL function `to_json`. Unlike `text::to_json`, which formats result rows, it omits NULL
//! struct fields and writes timestamps with millisecond precision.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StringArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, TimeUnit};
use datafusion::error::Result;
use delta_exec::functions::{compact_lists, element_ranges};
use serde_json::Value;

use super::times::format_times;
use super::{Builtin, Parsed};
use crate::convert::text::{is_variant, json_contents, to_json_or_null};

pub(super) const ALL: &[Builtin] = &[Builtin {
    name: "to_json",
    types: |given| (given.len() == 1).then(|| (given.to_vec(), DataType::Utf8)),
    compute: |call| Ok(Arc::new(to_json(&call.array(0)?, &call.0.arg_fields[0])?)),
}];

/// Formats each value as JSON. NULL stays NULL.
fn to_json(values: &ArrayRef, field: &Field) -> Result<StringArray> {
    let values = &compact_lists(values)?;
    let known = |(row, json): (usize, String)| values.is_valid(row).then_some(json);
    Ok(match values.data_type() {
        DataType::Struct(fields) if !is_variant(field) => {
            let members = values.as_struct().columns().iter().zip(fields).map(|(column, field)| {
                Ok((Value::from(field.name().as_str()).to_string(), to_json(column, field)?))
            });
            let members = members.collect::<Result<Vec<_>>>()?;
            let object = |row| {
                let members = members.iter().filter(|(_, texts)| texts.is_valid(row));
                let members = members.map(|(name, texts)| format!("{name}:{}", texts.value(row)));
                format!("{{{}}}", members.collect::<Vec<_>>().join(","))
            };
            (0..values.len()).map(object).enumerate().map(known).collect()
        }
        DataType::List(element) => {
            let lists = values.as_list::<i32>();
            let texts = to_json(lists.values(), element)?;
            let array = |range: Range<usize>| {
                format!("[{}]", range.map(|at| or_null(&texts, at)).collect::<Vec<_>>().join(","))
            };
            element_ranges(lists).map(array).enumerate().map(known).collect()
        }
        DataType::Map(..) => {
            let maps = values.as_map();
            let (key, value) = maps.entries_fields();
            let keys = json_contents(maps.keys(), key)?;
            let texts = to_json(maps.values(), value)?;
            let member = |at| format!("{}:{}", Value::from(keys.value(at)), or_null(&texts, at));
            let object = |ends: &[i32]| {
                let members = (ends[0] as usize..ends[1] as usize).map(member);
                format!("{{{}}}", members.collect::<Vec<_>>().join(","))
            };
            maps.value_offsets().windows(2).map(object).enumerate().map(known).collect()
        }
        DataType::Timestamp(_, zone) => {
            let offset = if zone.is_some() { "XXX" } else { "" };
            let pattern = format!("\"yyyy-MM-dd'T'HH:mm:ss.SSS{offset}\"");
            let times = cast(values, &DataType::Timestamp(TimeUnit::Microsecond, zone.clone()))?;
            format_times(times.as_primitive(), Parsed::constant(&pattern, super::times::pattern))?
        }
        _ => to_json_or_null(values, field)?,
    })
}

fn or_null(texts: &StringArray, index: usize) -> &str {
    if texts.is_valid(index) { texts.value(index) } else { "null" }
}

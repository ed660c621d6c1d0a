//! Tests that the `parquet` crate reads back what this encoder wrote, and computes the same
//! statistics.
#![allow(clippy::unwrap_used, reason = "a test's helpers may fail loudly")]

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, StringViewArray};
use arrow::compute::{SortOptions, cast};
use arrow::datatypes::{Field, Schema, TimeUnit};
use fastrand::Rng;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use parquet::arrow::arrow_reader::{ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use parquet::file::metadata::PageIndexPolicy;

use super::*;

/// Returns random runs of nulls, of a single value, and of few or many distinct values.
fn numbers(random: &mut Rng, max: i64) -> Int64Array {
    let mut numbers = Vec::new();
    for _ in 0..random.usize(1..5) {
        let length = random.choice([1, 7, 8, 9, 505, PAGE_ROWS, 3 * PAGE_ROWS + 1]).unwrap();
        let spread = random.choice([0, 1, 100, 5000, max]).unwrap().min(max);
        let base = random.i64(spread - max..=max - spread);
        let nulls = random.choice([0, 0, 1, 5, 10]).unwrap();
        numbers.extend(
            (0..length)
                .map(|_| (random.u8(0..10) >= nulls).then(|| base + random.i64(-spread..=spread))),
        );
    }
    numbers.into()
}

fn column(seed: u64) -> ArrayRef {
    let random = &mut Rng::with_seed(seed);
    let (data_type, max) = match seed % 10 {
        0 => (DataType::Int8, i8::MAX.into()),
        1 => (DataType::Int16, i16::MAX.into()),
        2 => (DataType::Date32, i32::MAX.into()),
        3 => (DataType::Decimal128(9, 0), 999_999_999),
        4 => (DataType::Decimal128(18, 0), 999_999_999_999_999_999),
        5 => (DataType::Timestamp(TimeUnit::Microsecond, None), i64::MAX),
        6 => (DataType::Int64, i64::MAX),
        _ => {
            let start = random
                .choice(["", "\0", "a long prefix", "é", "\u{10FFFF}"])
                .unwrap()
                .repeat(random.usize(0..40));
            let max = random.choice([50, i64::MAX]).unwrap();
            let text = |number: i64| {
                if number % 50 == 0 { String::new() } else { format!("{start}{number}") }
            };
            return Arc::new(
                numbers(random, max)
                    .iter()
                    .map(|number| number.map(text))
                    .collect::<StringViewArray>(),
            );
        }
    };
    cast(&numbers(random, max), &data_type).unwrap()
}

fn open(file: Vec<u8>) -> ParquetRecordBatchReaderBuilder<Bytes> {
    let options = ArrowReaderOptions::new().with_page_index_policy(PageIndexPolicy::Required);
    ParquetRecordBatchReaderBuilder::try_new_with_options(file.into(), options).unwrap()
}

fn check(values: &ArrayRef, uses_dictionary: bool) {
    let field =
        Field::new("c", values.data_type().clone(), values.null_count() > 0 || uses_dictionary);
    let batch =
        RecordBatch::try_new(Arc::new(Schema::new(vec![field.clone()])), vec![Arc::clone(values)])
            .unwrap();
    let writer = || ArrowWriter::try_new(Vec::new(), batch.schema(), None).unwrap();
    let (mut file, _) = writer().into_serialized_writer().unwrap();
    let mut column = FlatColumn::new(
        file.schema_descr().column(0),
        field.data_type(),
        Compression::SNAPPY,
        uses_dictionary,
    )
    .unwrap();
    for start in (0..values.len()).step_by(7001) {
        column.write(&values.slice(start, 7001.min(values.len() - start))).unwrap();
    }
    let (bytes, description) = column.close().unwrap();
    let mut group = file.next_row_group().unwrap();
    group.append_column(&bytes, description).unwrap();
    group.close().unwrap();
    let file = file.into_inner().unwrap();
    let ours = open(file.clone());
    let mut theirs = writer();
    let footer = Arc::clone(ours.metadata());
    assert!(ours.with_batch_size(values.len()).build().unwrap().next().unwrap().unwrap() == batch);

    theirs.write(&batch).unwrap();
    let theirs = theirs.close().unwrap();
    let [found, expected] =
        [&*footer, &theirs].map(|footer| footer.row_group(0).column(0).statistics().unwrap());
    assert_eq!(
        (found.min_bytes_opt(), found.min_is_exact()),
        (expected.min_bytes_opt(), expected.min_is_exact())
    );
    assert_eq!(
        (found.max_bytes_opt(), found.null_count_opt()),
        (expected.max_bytes_opt(), expected.null_count_opt())
    );

    // Each page can be read alone, and its bounds hold for it.
    let bounds = footer.column_index().unwrap();
    let offsets = footer.offset_index().unwrap();
    let pages =
        StatisticsConverter::from_column_index(0, &field, footer.file_metadata().schema_descr())
            .unwrap();
    let min = pages.data_page_mins(bounds, offsets, &[0]).unwrap();
    let max = pages.data_page_maxes(bounds, offsets, &[0]).unwrap();
    let nulls = pages.data_page_null_counts(bounds, offsets, &[0]).unwrap();
    let [to_min, to_max] = [&min, &max]
        .map(|bound| arrow::array::make_comparator(values, bound, SortOptions::default()).unwrap());
    let starts = offsets[0][0].page_locations().iter().map(|page| page.first_row_index as usize);
    for (page, (start, end)) in starts.clone().zip(starts.skip(1).chain([values.len()])).enumerate()
    {
        let rows = batch.slice(start, end - start);
        let alone = open(file.clone())
            .with_offset(start)
            .with_limit(end - start)
            .with_batch_size(end - start);
        assert!(alone.build().unwrap().next().unwrap().unwrap() == rows);
        assert_eq!(nulls.value(page) as usize, rows.column(0).null_count());
        let mut valid = (start..end).filter(|row| values.is_valid(*row));
        assert!(valid.all(|row| min.is_valid(page)
            && to_min(row, page).is_ge()
            && to_max(row, page).is_le()));
    }
}

#[test]
fn random_columns_come_back_with_true_bounds() {
    for seed in 0..120 {
        println!("seed {seed}");
        check(&column(seed), seed % 7 > 0);
    }
}

#[test]
fn a_full_dictionary_gives_way_to_plain_pages() {
    let numbers: ArrayRef =
        Arc::new(Int64Array::from_iter_values((0..300_000).map(|n| n / 2 * 1000)));
    check(&numbers, true);
    check(&cast(&numbers, &DataType::Utf8View).unwrap(), true);
    let large = ["a", "a", "b", "c"].map(|letter| letter.repeat(PAGE_BYTES));
    check(&(Arc::new(StringViewArray::from_iter_values(large)) as ArrayRef), true);
}

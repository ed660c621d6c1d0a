//! Tests that files written by the `parquet` crate are read correctly, for any row selection.
#![allow(clippy::unwrap_used, reason = "a test's helpers may fail loudly")]

use std::io::Read;

use arrow::array::{
    ArrayRef, AsArray, BooleanArray, Int64Array, RecordBatch, StringViewArray, StructArray,
};
use arrow::compute::{cast, concat_batches, filter_record_batch};
use arrow::datatypes::{DataType, Field, Int64Type, TimeUnit};
use delta_storage::TableStore;
use fastrand::Rng;
use object_store::memory::InMemory;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::RowSelection;
use parquet::basic::{Compression, Encoding};
use parquet::file::metadata::ParquetMetaDataWriter;
use parquet::file::properties::{WriterProperties, WriterVersion};

use super::selection::Wanted;
use super::*;

/// Returns `rows` random numbers in runs, each run with its own null rate and value range.
fn random_runs(random: &mut Rng, rows: usize, has_nulls: bool) -> Vec<Option<i64>> {
    let mut numbers = Vec::new();
    while numbers.len() < rows {
        let length = random.choice([1, 7, 8, 9, 505, rows / 2, rows]).unwrap();
        let max = random.choice([0, 1, 100, 5000, 999_999_999]).unwrap();
        let nulls = random.choice([0, 0, 1, 50, 99, 100]).filter(|_| has_nulls).unwrap_or(0);
        numbers.extend(
            (0..length).map(|_| (random.u8(..100) >= nulls).then(|| random.i64(-max..=max))),
        );
    }
    numbers.truncate(rows);
    numbers
}

fn column(random: &mut Rng, rows: usize) -> ArrayRef {
    let has_nulls = random.bool();
    let numbers: ArrayRef = Arc::new(Int64Array::from(random_runs(random, rows, has_nulls)));
    let data_type = match random.u8(..14) {
        0 => DataType::Int32,
        1 => DataType::Date32,
        2 => DataType::Decimal128(9, 0),
        3 => DataType::Decimal128(18, 2),
        4 => DataType::Timestamp(TimeUnit::Microsecond, None),
        5 => DataType::Float32,
        6 => DataType::Float64,
        7 => DataType::Int64,
        9 => DataType::Decimal128(random.u8(19..=38), 2),
        10 => DataType::Int16,
        8 | 11 | 12 => {
            // Strings in a struct have offsets, and booleans are left to the `parquet` crate.
            let inner = column(random, rows);
            let inner = match inner.data_type() {
                DataType::Utf8View => cast(&inner, &DataType::Utf8).unwrap(),
                DataType::Int16 => cast(&inner, &DataType::Boolean).unwrap(),
                _ => inner,
            };
            let field = Field::new("n", inner.data_type().clone(), inner.null_count() > 0);
            let nulls = numbers.nulls().cloned();
            return Arc::new(StructArray::new(vec![field].into(), vec![inner], nulls));
        }
        _ => {
            let start = random.choice(["", "é", "\u{10FFFF}"]).unwrap().repeat(random.usize(..16));
            let text = |number: i64| {
                if number % 50 == 0 { String::new() } else { format!("{start}{number}") }
            };
            let numbers = numbers.as_primitive::<Int64Type>().iter();
            return Arc::new(numbers.map(|number| number.map(text)).collect::<StringViewArray>());
        }
    };
    cast(&numbers, &data_type).unwrap()
}

fn table(random: &mut Rng, rows: usize) -> (RecordBatch, Vec<u8>) {
    let batch =
        RecordBatch::try_from_iter(["a", "b", "c"].map(|name| (name, column(random, rows))))
            .unwrap();
    let properties = WriterProperties::builder()
        .set_compression(
            random
                .choice([
                    Compression::SNAPPY,
                    Compression::SNAPPY,
                    Compression::UNCOMPRESSED,
                    Compression::LZ4,
                ])
                .unwrap(),
        )
        .set_writer_version(
            random.choice([WriterVersion::PARQUET_1_0, WriterVersion::PARQUET_2_0]).unwrap(),
        )
        .set_dictionary_enabled(random.u8(..4) > 0)
        .set_dictionary_page_size_limit(random.choice([100, 10_000, 1_000_000]).unwrap())
        .set_write_batch_size(99)
        .set_data_page_row_count_limit(random.choice([99, 1000, 20_000]).unwrap());
    let mut writer =
        ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties.build())).unwrap();
    writer.write(&batch).unwrap();
    (batch, writer.into_inner().unwrap())
}

async fn read(
    random: &mut Rng,
    bytes: Vec<u8>,
    wanted: Option<&BooleanArray>,
) -> Result<Vec<RecordBatch>> {
    let folder = tempfile::tempdir().unwrap();
    let store = if random.bool() {
        TableStore::local(folder.path())?
    } else {
        TableStore::new(Arc::new(InMemory::new()), "memory:///t".parse().unwrap())?
    };
    let location = store.file("part.parquet")?;
    location.create_new(bytes.into()).await?;
    let mut file = ParquetFile::open(&location, None).await?;
    if random.bool() {
        file.load_page_index().await?;
    }
    let selection = wanted.map(|wanted| {
        if random.bool() {
            RowSelection::from_filters(std::slice::from_ref(wanted))
        } else {
            RowSelection::from_boolean_buffer(wanted.values().clone())
        }
    });
    file.read(0, &[2, 0, 1], selection, random.choice([61, 1000, 8192]).unwrap()).await?.collect()
}

#[tokio::test]
async fn the_selected_rows_read_back() {
    for seed in 0..200 {
        let random = &mut Rng::with_seed(seed);
        let rows = if seed % 20 == 0 { 60_000 } else { random.choice([1, 9, 700, 5000]).unwrap() };
        let (batch, bytes) = table(random, rows);
        let some =
            random_runs(random, rows, true).iter().map(Option::is_some).collect::<Vec<_>>().into();
        for wanted in [None, Some(&some)] {
            let expected =
                wanted.map_or(batch.clone(), |wanted| filter_record_batch(&batch, wanted).unwrap());
            let found = read(random, bytes.clone(), wanted).await.unwrap();
            assert!(concat_batches(&batch.schema(), &found).unwrap() == expected, "seed {seed}");
        }
    }
}

#[tokio::test]
async fn damaged_pages_give_an_error_or_every_row() {
    for seed in 0..400 {
        let random = &mut Rng::with_seed(seed);
        let (_, mut bytes) = table(random, 300);
        let place = random.usize(4..bytes.len() / 2);
        bytes[place] ^= 1 << random.u8(..8);
        match read(random, bytes, None).await {
            Ok(found) => assert_eq!(
                found.iter().map(RecordBatch::num_rows).sum::<usize>(),
                300,
                "seed {seed}"
            ),
            Err(error) => {
                assert!(error.to_string().contains("part.parquet"), "seed {seed}: {error}")
            }
        }
    }
}

#[tokio::test]
async fn a_footer_may_list_encodings_that_the_pages_do_not_have() {
    let numbers: ArrayRef = Arc::new(Int64Array::from_iter_values(0..100));
    let batch =
        RecordBatch::try_from_iter(["a", "b", "c"].map(|name| (name, Arc::clone(&numbers))))
            .unwrap();
    let properties = WriterProperties::builder()
        .set_dictionary_enabled(false)
        .set_encoding(Encoding::DELTA_BINARY_PACKED);
    let mut bytes = Vec::new();
    let mut writer =
        ArrowWriter::try_new(&mut bytes, batch.schema(), Some(properties.build())).unwrap();
    writer.write(&batch).unwrap();
    let mut footer = writer.close().unwrap().into_builder();
    let mut groups = footer.take_row_groups();
    for column in groups[0].columns_mut() {
        #[expect(deprecated, reason = "files have it")]
        let listed = vec![Encoding::RLE, Encoding::BIT_PACKED, Encoding::PLAIN];
        *column = column
            .clone()
            .into_builder()
            .set_encodings(listed)
            .clear_page_encoding_stats()
            .build()
            .unwrap();
    }
    let footer = ParquetMetaData::new(footer.build().file_metadata().clone(), groups);
    ParquetMetaDataWriter::new(&mut bytes, &footer).finish().unwrap();
    let found = read(&mut Rng::with_seed(0), bytes, None).await.unwrap();
    assert_eq!(concat_batches(&batch.schema(), &found).unwrap(), batch);
}

#[test]
fn keys_of_every_width_are_unpacked() {
    let random = &mut Rng::with_seed(0);
    for width in 0..=32 {
        let keys: Vec<_> = (0..100).map(|_| random.u64(..1 << width) as u32).collect();
        let mut bits = arrow::array::BooleanBufferBuilder::new(0);
        for key in &keys {
            bits.append_packed_range(0..width, &key.to_le_bytes());
        }
        // The header announces 13 bit-packed groups. The last group lacks its padding.
        let page = [&[width as u8, 13 << 1 | 1], bits.as_slice()].concat();
        let mut cursor = hybrid::Cursor::new(&page);
        let mut read = |wanted| {
            let mut found = Vec::new();
            cursor.read(&page, &wanted, &mut found).map(|()| found)
        };
        for range in [0..27, 27..54] {
            assert_eq!(read(Wanted::All(range.clone())).unwrap(), keys[range], "width {width}");
        }
        for positions in [&[55, 57, 58][..], &[61, 99]] {
            let expected: Vec<_> = positions.iter().map(|at| keys[*at as usize]).collect();
            assert_eq!(read(Wanted::At(positions)).unwrap(), expected, "width {width}");
        }
        assert_eq!(read(Wanted::All(100..105)), None);
    }
}

#[test]
fn hadoops_blocks_may_have_several_chunks_and_must_be_whole() {
    let text: Vec<u8> = (0..300_u32).flat_map(|number| (number / 7).to_le_bytes()).collect();
    let length = |bytes: &[u8]| (bytes.len() as u32).to_be_bytes();
    for is_lz4 in [true, false] {
        let mut stream = Vec::new();
        let mut ends = vec![0];
        for block in [&text[..1000], &[], &text[1000..]] {
            stream.extend(length(block));
            for chunk in block.chunks(400) {
                let packed = if is_lz4 {
                    lz4_flex::block::compress(chunk)
                } else {
                    snap::raw::Encoder::new().compress_vec(chunk).unwrap()
                };
                stream.extend(length(&packed));
                stream.extend(packed);
            }
            ends.push(stream.len());
        }
        let read = |bytes: &[u8]| {
            let mut blocks =
                if is_lz4 { HadoopBlocks::lz4(bytes) } else { HadoopBlocks::snappy(bytes) };
            let mut all = Vec::new();
            blocks.read_to_end(&mut all).ok().map(|_| all)
        };
        assert_eq!(read(&stream).as_ref(), Some(&text));
        for end in 0..stream.len() {
            assert_eq!(read(&stream[..end]).is_some(), ends.contains(&end), "cut at {end}");
        }
    }
}

#[test]
fn snappy_may_be_empty_and_cannot_claim_more_than_it_holds() {
    let zeros = vec![0; 100_000];
    let stream = snap::raw::Encoder::new().compress_vec(&zeros).unwrap();
    assert_eq!(snappy::decompress(&stream), Some(zeros));
    assert_eq!(snappy::decompress(&stream[..stream.len() - 1]), None);
    assert_eq!(snappy::decompress(&[]), Some(Vec::new()));
    assert_eq!(snappy::decompress(&[0xFF, 0xFF, 0xFF, 0xFF, 0x0F, 0]), None);
}

#[test]
fn snappy_agrees_with_the_snap_crate_on_whole_and_damaged_streams() {
    for seed in 0..300 {
        let random = &mut Rng::with_seed(seed);
        let mut bytes: Vec<u8> = vec![random.u8(..)];
        for _ in 0..random.usize(..60) {
            let limit = random.choice([2, 5, 20, 300]).unwrap();
            bytes.extend((0..random.usize(..limit)).map(|_| random.u8(..)));
            let offset = random.usize(1..=bytes.len().min(limit * limit));
            for _ in 0..random.usize(..4 * limit) {
                bytes.push(bytes[bytes.len() - offset]);
            }
        }
        let stream = snap::raw::Encoder::new().compress_vec(&bytes).unwrap();
        assert!(snappy::decompress(&stream) == Some(bytes), "seed {seed}");
        for _ in 0..20 {
            let mut damaged = stream.clone();
            damaged[random.usize(1..stream.len())] = random.u8(..0x80) << random.u8(..2);
            let is_huge = snap::raw::decompress_len(&damaged).is_ok_and(|size| size > 1 << 20);
            let expected = if is_huge {
                None
            } else {
                snap::raw::Decoder::new().decompress_vec(&damaged).ok()
            };
            assert!(snappy::decompress(&damaged) == expected, "seed {seed}");
        }
    }
}

async fn open(bytes: Vec<u8>) -> ParquetFile {
    let store = TableStore::new(Arc::new(InMemory::new()), "memory:///t".parse().unwrap());
    let location = store.unwrap().file("part.parquet").unwrap();
    location.create_new(bytes.into()).await.unwrap();
    ParquetFile::open(&location, None).await.unwrap()
}

#[tokio::test]
async fn both_decoders_give_the_same_batches() {
    for seed in 0..100 {
        let random = &mut Rng::with_seed(seed);
        let file = open(table(random, 3000).1).await;
        let mut wanted: Vec<_> =
            random_runs(random, 3000, true).iter().map(Option::is_some).collect();
        wanted[random.usize(..3000)] = true;
        let wanted = arrow::buffer::BooleanBuffer::from(wanted);
        let selection = RowSelection::from_boolean_buffer(wanted.clone());
        let ours = file.read(0, &[0, 1, 2], Some(selection), 700).await.unwrap();
        let (theirs, _) = file.read_with_crate(0, &[0, 1, 2], &wanted, 700).await.unwrap();
        let ours: Vec<_> = ours.map(Result::unwrap).collect();
        let theirs: Vec<_> = theirs.map(Result::unwrap).collect();
        assert!(ours == theirs, "seed {seed}");
    }
}

/// The environment variable is read only once, so this test reruns itself in a child process that
/// has the variable set.
#[tokio::test]
async fn the_switch_turns_our_encoder_and_decoder_off() {
    let numbers: ArrayRef = Arc::new(Int64Array::from_iter_values(0..100));
    let batch = RecordBatch::try_from_iter([("a", numbers)]).unwrap();
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), None).unwrap();
    writer.write(&batch).unwrap();
    let file = open(writer.into_inner().unwrap()).await;
    let column = file.metadata().file_metadata().schema_descr().column(0);
    let encoder = crate::FlatColumn::new(column, &DataType::Int64, Compression::SNAPPY, true);

    let is_set = std::env::var_os(crate::switch::VARIABLE).is_some();
    assert_eq!((encoder.is_none(), file.own_builders(0, &[0]).is_none()), (is_set, is_set));
    let mut batches = file.read(0, &[0], None, 100).await.unwrap();
    assert_eq!(batches.next().unwrap().unwrap(), batch);
    if !is_set {
        let mut again = std::process::Command::new(std::env::current_exe().unwrap());
        let output = again.arg("the_switch").env(crate::switch::VARIABLE, "true").output().unwrap();
        assert!(output.status.success(), "{output:?}");
    }
}

#[tokio::test]
async fn a_cancelled_read_stops_at_its_next_batch() {
    let file = open(table(&mut Rng::with_seed(0), 300).1).await;
    let mut batches = file.read(0, &[0, 1, 2], None, 100).await.unwrap();
    assert!(batches.next().unwrap().is_ok());
    file.location().progress().cancel();
    let error = batches.next().unwrap().unwrap_err();
    assert_eq!(error.kind(), delta_storage::ErrorKind::Cancelled);
}

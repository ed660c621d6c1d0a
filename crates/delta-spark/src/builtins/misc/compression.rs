//! Databricks' functions for Zstandard.

use std::io::{self, Read};

use arrow::array::{Array, ArrayRef};
use delta_error::{Error, ErrorClass, Result};
use zstd::bulk::Compressor;
use zstd::stream::Decoder;

use crate::builtins::strings::rows::{Bytes, Ints, MAX_VALUE_SIZE, Row, check_size, read};
use crate::expression::Batch;
use crate::registry::{Body, Family, Function, Kind};

pub(super) const FAMILY: Family = Family {
    title: "Compression",
    kind: Kind::Scalar,
    kernels: &[],
    functions: &[
        Function {
            names: &["zstd_compress"],
            signatures: &["zstd_compress(value BINARY, level INT = 3, \
                           streaming_mode BOOLEAN = false) -> BINARY"],
            doc: "Compresses `value` with Zstandard, at a `level` from 1 to 22. With \
                  `streaming_mode`, the frame does not record the size of `value`.",
            examples: &[("length(zstd_compress(repeat('ab', 500))) < 30", "true")],
            body: Body::Kernel(compress),
        },
        Function {
            names: &["zstd_decompress"],
            signatures: &["zstd_decompress(value BINARY) -> BINARY"],
            doc: "Decompresses Zstandard frames. Anything else is an error.",
            examples: &[("zstd_decompress(zstd_compress('Oslo', 9, true))", "Oslo")],
            body: Body::Kernel(|batch| {
                read::<Bytes>(batch)?.try_map(|bytes| {
                    decompress(bytes)?.ok_or_else(|| {
                        let message = "the value is not compressed with Zstandard. Use \
                                       try_zstd_decompress to get NULL instead";
                        Error::new(ErrorClass::InvalidParameterValue, message)
                    })
                })
            }),
        },
        Function {
            names: &["try_zstd_decompress"],
            signatures: &["try_zstd_decompress(value BINARY) -> BINARY"],
            doc: "Like `zstd_decompress`, but returns NULL if `value` is malformed.",
            examples: &[("try_zstd_decompress('Oslo')", "NULL")],
            body: Body::Kernel(|batch| read::<Bytes>(batch)?.try_map(decompress)),
        },
    ],
};

fn compress(batch: &Batch) -> Result<ArrayRef> {
    let modes = batch.booleans(2)?;
    let mut compressor = Compressor::default();
    read::<(Bytes, Ints, Row)>(batch)?.try_map(|(bytes, level, row)| {
        if !(1..=22).contains(&level) {
            let message = format!("the level of `zstd_compress` must be from 1 to 22, not {level}");
            return Err(Error::new(ErrorClass::InvalidParameterValue, message));
        }
        let mut run = || -> io::Result<_> {
            compressor.set_compression_level(level)?;
            compressor.include_contentsize(!modes.value(row))?;
            compressor.compress(bytes)
        };
        modes.is_valid(row).then(|| run().map_err(Error::internal)).transpose()
    })
}

/// Returns `None` if `bytes` are malformed.
fn decompress(bytes: &[u8]) -> Result<Option<Vec<u8>>> {
    let mut plain = Vec::new();
    let decoder = Decoder::with_buffer(bytes).map_err(Error::internal)?;
    let outcome = decoder.take(MAX_VALUE_SIZE as u64 + 1).read_to_end(&mut plain);
    check_size(plain.len())?;
    Ok(outcome.ok().map(|_| plain))
}

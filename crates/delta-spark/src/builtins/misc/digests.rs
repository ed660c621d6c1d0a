//! Checksums and cryptographic digests of bytes.

use md5::Md5;
use sha1::Sha1;
use sha2::{Digest, Sha224, Sha256, Sha384, Sha512};

use crate::builtins::strings::rows::{Bytes, Ints, read};
use crate::registry::{Body, Family, Function, Kind};

pub(super) const FAMILY: Family = Family {
    title: "Hashes",
    kind: Kind::Scalar,
    kernels: &[],
    functions: &[
        Function {
            names: &["md5"],
            signatures: &["md5(expr BINARY) -> STRING"],
            doc: "Returns the MD5 digest in hexadecimal.",
            examples: &[("md5('abc')", "900150983cd24fb0d6963f7d28e17f72")],
            body: Body::Kernel(|batch| read::<Bytes>(batch)?.map(digest::<Md5>)),
        },
        Function {
            names: &["sha1", "sha"],
            signatures: &["sha1(expr BINARY) -> STRING"],
            doc: "Returns the SHA-1 digest in hexadecimal.",
            examples: &[("sha1('abc')", "a9993e364706816aba3e25717850c26c9cd0d89d")],
            body: Body::Kernel(|batch| read::<Bytes>(batch)?.map(digest::<Sha1>)),
        },
        Function {
            names: &["sha2"],
            signatures: &["sha2(expr BINARY, bits INT) -> STRING"],
            doc: "Returns the SHA-2 digest of 224, 256, 384 or 512 bits in hexadecimal. 0 stands \
                  for 256, and any other length gives NULL.",
            examples: &[
                ("sha2('abc', 224)", "23097d223405d8228642a477bda255b32aadbce4bda0b3f7e36c9da7"),
                ("sha2('abc', 100)", "NULL"),
            ],
            body: Body::Kernel(|batch| read::<(Bytes, Ints)>(batch)?.map(sha2)),
        },
        Function {
            names: &["crc32"],
            signatures: &["crc32(expr BINARY) -> BIGINT"],
            doc: "Returns the CRC-32 checksum.",
            examples: &[("crc32('abc')", "891568578")],
            body: Body::Kernel(|batch| {
                read::<Bytes>(batch)?.map(|bytes| i64::from(crc32fast::hash(bytes)))
            }),
        },
    ],
};

fn digest<D: Digest>(bytes: &[u8]) -> String {
    hex::encode(D::digest(bytes))
}

fn sha2((bytes, bits): (&[u8], i32)) -> Option<String> {
    match bits {
        224 => Some(digest::<Sha224>(bytes)),
        0 | 256 => Some(digest::<Sha256>(bytes)),
        384 => Some(digest::<Sha384>(bytes)),
        512 => Some(digest::<Sha512>(bytes)),
        _ => None,
    }
}

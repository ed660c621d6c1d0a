//! AES in the modes ECB, CBC and GCM.

use aes::cipher::block_padding::Pkcs7;
use aes::cipher::consts::{U12, U16};
use aes::cipher::{
    BlockCipherDecrypt, BlockCipherEncrypt, BlockModeDecrypt, BlockModeEncrypt, BlockSizeUser,
    KeyInit, KeyIvInit,
};
use aes::{Aes128, Aes192, Aes256};
use aes_gcm::AesGcm;
use aes_gcm::aead::{Aead, Payload};
use arrow::array::ArrayRef;
use datafusion::common::ScalarValue;
use delta_error::{Error, ErrorClass, Result};

use crate::builtins::strings::rows::{Bytes, Reader, Row, Texts, read};
use crate::expression::{Batch, Kernel, Typed};
use crate::registry::{Body, Call, Family, Function, Kind};
use crate::types::Type;

pub(super) const FAMILY: Family = Family {
    title: "Encryption",
    kind: Kind::Scalar,
    kernels: &[ENCRYPT, ENCRYPT_RANDOMLY],
    functions: &[
        Function {
            names: &["aes_encrypt"],
            signatures: &["aes_encrypt(expr BINARY, key BINARY, mode STRING = 'GCM', \
                           padding STRING = 'DEFAULT', iv BINARY = '', aad BINARY = '') -> BINARY"],
            doc: "Encrypts `expr` with a key of 16, 24 or 32 bytes. `mode` is `GCM`, whose \
                  padding is `NONE`, or `CBC` or `ECB`, whose padding is `PKCS`. The result starts \
                  with the initialization vector `iv`, which is random unless given, and has 12 \
                  bytes for GCM, 16 for CBC and none for ECB. GCM also authenticates `aad`.",
            examples: &[
                ("length(aes_encrypt('lake', 'sixteen byte key'))", "32"),
                (
                    "hex(aes_encrypt('lake', 'sixteen byte key', 'ECB'))",
                    "7E4248B26240391E75F5AA4FB91636C7",
                ),
            ],
            body: Body::Build(plan_encrypt),
        },
        Function {
            names: &["aes_decrypt"],
            signatures: &["aes_decrypt(expr BINARY, key BINARY, mode STRING = 'GCM', \
                           padding STRING = 'DEFAULT', aad BINARY = '') -> BINARY"],
            doc: "Reverses `aes_encrypt`.",
            examples: &[
                (
                    "aes_decrypt(aes_encrypt('lake', 'sixteen byte key'), 'sixteen byte key')",
                    "lake",
                ),
                (
                    "aes_decrypt(aes_encrypt('lake', repeat('k', 24), 'CBC'), repeat('k', 24), 'CBC')",
                    "lake",
                ),
            ],
            body: Body::Kernel(|batch| decrypt(batch, false)),
        },
        Function {
            names: &["try_aes_decrypt"],
            signatures: &["try_aes_decrypt(expr BINARY, key BINARY, mode STRING = 'GCM', \
                           padding STRING = 'DEFAULT', aad BINARY = '') -> BINARY"],
            doc: "Is like `aes_decrypt`, but returns NULL where that fails.",
            examples: &[(
                "try_aes_decrypt(aes_encrypt('lake', repeat('a', 32)), repeat('b', 32))",
                "NULL",
            )],
            body: Body::Kernel(|batch| decrypt(batch, true)),
        },
    ],
};

const ENCRYPT: Kernel = Kernel::new("aes_encrypt", encrypt);
const ENCRYPT_RANDOMLY: Kernel = Kernel::volatile("aes_encrypt_randomly", encrypt);

/// Reads the input, the key, the mode and the padding.
type Common = (Bytes, Bytes, Texts, Texts);

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Ecb,
    Cbc,
    Gcm,
}

impl Mode {
    fn new(name: &str, padding: &str, aad: &[u8]) -> Result<Self> {
        let modes =
            [("GCM", "NONE", Self::Gcm), ("CBC", "PKCS", Self::Cbc), ("ECB", "PKCS", Self::Ecb)];
        let is_default = padding.eq_ignore_ascii_case("DEFAULT");
        let mode = modes.into_iter().find(|(own, own_padding, _)| {
            name.eq_ignore_ascii_case(own)
                && (is_default || padding.eq_ignore_ascii_case(own_padding))
        });
        let problem = match mode {
            Some((.., mode)) if mode == Self::Gcm || aad.is_empty() => return Ok(mode),
            Some(_) => "only GCM authenticates additional data".to_owned(),
            None => format!(
                "AES has no mode `{name}` with the padding `{padding}`. \
                 Use GCM with NONE, or CBC or ECB with PKCS"
            ),
        };
        Err(Error::new(ErrorClass::UnsupportedFeature, problem))
    }

    fn iv_length(self) -> usize {
        match self {
            Self::Ecb => 0,
            Self::Cbc => 16,
            Self::Gcm => 12,
        }
    }
}

fn invalid(message: impl ToString) -> Error {
    Error::new(ErrorClass::InvalidParameterValue, message)
}

fn plan_encrypt(call: Call) -> Result<Typed> {
    let mode = call.cx.constant(&call.args[2])?;
    let is_ecb = mode
        .as_ref()
        .and_then(|mode| mode.try_as_str()?)
        .is_some_and(|mode| mode.eq_ignore_ascii_case("ECB"));
    let has_iv = matches!(call.cx.constant(&call.args[4])?, Some(ScalarValue::Binary(Some(iv))) if !iv.is_empty());
    let kernel = if is_ecb || has_iv { ENCRYPT } else { ENCRYPT_RANDOMLY };
    Ok(call.cx.kernel(kernel, call.args, Type::Binary))
}

fn encrypt(batch: &Batch) -> Result<ArrayRef> {
    let common = Common::new(batch, 0)?;
    let rest = <(Bytes, Bytes)>::new(batch, 4)?;
    read::<Row>(batch)?.try_map(|row| {
        let Some(((input, key, mode, padding), (iv, aad))) = common.get(row).zip(rest.get(row))
        else {
            return Ok(None);
        };
        let mode = Mode::new(mode, padding, aad)?;
        let length = mode.iv_length();
        let mut output = iv.to_vec();
        if iv.is_empty() {
            output.resize(length, 0);
            getrandom::fill(&mut output).map_err(Error::internal)?;
        } else if iv.len() != length {
            let given = iv.len();
            return Err(invalid(format!("this mode needs an `iv` of {length} bytes, not {given}")));
        }
        let job = Job { mode, key, iv: &output, input, aad, is_decrypting: false };
        output.extend(job.run()?);
        Ok(Some(output))
    })
}

fn decrypt(batch: &Batch, or_null: bool) -> Result<ArrayRef> {
    let common = Common::new(batch, 0)?;
    let aads = Bytes::new(batch, 4)?;
    read::<Row>(batch)?.try_map(|row| {
        let Some(((input, key, mode, padding), aad)) = common.get(row).zip(aads.get(row)) else {
            return Ok(None);
        };
        let output = Mode::new(mode, padding, aad).and_then(|mode| {
            let (iv, input) = input.split_at(mode.iv_length().min(input.len()));
            Job { mode, key, iv, input, aad, is_decrypting: true }.run()
        });
        if or_null { Ok(output.ok()) } else { output.map(Some) }
    })
}

/// The encryption or decryption of one value.
struct Job<'a> {
    mode: Mode,
    key: &'a [u8],
    iv: &'a [u8],
    input: &'a [u8],
    aad: &'a [u8],
    is_decrypting: bool,
}

impl Job<'_> {
    fn run(&self) -> Result<Vec<u8>> {
        let output = match self.key.len() {
            16 => self.run_with::<Aes128>(),
            24 => self.run_with::<Aes192>(),
            32 => self.run_with::<Aes256>(),
            other => {
                return Err(invalid(format!("an AES key has 16, 24 or 32 bytes, not {other}")));
            }
        };
        output.ok_or_else(|| {
            invalid(
                "the value is damaged, or was not encrypted with this key and mode. \
                 Use try_aes_decrypt to get NULL instead",
            )
        })
    }

    fn run_with<C>(&self) -> Option<Vec<u8>>
    where
        C: BlockSizeUser<BlockSize = U16> + BlockCipherEncrypt + BlockCipherDecrypt + KeyInit,
    {
        let Self { mode, key, iv, input, aad, is_decrypting } = *self;
        match (mode, is_decrypting) {
            (Mode::Gcm, _) => {
                let cipher = AesGcm::<C, U12>::new_from_slice(key).ok()?;
                let nonce = iv.try_into().ok()?;
                let payload = Payload { msg: input, aad };
                if is_decrypting {
                    cipher.decrypt(nonce, payload).ok()
                } else {
                    cipher.encrypt(nonce, payload).ok()
                }
            }
            // Java takes no blocks at all for an empty value.
            (_, true) if input.is_empty() && iv.len() == mode.iv_length() => Some(Vec::new()),
            (Mode::Cbc, true) => cbc::Decryptor::<C>::new_from_slices(key, iv)
                .ok()?
                .decrypt_padded_vec::<Pkcs7>(input)
                .ok(),
            (Mode::Cbc, false) => Some(
                cbc::Encryptor::<C>::new_from_slices(key, iv)
                    .ok()?
                    .encrypt_padded_vec::<Pkcs7>(input),
            ),
            (Mode::Ecb, true) => ecb::Decryptor::<C>::new_from_slice(key)
                .ok()?
                .decrypt_padded_vec::<Pkcs7>(input)
                .ok(),
            (Mode::Ecb, false) => Some(
                ecb::Encryptor::<C>::new_from_slice(key).ok()?.encrypt_padded_vec::<Pkcs7>(input),
            ),
        }
    }
}

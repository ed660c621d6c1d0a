//! The separator of a CSV file's values.

/// A field separator of 1 to `MAX_BYTES` bytes, stored inline.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Separator {
    pub bytes: [u8; Self::MAX_BYTES],
    pub length: u8,
}

impl Separator {
    pub(crate) const MAX_BYTES: usize = 15;
    pub(crate) const TAB: Self = Self::ascii(b'\t');

    pub(crate) const fn ascii(byte: u8) -> Self {
        let mut bytes = [0; Self::MAX_BYTES];
        bytes[0] = byte;
        Self { bytes, length: 1 }
    }

    pub(crate) fn new(text: &str) -> Option<Self> {
        let mut bytes = [0; Self::MAX_BYTES];
        bytes.get_mut(..text.len())?.copy_from_slice(text.as_bytes());
        (!text.is_empty() && !text.contains(['\r', '\n']))
            .then_some(Self { bytes, length: text.len() as u8 })
    }

    pub(crate) fn as_bytes(&self) -> &[u8] {
        &self.bytes[..self.length.into()]
    }
}

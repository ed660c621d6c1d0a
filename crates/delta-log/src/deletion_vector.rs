//! Reads and writes deletion vectors, which hold the physical row numbers of a data file's deleted
//! rows.

use delta_storage::{FileLocation, RangeReader, TableStore, uri};
use roaring::{RoaringBitmap, RoaringTreemap};

use crate::actions::DeletionVector;
use crate::error::{Error, Result};

const FORMAT_VERSION: u8 = 1;
const PORTABLE_MAGIC: u32 = 1_681_511_377;
/// The magic number of an older format, which has a length before each 32-bit bitmap. Spark still
/// reads this format.
const NATIVE_MAGIC: u32 = 1_681_511_376;
const ENCODED_UUID_LENGTH: usize = 20;

impl DeletionVector {
    /// Reads and verifies the deleted row numbers.
    ///
    /// # Errors
    ///
    /// Fails if the deletion vector cannot be read, is malformed, or has the wrong size, checksum
    /// or cardinality.
    pub async fn load(&self, table: &TableStore) -> Result<RoaringTreemap> {
        self.read(table).await.map_err(|error| error.in_table(table))
    }

    /// Returns the location of the deletion vector's file, or `None` if the vector is inline in the
    /// log.
    pub(crate) fn location(&self, table: &TableStore) -> Result<Option<FileLocation>> {
        Ok(self.logged_path()?.map(|path| table.locate(&path)).transpose()?)
    }

    /// Returns the path of the deletion vector's file, URI-encoded like the logged path of a data
    /// file, or `None` if the vector is inline.
    pub(crate) fn logged_path(&self) -> Result<Option<String>> {
        let invalid = |detail| {
            Error::invalid_log(format!("the deletion vector `{}` {detail}", self.unique_id()))
        };
        let text = &self.path_or_inline_dv;
        match self.storage_type.as_str() {
            "i" => Ok(None),
            "u" => Ok(Some(uri::encode(
                &relative_path(text).ok_or_else(|| invalid("does not name a file"))?,
            ))),
            "p" => Ok(Some(text.clone())),
            _ => Err(invalid("has an unknown storage type")),
        }
    }

    pub(crate) fn file_name(id: uuid::Uuid) -> String {
        format!("deletion_vector_{id}.bin")
    }

    /// Serializes `rows` onto the end of `content`, the bytes of the deletion vector file with this
    /// `id`, and returns the new vector's descriptor.
    pub(crate) fn append(
        content: &mut Vec<u8>,
        id: uuid::Uuid,
        mut rows: RoaringTreemap,
    ) -> Result<Self> {
        let too_large = || Error::invalid_input("a deletion vector cannot exceed 2 GiB");
        rows.optimize();
        let mut bitmap = PORTABLE_MAGIC.to_le_bytes().to_vec();
        rows.serialize_into(&mut bitmap).map_err(|_| too_large())?;
        if content.is_empty() {
            content.push(FORMAT_VERSION);
        }
        let size_in_bytes = i32::try_from(bitmap.len()).map_err(|_| too_large())?;
        let offset = Some(i32::try_from(content.len()).map_err(|_| too_large())?);
        content.extend(size_in_bytes.to_be_bytes());
        content.extend(&bitmap);
        content.extend(crc32fast::hash(&bitmap).to_be_bytes());
        Ok(Self {
            storage_type: "u".to_owned(),
            path_or_inline_dv: z85::encode(id.as_bytes()),
            offset,
            size_in_bytes,
            cardinality: rows.len().cast_signed(),
        })
    }

    async fn read(&self, table: &TableStore) -> Result<RoaringTreemap> {
        let invalid = |detail: &str| {
            Error::invalid_log(format!("the deletion vector `{}` {detail}", self.unique_id()))
        };
        let size =
            usize::try_from(self.size_in_bytes).map_err(|_| invalid("has a negative size"))?;
        let Some(file) = self.location(table)? else {
            let bytes =
                z85::decode(&self.path_or_inline_dv).map_err(|_| invalid("is not valid Z85"))?;
            let bytes = bytes.get(..size).ok_or_else(|| invalid("is too short"))?;
            return self.decode(bytes).map_err(|detail| invalid(&format!("is damaged ({detail})")));
        };
        // The file's first byte is the format version, so a missing or zero offset is read as 1.
        let offset = u64::try_from(self.offset.unwrap_or(0))
            .map_err(|_| invalid("has a negative offset"))?;
        self.read_from(&file, offset.max(1), size).await
    }

    async fn read_from(
        &self,
        file: &FileLocation,
        offset: u64,
        size: usize,
    ) -> Result<RoaringTreemap> {
        let end = offset + 4 + size as u64 + 4;
        let parts = RangeReader::open(file, Some(end)).await?.read(&[0..1, offset..end]).await?;
        let [version, framed] = parts.as_slice() else {
            return Err(file.damaged("it is too short").into());
        };
        if version[..] != [FORMAT_VERSION] {
            return Err(file.damaged("it has an unknown format version").into());
        }
        let frame = framed
            .split_first_chunk()
            .and_then(|(length, rest)| Some((length, rest.split_last_chunk()?)));
        let (length, (bitmap, checksum)) = frame.ok_or_else(|| file.damaged("it is too short"))?;
        if u32::from_be_bytes(*length) as usize != size {
            return Err(file.damaged("a vector's size differs from the log's").into());
        }
        if u32::from_be_bytes(*checksum) != crc32fast::hash(bitmap) {
            return Err(file.damaged("a vector's checksum is wrong").into());
        }
        Ok(self.decode(bitmap).map_err(|detail| file.damaged(detail))?)
    }

    fn decode(&self, bytes: &[u8]) -> Result<RoaringTreemap, String> {
        let (magic, rest) = bytes.split_first_chunk().ok_or("the bitmap is too short")?;
        let rows = match (u32::from_le_bytes(*magic), u32::from_be_bytes(*magic)) {
            (PORTABLE_MAGIC, _) => RoaringTreemap::deserialize_from(rest).ok(),
            (NATIVE_MAGIC, _) => decode_native(rest, u32::from_le_bytes),
            (_, NATIVE_MAGIC) => decode_native(rest, u32::from_be_bytes),
            _ => None,
        };
        let rows = rows.ok_or("the bitmap is malformed")?;
        if i64::try_from(rows.len()) != Ok(self.cardinality) {
            return Err(format!(
                "it holds {} rows where the log says {}",
                rows.len(),
                self.cardinality
            ));
        }
        Ok(rows)
    }
}

fn decode_native(bytes: &[u8], number: fn([u8; 4]) -> u32) -> Option<RoaringTreemap> {
    let (count, mut rest) = bytes.split_first_chunk()?;
    let mut bitmaps = Vec::new();
    for high_bits in 0..number(*count) {
        let (length, after) = rest.split_first_chunk()?;
        let (bitmap, after) = after.split_at_checked(number(*length) as usize)?;
        bitmaps.push((high_bits, RoaringBitmap::deserialize_from(bitmap).ok()?));
        rest = after;
    }
    Some(RoaringTreemap::from_bitmaps(bitmaps))
}

/// Decodes the relative path of a deletion vector file from `text`, which is an optional folder
/// name followed by a Z85-encoded UUID.
fn relative_path(text: &str) -> Option<String> {
    let (folder, encoded) = text.split_at_checked(text.len().checked_sub(ENCODED_UUID_LENGTH)?)?;
    let id = uuid::Uuid::from_slice(&z85::decode(encoded).ok()?).ok()?;
    let separator = if folder.is_empty() { "" } else { "/" };
    Some(format!("{folder}{separator}{}", DeletionVector::file_name(id)))
}

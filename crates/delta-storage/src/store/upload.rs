//! Sends a file to a remote store, in parts if it is large.
//!
//! A store keeps, and charges for, the parts of an upload that is neither completed nor aborted.
//! `object_store`'s own writer does not abort when one of the last parts fails, or when it is
//! dropped.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use bytes::Bytes;
use object_store::path::Path;
use object_store::{MultipartUpload, ObjectStore, ObjectStoreExt, PutPayloadMut, Result};
use tokio::task::JoinSet;

use super::FileLocation;

/// The size of each part of a multipart upload. Some stores require all parts but the last to have
/// the same size.
const PART_BYTES: usize = 10 * 1024 * 1024;
const PARTS_IN_FLIGHT: usize = 4;

/// The number of multipart uploads in this process that are neither completed nor aborted.
static UNFINISHED: AtomicUsize = AtomicUsize::new(0);

/// Returns whether this process has a multipart upload that is neither completed nor aborted.
///
/// A write that fails or is dropped aborts its uploads in the background. Before exiting, a program
/// should keep its runtime alive briefly while this returns true.
pub fn has_unfinished_uploads() -> bool {
    UNFINISHED.load(Ordering::Relaxed) > 0
}

/// An upload of one file. Dropping it before [`Self::finish`] has succeeded aborts the upload.
pub(super) struct Upload {
    store: Arc<dyn ObjectStore>,
    path: Path,
    buffer: PutPayloadMut,
    multipart: Option<Multipart>,
}

struct Multipart {
    upload: Box<dyn MultipartUpload>,
    parts: JoinSet<Result<()>>,
}

impl Multipart {
    fn new(upload: Box<dyn MultipartUpload>) -> Self {
        UNFINISHED.fetch_add(1, Ordering::Relaxed);
        Self { upload, parts: JoinSet::new() }
    }

    async fn wait_until_in_flight(&mut self, count: usize) -> Result<()> {
        while self.parts.len() > count {
            self.parts.join_next().await.transpose()?.transpose()?;
        }
        Ok(())
    }
}

impl Drop for Multipart {
    fn drop(&mut self) {
        UNFINISHED.fetch_sub(1, Ordering::Relaxed);
    }
}

impl Upload {
    pub(super) fn new(location: &FileLocation) -> Self {
        Self {
            store: Arc::clone(&location.store),
            path: location.path.clone(),
            buffer: PutPayloadMut::new(),
            multipart: None,
        }
    }

    pub(super) async fn write(&mut self, mut bytes: Bytes) -> Result<()> {
        while !bytes.is_empty() {
            let room = PART_BYTES - self.buffer.content_length();
            self.buffer.push(bytes.split_to(room.min(bytes.len())));
            if self.buffer.content_length() == PART_BYTES {
                self.send_part().await?;
            }
        }
        Ok(())
    }

    async fn send_part(&mut self) -> Result<()> {
        let multipart = match &mut self.multipart {
            Some(multipart) => multipart,
            none => none.insert(Multipart::new(self.store.put_multipart(&self.path).await?)),
        };
        multipart.wait_until_in_flight(PARTS_IN_FLIGHT - 1).await?;
        let part = multipart.upload.put_part(std::mem::take(&mut self.buffer).freeze());
        multipart.parts.spawn(part);
        Ok(())
    }

    pub(super) async fn finish(mut self) -> Result<()> {
        if self.multipart.is_some() && !self.buffer.is_empty() {
            self.send_part().await?;
        }
        let Some(multipart) = &mut self.multipart else {
            let content = std::mem::take(&mut self.buffer).freeze();
            return self.store.put(&self.path, content).await.map(drop);
        };
        multipart.wait_until_in_flight(0).await?;
        multipart.upload.complete().await?;
        self.multipart = None;
        Ok(())
    }
}

impl Drop for Upload {
    fn drop(&mut self) {
        if let Some(mut multipart) = self.multipart.take()
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            runtime.spawn(async move {
                multipart.parts.shutdown().await;
                multipart.upload.abort().await
            });
        }
    }
}

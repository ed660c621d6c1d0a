//! A store in memory that delays each request, and records it.

use std::fmt;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use futures::stream::BoxStream;
use object_store::memory::InMemory;
use object_store::path::Path;
use object_store::throttle::{ThrottleConfig, ThrottledStore};
use object_store::{
    CopyOptions, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta, ObjectStore,
    PutMultipartOptions, PutOptions, PutPayload, PutResult, Result,
};

#[derive(Debug)]
pub(crate) struct CountingStore {
    inner: ThrottledStore<InMemory>,
    requests: Mutex<Vec<String>>,
    reading: AtomicUsize,
    peak_reads: AtomicUsize,
}

impl CountingStore {
    pub(crate) fn new() -> Self {
        Self {
            inner: ThrottledStore::new(InMemory::new(), ThrottleConfig::default()),
            requests: Mutex::default(),
            reading: AtomicUsize::new(0),
            peak_reads: AtomicUsize::new(0),
        }
    }

    pub(crate) fn set_delay(&self, delay: Duration) {
        self.inner.config_mut(|config| {
            config.wait_get_per_call = delay;
            config.wait_put_per_call = delay;
            config.wait_list_per_call = delay;
            config.wait_delete_per_call = delay;
            config.wait_list_with_delimiter_per_call = delay;
        });
    }

    /// Returns the requests since the last call, such as `GET t/1.parquet`, and the peak number of
    /// concurrent reads.
    pub(crate) fn take(&self) -> (Vec<String>, usize) {
        let mut requests = self.requests.lock().unwrap_or_else(PoisonError::into_inner);
        (std::mem::take(&mut requests), self.peak_reads.swap(0, Ordering::Relaxed))
    }

    fn record(&self, method: &str, path: Option<&Path>) {
        let mut requests = self.requests.lock().unwrap_or_else(PoisonError::into_inner);
        requests.push(format!("{method} {}", path.map_or("", Path::as_ref)));
    }
}

impl fmt::Display for CountingStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("counting")
    }
}

#[async_trait]
impl ObjectStore for CountingStore {
    async fn put_opts(
        &self,
        path: &Path,
        payload: PutPayload,
        options: PutOptions,
    ) -> Result<PutResult> {
        self.record("PUT", Some(path));
        self.inner.put_opts(path, payload, options).await
    }

    async fn put_multipart_opts(
        &self,
        path: &Path,
        options: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        self.record("POST", Some(path));
        self.inner.put_multipart_opts(path, options).await
    }

    async fn get_opts(&self, path: &Path, options: GetOptions) -> Result<GetResult> {
        self.record(if options.head { "HEAD" } else { "GET" }, Some(path));
        self.peak_reads
            .fetch_max(self.reading.fetch_add(1, Ordering::Relaxed) + 1, Ordering::Relaxed);
        let answer = self.inner.get_opts(path, options).await;
        self.reading.fetch_sub(1, Ordering::Relaxed);
        answer
    }

    fn delete_stream(
        &self,
        paths: BoxStream<'static, Result<Path>>,
    ) -> BoxStream<'static, Result<Path>> {
        self.record("DELETE", None);
        self.inner.delete_stream(paths)
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        self.record("LIST", prefix);
        self.inner.list(prefix)
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        self.record("LIST", prefix);
        self.inner.list_with_delimiter(prefix).await
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> Result<()> {
        self.record("COPY", Some(from));
        self.inner.copy_opts(from, to, options).await
    }
}

//! An object store that reads with credentials for reading, and writes with those for writing.

use std::fmt;
use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use futures::StreamExt;
use futures::stream::BoxStream;
use object_store::path::Path;
use object_store::{
    CopyOptions, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta, ObjectStore,
    PutMultipartOptions, PutOptions, PutPayload, PutResult, Result,
};
use url::{Position, Url};

use super::client;
use super::options::{Cloud, Options};
use super::vended::{Access, VendedCredentials};

pub(super) struct VendedStore {
    cloud: Cloud,
    url: Url,
    options: Options,
    credentials: Arc<VendedCredentials>,
    reader: Arc<dyn ObjectStore>,
    /// Built at the first write, since building a client loads the system's certificates.
    writer: OnceLock<Arc<dyn ObjectStore>>,
}

impl VendedStore {
    pub(super) fn new(
        cloud: Cloud,
        url: &Url,
        options: &Options,
        credentials: &Arc<VendedCredentials>,
    ) -> delta_error::Result<Self> {
        Ok(Self {
            cloud,
            url: url.clone(),
            options: options.clone(),
            credentials: Arc::clone(credentials),
            reader: client::build(cloud, url, options, Some((credentials, Access::Read)))?,
            writer: OnceLock::new(),
        })
    }

    fn writer(&self) -> Result<&Arc<dyn ObjectStore>> {
        if let Some(writer) = self.writer.get() {
            return Ok(writer);
        }
        let vended = Some((&self.credentials, Access::ReadWrite));
        let writer =
            client::build(self.cloud, &self.url, &self.options, vended).map_err(|error| {
                object_store::Error::Generic { store: "catalog", source: Box::new(error) }
            })?;
        Ok(self.writer.get_or_init(|| writer))
    }
}

impl fmt::Display for VendedStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.url[..Position::BeforePath])
    }
}

impl fmt::Debug for VendedStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "VendedStore({self})")
    }
}

#[async_trait]
impl ObjectStore for VendedStore {
    async fn put_opts(&self, path: &Path, bytes: PutPayload, how: PutOptions) -> Result<PutResult> {
        self.writer()?.put_opts(path, bytes, how).await
    }

    async fn put_multipart_opts(
        &self,
        path: &Path,
        how: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        self.writer()?.put_multipart_opts(path, how).await
    }

    async fn get_opts(&self, path: &Path, how: GetOptions) -> Result<GetResult> {
        self.reader.get_opts(path, how).await
    }

    fn delete_stream(
        &self,
        paths: BoxStream<'static, Result<Path>>,
    ) -> BoxStream<'static, Result<Path>> {
        match self.writer() {
            Ok(writer) => writer.delete_stream(paths),
            Err(error) => futures::stream::iter([Err(error)]).boxed(),
        }
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        self.reader.list(prefix)
    }

    fn list_with_offset(
        &self,
        prefix: Option<&Path>,
        offset: &Path,
    ) -> BoxStream<'static, Result<ObjectMeta>> {
        self.reader.list_with_offset(prefix, offset)
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        self.reader.list_with_delimiter(prefix).await
    }

    async fn copy_opts(&self, from: &Path, to: &Path, how: CopyOptions) -> Result<()> {
        self.writer()?.copy_opts(from, to, how).await
    }
}

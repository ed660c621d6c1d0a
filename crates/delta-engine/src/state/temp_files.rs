//! Spill files without names, which the system deletes however the process ends.
//!
//! DataFusion's own are in a folder that only a normal exit removes.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::sync::{Arc, Mutex, PoisonError};

use bytes::Bytes;
use datafusion::error::Result;
use datafusion::execution::spill_file::{SpillFile, SpillWriter, TempFileFactory};
use futures::stream::{self, BoxStream, StreamExt};

const READ_SIZE: u64 = 128 << 10;

/// Creates its files in the system's folder for temporary files.
pub(super) struct UnnamedFiles;

impl TempFileFactory for UnnamedFiles {
    fn create_temp_file(&self, _: &str) -> Result<Arc<dyn SpillFile>> {
        let file = tempfile::tempfile().map_err(explain)?;
        Ok(Arc::new(UnnamedFile(Arc::new(Mutex::new(file)))))
    }
}

/// The file cannot be opened again, so its writer and readers share one handle, and each of them
/// seeks before it uses that.
#[derive(Clone)]
struct UnnamedFile(Arc<Mutex<File>>);

impl UnnamedFile {
    fn at<T>(
        &self,
        position: SeekFrom,
        access: impl FnOnce(&mut File) -> io::Result<T>,
    ) -> io::Result<T> {
        let mut file = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        file.seek(position).and_then(|_| access(&mut file)).map_err(explain)
    }
}

impl SpillFile for UnnamedFile {
    fn size(&self) -> Option<u64> {
        self.at(SeekFrom::End(0), File::stream_position).ok()
    }

    fn read_stream(&self) -> Result<BoxStream<'static, Result<Bytes>>> {
        let chunks = stream::try_unfold((self.clone(), 0), async |(file, start)| {
            let mut chunk = Vec::with_capacity(READ_SIZE as usize);
            file.at(SeekFrom::Start(start), |file| file.take(READ_SIZE).read_to_end(&mut chunk))?;
            let end = start + chunk.len() as u64;
            Ok((end > start).then(|| (chunk.into(), (file, end))))
        });
        Ok(chunks.boxed())
    }

    fn open_writer(&self) -> Result<Box<dyn SpillWriter>> {
        Ok(Box::new(self.clone()))
    }
}

impl Write for UnnamedFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.at(SeekFrom::End(0), |file| file.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl SpillWriter for UnnamedFile {
    fn finish(&mut self) -> Result<()> {
        Ok(())
    }
}

fn explain(error: io::Error) -> io::Error {
    let message = format!(
        "rows that exceed the memory limit cannot be kept in {}: {error}. Make room there, or \
         name another folder in TMPDIR",
        std::env::temp_dir().display()
    );
    io::Error::new(error.kind(), message)
}

#[cfg(test)]
mod tests {
    use futures::TryStreamExt;

    use super::*;

    #[tokio::test]
    async fn readers_and_the_writer_keep_their_own_positions() {
        let bytes: Vec<_> = (0..3 * READ_SIZE).map(|at| (at % 251) as u8).collect();
        let (early, late) = bytes.split_at(2 * READ_SIZE as usize);
        let file = UnnamedFiles.create_temp_file("a test").unwrap();
        let mut writer = file.open_writer().unwrap();
        writer.write_all(early).unwrap();
        let mut first = file.read_stream().unwrap();
        let start = first.try_next().await.unwrap().unwrap();
        writer.write_all(late).unwrap();
        let second: Vec<_> = file.read_stream().unwrap().try_collect().await.unwrap();
        let rest: Vec<_> = first.try_collect().await.unwrap();
        assert_eq!(second.concat(), bytes);
        assert_eq!([start.to_vec(), rest.concat()].concat(), bytes);
        assert_eq!(file.size(), Some(bytes.len() as u64));
    }
}

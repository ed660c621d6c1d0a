//! A separate Tokio runtime for connections, so that a process that is busy computing still answers
//! pings.

use std::future::Future;
use std::sync::LazyLock;

use datafusion::common::runtime::SpawnedTask;
use tokio::runtime::{Builder, Handle, Runtime};

use crate::error::{Error, Result};

const CORES_PER_THREAD: usize = 4;

static RUNTIME: LazyLock<std::io::Result<Runtime>> = LazyLock::new(|| {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    Builder::new_multi_thread()
        .worker_threads(cores.div_ceil(CORES_PER_THREAD))
        .enable_all()
        .build()
});

/// A handle to a Tokio runtime, which hyper can use as its executor.
#[derive(Debug, Clone)]
pub(crate) struct Threads(pub Handle);

impl Threads {
    /// Returns the process-wide runtime for connections, starting it on first use.
    pub(crate) fn for_network() -> Result<Self> {
        match &*RUNTIME {
            Ok(runtime) => Ok(Self(runtime.handle().clone())),
            Err(error) => Err(Error::Invalid(format!("cannot start a thread: {error}"))),
        }
    }

    /// Spawns `task` on this runtime. Dropping the returned handle aborts the task.
    pub(crate) fn spawn<T: Send + 'static>(
        &self,
        task: impl Future<Output = T> + Send + 'static,
    ) -> SpawnedTask<T> {
        let _inside = self.0.enter();
        SpawnedTask::spawn(task)
    }
}

impl<F: Future<Output: Send> + Send + 'static> hyper::rt::Executor<F> for Threads {
    fn execute(&self, task: F) {
        self.0.spawn(task);
    }
}

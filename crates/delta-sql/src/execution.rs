//! Runs each statement on its own thread, so that Ctrl-C is handled whatever the statement does.
//!
//! A statement runs on a copy of the session. A cancelled statement that does not stop in time is
//! abandoned, and can no longer commit.

use std::num::NonZeroUsize;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender, sync_channel};
use std::time::{Duration, Instant};

use arrow::array::RecordBatch;
use delta_engine::{Output, Progress, Report, STACK_SIZE, Session, Status};
use delta_error::Error;
use delta_syntax::Statement;
use futures::FutureExt;
use futures::future::{AbortHandle, Abortable};
use signal_hook::consts::SIGINT;
use tokio::runtime::{Handle, Runtime};

use crate::failure::Failure;
use crate::progress_bar::ProgressBar;

const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// How long to wait for a cancelled statement to report a commit that has succeeded, and again for
/// the statement to clean up.
const CANCEL_GRACE_PERIOD: Duration = Duration::from_millis(300);

/// How long to wait for a cancelled statement that has files to delete. Another Ctrl-C ends the wait.
const CLEAN_UP_TIMEOUT: Duration = Duration::from_secs(10);

/// How long the process waits at exit for the object store to abort the uploads of a failed write.
const UPLOAD_ABORT_TIMEOUT: Duration = Duration::from_secs(10);

/// Owns the session and the async runtime, and starts statements.
pub(crate) struct Executor {
    pub session: Session,
    runtime: Option<Runtime>,
    handle: Handle,
    interrupt: Arc<AtomicBool>,
    was_cancelled: Arc<AtomicBool>,
}

/// A statement to run.
#[derive(Clone)]
pub(crate) enum Request {
    /// SQL that the user wrote.
    Text(String),
    /// A query or inspection that a dot command has built.
    Built(Box<Statement>),
}

impl Request {
    /// Returns whether the statement only reads, and so is safe to repeat.
    pub(crate) fn is_query(&self, session: &Session) -> bool {
        match self {
            Self::Text(sql) => session.is_query(sql),
            Self::Built(_) => true,
        }
    }
}

/// A message from a statement's thread.
pub(crate) enum Event<T> {
    /// A batch of the result. A query yields at least one batch, which may be empty.
    Rows(RecordBatch),
    End(T),
}

/// How a statement succeeded: a query with its notices, or another statement with its report.
pub(crate) enum Ending {
    Rows { notices: Vec<String> },
    Done(Report),
}

type Sender<T> = SyncSender<Result<Event<T>, Failure>>;

/// A handle to a running statement. Dropping the handle cancels the statement.
pub(crate) struct Running<T> {
    events: Receiver<Result<Event<T>, Failure>>,
    abort: AbortHandle,
    progress: Progress,
    interrupt: Arc<AtomicBool>,
    was_cancelled: Arc<AtomicBool>,
    pub bar: ProgressBar,
}

impl Executor {
    pub(crate) fn new(session: Session, threads: NonZeroUsize) -> Result<Self, Failure> {
        let mut runtime = tokio::runtime::Builder::new_multi_thread();
        let runtime =
            runtime.worker_threads(threads.get()).thread_stack_size(STACK_SIZE).enable_all();
        let runtime = runtime.build().map_err(Failure::Start)?;
        let handle = runtime.handle().clone();
        Ok(Self {
            session,
            runtime: Some(runtime),
            handle,
            interrupt: Arc::default(),
            was_cancelled: Arc::default(),
        })
    }

    #[cfg(feature = "cluster")]
    pub(crate) fn block_on<T>(&self, work: impl Future<Output = T>) -> T {
        self.handle.block_on(work)
    }

    /// Makes Ctrl-C cancel a statement, instead of ending the process.
    pub(crate) fn catch_interrupts(&self) -> Result<(), Failure> {
        signal_hook::flag::register(SIGINT, Arc::clone(&self.interrupt))
            .map(drop)
            .map_err(Failure::Start)
    }

    /// Makes the first Ctrl-C cancel a statement and a second one end the process. A script needs
    /// this, because it cannot notice the first Ctrl-C while it is blocked on a full pipe.
    pub(crate) fn exit_at_second_interrupt(&self) -> Result<(), Failure> {
        signal_hook::flag::register_conditional_shutdown(SIGINT, 130, Arc::clone(&self.interrupt))
            .map_err(Failure::Start)?;
        self.catch_interrupts()
    }

    /// Returns whether Ctrl-C was pressed since the last call.
    pub(crate) fn take_interrupt(&self) -> bool {
        self.interrupt.swap(false, Ordering::Relaxed)
    }

    /// Sleeps for `time`. Returns false if Ctrl-C ended the sleep early.
    pub(crate) fn sleep(&self, time: Duration) -> bool {
        let started = Instant::now();
        while !self.take_interrupt() {
            if started.elapsed() >= time {
                return true;
            }
            std::thread::sleep(POLL_INTERVAL);
        }
        false
    }

    pub(crate) fn handle(&self) -> &Handle {
        &self.handle
    }

    /// Starts a statement. The last event carries the copy of the session with the statement's changes.
    pub(crate) fn statement(
        &self,
        request: Request,
        shows_bar: bool,
    ) -> Result<Running<(Session, Ending)>, Failure> {
        self.start(shows_bar, async move |mut session, progress, events| {
            let output = match request {
                Request::Text(sql) => session.execute_with_progress(&sql, progress).await?,
                Request::Built(statement) => session.execute_built(*statement, progress).await?,
            };
            let ending = match output {
                Output::Done(report) => Ending::Done(report),
                Output::Rows(mut rows) => {
                    // Fetch the first batch before sending anything, so that a query that fails at
                    // once prints no header.
                    let first = rows.next_batch().await?;
                    let is_empty = first.is_none();
                    let mut next =
                        first.or_else(|| Some(RecordBatch::new_empty(Arc::clone(rows.schema()))));
                    while next.is_some_and(|batch| events.send(Ok(Event::Rows(batch))).is_ok())
                        && !is_empty
                    {
                        // Yield so that a cancellation is noticed even if the stream is always
                        // ready.
                        tokio::task::yield_now().await;
                        next = rows.next_batch().await?;
                    }
                    Ending::Rows { notices: rows.notices().to_vec() }
                }
                _ => Ending::Rows { notices: Vec::new() },
            };
            Ok((session, ending))
        })
    }

    /// Returns the warning that the user should confirm before the statement runs, if there is one.
    pub(crate) fn warning(&self, sql: &str) -> Result<Option<String>, Failure> {
        let sql = sql.to_owned();
        let mut running =
            self.start(true, async move |session, _, _| Ok(session.warning(&sql).await?))?;
        Ok(if let Event::End(warning) = running.next()? { warning } else { None })
    }

    /// Runs a query and returns all of its batches. Use this only for small results.
    pub(crate) fn collect(&self, query: Statement) -> Result<Vec<RecordBatch>, Failure> {
        let mut running = self.statement(Request::Built(Box::new(query)), true)?;
        let mut batches = Vec::new();
        while let Event::Rows(batch) = running.next()? {
            batches.push(batch);
        }
        Ok(batches)
    }

    /// Runs `work` on a new thread with a copy of the session.
    fn start<T: Send + 'static>(
        &self,
        shows_bar: bool,
        work: impl AsyncFnOnce(Session, Progress, Sender<T>) -> Result<T, Failure> + Send + 'static,
    ) -> Result<Running<T>, Failure> {
        if self.take_interrupt() {
            return Err(Failure::Cancelled("Cancelled before the statement started.".to_owned()));
        }
        let progress = Progress::default();
        let (sender, events) = sync_channel(2);
        let session = self.session.stand_in();
        let own_progress = progress.clone();
        let handle = self.handle.clone();
        let (abort, registration) = AbortHandle::new_pair();
        let thread = std::thread::Builder::new().stack_size(STACK_SIZE).spawn(move || {
            let work = AssertUnwindSafe(work(session, own_progress, sender.clone())).catch_unwind();
            if let Ok(outcome) = handle.block_on(Abortable::new(work, registration)) {
                let outcome =
                    outcome.unwrap_or_else(|panic| Err(Error::from_panic(&*panic).into()));
                // Sending fails if the statement was abandoned, and then nobody needs the outcome.
                let _ = sender.send(outcome.map(Event::End));
            }
        });
        thread.map_err(Failure::Start)?;
        let interrupt = Arc::clone(&self.interrupt);
        let was_cancelled = Arc::clone(&self.was_cancelled);
        Ok(Running {
            events,
            abort,
            progress,
            interrupt,
            was_cancelled,
            bar: ProgressBar::new(shows_bar),
        })
    }
}

impl Drop for Executor {
    /// Shuts the runtime down. Waits for its tasks only after a cancellation, since the tasks of a
    /// cancelled write still have to delete the files that they wrote.
    fn drop(&mut self) {
        let deadline = Instant::now() + UPLOAD_ABORT_TIMEOUT;
        while delta_log::has_unfinished_uploads() && Instant::now() < deadline {
            std::thread::sleep(POLL_INTERVAL);
        }
        let wait = if self.was_cancelled.load(Ordering::Relaxed) {
            CANCEL_GRACE_PERIOD
        } else {
            Duration::ZERO
        };
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_timeout(wait);
        }
    }
}

impl<T> Running<T> {
    pub(crate) fn status(&self) -> Status {
        self.progress.status()
    }

    /// Waits for the next event while updating the progress bar. Ctrl-C cancels the statement.
    pub(crate) fn next(&mut self) -> Result<Event<T>, Failure> {
        while !self.interrupt.swap(false, Ordering::Relaxed) {
            self.bar.update(|| self.progress.status());
            match self.events.recv_timeout(POLL_INTERVAL) {
                Ok(event) => return event,
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => {
                    return Err(Error::internal("the statement has vanished").into());
                }
            }
        }
        self.cancel()
    }

    /// Cancels the statement, and returns a failure that says whether anything was committed. If a
    /// statement that has begun to commit sends an event meanwhile, returns that event, and leaves
    /// the interrupt pending so that it stops whatever comes next.
    fn cancel(&mut self) -> Result<Event<T>, Failure> {
        self.progress.cancel();
        self.was_cancelled.store(true, Ordering::Relaxed);
        let mut deadline = Instant::now() + CANCEL_GRACE_PERIOD;
        while self.status().has_tried_commit && Instant::now() < deadline {
            if self.status().is_committing {
                deadline = Instant::now() + CANCEL_GRACE_PERIOD;
                self.bar.update(|| self.progress.status());
            }
            if self.interrupt.swap(false, Ordering::Relaxed) {
                break;
            }
            match self.events.recv_timeout(POLL_INTERVAL) {
                Ok(Err(Failure::Statement(error))) if error.is_cancellation() => break,
                Ok(event) => {
                    self.interrupt.store(true, Ordering::Relaxed);
                    return event;
                }
                Err(_) => {}
            }
        }
        let status = self.status();
        self.bar.hide();
        self.abort.abort();
        let wait = if status.has_started_file { CLEAN_UP_TIMEOUT } else { CANCEL_GRACE_PERIOD };
        let deadline = Instant::now() + wait;
        while Instant::now() < deadline
            && !self.interrupt.swap(false, Ordering::Relaxed)
            && self.events.recv_timeout(POLL_INTERVAL).err() != Some(RecvTimeoutError::Disconnected)
        {
        }
        Err(Failure::Cancelled(match status.committed {
            _ if status.is_committing => {
                "Cancelled during a commit, which may have landed. See DESCRIBE HISTORY.".to_owned()
            }
            Some(version) => format!(
                "Cancelled, but version {version} had been committed. The table is valid, and DESCRIBE HISTORY shows what was done."
            ),
            None => "Cancelled. This statement committed nothing.".to_owned(),
        }))
    }
}

impl<T> Drop for Running<T> {
    fn drop(&mut self) {
        self.progress.cancel();
        self.abort.abort();
    }
}

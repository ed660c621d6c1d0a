//! Runs each statement on a thread of its own, so that Ctrl-C is heard whatever the statement does.
//!
//! It runs on a fork of the session. One that does not stop in time is left behind, and cannot commit.

use std::num::NonZeroUsize;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender, sync_channel};
use std::time::{Duration, Instant};

use arrow::array::RecordBatch;
use delta_engine::{Output, Progress, Report, STACK_SIZE, Session, Status};
use delta_error::Error;
use futures::FutureExt;
use futures::future::{AbortHandle, Abortable};
use signal_hook::consts::SIGINT;
use tokio::runtime::{Handle, Runtime};

use crate::failure::Failure;
use crate::progress_bar::ProgressBar;

const TICK: Duration = Duration::from_millis(20);

/// How long a cancelled statement gets to report a commit that has landed, and then to clean up.
const GRACE: Duration = Duration::from_millis(300);

/// How long the store gets to abort the uploads of a write that failed.
const ABORT_GRACE: Duration = Duration::from_secs(10);

pub(crate) struct Executor {
    pub session: Session,
    runtime: Option<Runtime>,
    handle: Handle,
    interrupt: Arc<AtomicBool>,
    was_cancelled: Arc<AtomicBool>,
}

pub(crate) enum Event<T> {
    /// A query yields at least one, which may have no rows.
    Rows(RecordBatch),
    End(T),
}

pub(crate) enum Ending {
    Rows { notices: Vec<String> },
    Done(Report),
}

type Sender<T> = SyncSender<Result<Event<T>, Failure>>;

/// Dropping it stops the work.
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
        let (runtime, interrupt) = (runtime.build().map_err(Failure::Start)?, Arc::default());
        let handle = runtime.handle().clone();
        Ok(Self {
            session,
            runtime: Some(runtime),
            handle,
            interrupt,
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

    /// The same, for a script: the first Ctrl-C goes unheard while it waits for a full pipe.
    pub(crate) fn exit_at_second_interrupt(&self) -> Result<(), Failure> {
        signal_hook::flag::register_conditional_shutdown(SIGINT, 130, Arc::clone(&self.interrupt))
            .map_err(Failure::Start)?;
        self.catch_interrupts()
    }

    /// Whether Ctrl-C was pressed since the last call.
    pub(crate) fn take_interrupt(&self) -> bool {
        self.interrupt.swap(false, Ordering::Relaxed)
    }

    /// Returns false if Ctrl-C has cut it short.
    pub(crate) fn sleep(&self, time: Duration) -> bool {
        let started = Instant::now();
        while !self.take_interrupt() {
            if started.elapsed() >= time {
                return true;
            }
            std::thread::sleep(TICK);
        }
        false
    }

    pub(crate) fn handle(&self) -> &Handle {
        &self.handle
    }

    /// Ends with the session as the statement has left it.
    pub(crate) fn statement(
        &self,
        sql: &str,
        shows_bar: bool,
    ) -> Result<Running<(Session, Ending)>, Failure> {
        let sql = sql.to_owned();
        self.start(shows_bar, async move |mut session, progress, events| {
            let ending = match session.execute_with_progress(&sql, progress).await? {
                Output::Done(report) => Ending::Done(report),
                Output::Rows(mut rows) => {
                    // A query that fails at once should print nothing.
                    let first = rows.next_batch().await?;
                    let is_empty = first.is_none();
                    let mut next =
                        first.or_else(|| Some(RecordBatch::new_empty(Arc::clone(rows.schema()))));
                    while next.is_some_and(|batch| events.send(Ok(Event::Rows(batch))).is_ok())
                        && !is_empty
                    {
                        // An abort is only noticed between polls, and rows may never have to be waited for.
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

    /// What a person should agree to before a statement runs.
    pub(crate) fn warning(&self, sql: &str) -> Result<Option<String>, Failure> {
        let sql = sql.to_owned();
        let mut running =
            self.start(true, async move |session, _, _| Ok(session.warning(&sql).await?))?;
        Ok(if let Event::End(warning) = running.next()? { warning } else { None })
    }

    /// The small result of a query.
    pub(crate) fn collect(&self, sql: &str) -> Result<Vec<RecordBatch>, Failure> {
        let (mut running, mut batches) = (self.statement(sql, true)?, Vec::new());
        while let Event::Rows(batch) = running.next()? {
            batches.push(batch);
        }
        Ok(batches)
    }

    fn start<T: Send + 'static>(
        &self,
        shows_bar: bool,
        work: impl AsyncFnOnce(Session, Progress, Sender<T>) -> Result<T, Failure> + Send + 'static,
    ) -> Result<Running<T>, Failure> {
        if self.take_interrupt() {
            return Err(Failure::Cancelled("Cancelled before the statement started.".to_owned()));
        }
        let (progress, (sender, events)) = (Progress::default(), sync_channel(2));
        let (session, own_progress, handle) =
            (self.session.fork(), progress.clone(), self.handle.clone());
        let (abort, registration) = AbortHandle::new_pair();
        let thread = std::thread::Builder::new().stack_size(STACK_SIZE).spawn(move || {
            let work = AssertUnwindSafe(work(session, own_progress, sender.clone())).catch_unwind();
            if let Ok(outcome) = handle.block_on(Abortable::new(work, registration)) {
                let outcome =
                    outcome.unwrap_or_else(|panic| Err(Error::from_panic(&*panic).into()));
                // Nobody waits for a statement that was left behind.
                let _ = sender.send(outcome.map(Event::End));
            }
        });
        thread.map_err(Failure::Start)?;
        let (interrupt, was_cancelled) =
            (Arc::clone(&self.interrupt), Arc::clone(&self.was_cancelled));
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
    /// The tasks of a finished query need not be waited for. Those of a cancelled write delete its files.
    fn drop(&mut self) {
        let deadline = Instant::now() + ABORT_GRACE;
        while delta_log::has_unfinished_uploads() && Instant::now() < deadline {
            std::thread::sleep(TICK);
        }
        let wait = if self.was_cancelled.load(Ordering::Relaxed) { GRACE } else { Duration::ZERO };
        self.runtime.take().into_iter().for_each(|runtime| runtime.shutdown_timeout(wait));
    }
}

impl<T> Running<T> {
    pub(crate) fn status(&self) -> Status {
        self.progress.status()
    }

    pub(crate) fn next(&mut self) -> Result<Event<T>, Failure> {
        while !self.interrupt.swap(false, Ordering::Relaxed) {
            self.bar.update(|| self.progress.status());
            match self.events.recv_timeout(TICK) {
                Ok(event) => return event,
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => {
                    return Err(Error::internal("the statement has vanished").into());
                }
            }
        }
        self.cancel()
    }

    /// Says truly whether something was committed. A statement that ends by itself meanwhile has its
    /// say, and the interrupt then stops what follows it.
    fn cancel(&mut self) -> Result<Event<T>, Failure> {
        self.progress.cancel();
        self.was_cancelled.store(true, Ordering::Relaxed);
        let mut deadline = Instant::now() + GRACE;
        while self.status().has_tried_commit && Instant::now() < deadline {
            if self.status().is_committing {
                deadline = Instant::now() + GRACE;
                self.bar.update(|| self.progress.status());
            }
            if self.interrupt.swap(false, Ordering::Relaxed) {
                break;
            }
            match self.events.recv_timeout(TICK) {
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
        let deadline = Instant::now() + GRACE;
        while Instant::now() < deadline
            && self.events.recv_timeout(TICK).err() != Some(RecvTimeoutError::Disconnected)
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

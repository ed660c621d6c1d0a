//! Runs SQL on a session in this process, or on a peer: another engine, which is connected to
//! standard input and output.

use std::fmt;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use delta_engine::{Output, Session, SessionBuilder, to_text};
use delta_error::{Error, ErrorClass, ErrorKind};
use serde::Deserialize;
use tempfile::TempDir;
use tokio::runtime::Handle;
use tokio::sync::Mutex;

/// A statement that takes this long counts as hung, since generated statements take milliseconds.
const TIMEOUT: Duration = Duration::from_secs(60);

/// The rows of a result, with each value as text. `None` is NULL.
pub(crate) type Rows = Vec<Vec<Option<String>>>;

pub(crate) struct Reply {
    /// The result. A DML statement gives one row, which starts with the number of affected rows.
    pub(crate) rows: Rows,
    /// The statement that reverts a DML statement, if the engine provides one.
    pub(crate) undo: Option<String>,
}

/// Why a statement has no result.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Fault {
    /// The engine says that it does not support the statement.
    Refusal(String),
    Error(String),
    /// A panic, an internal error or a timeout. The engine cannot be used any more.
    Crash(String),
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Refusal(message) => write!(f, "refusal: {message}"),
            Self::Error(message) => write!(f, "error: {message}"),
            Self::Crash(message) => write!(f, "crash: {message}"),
        }
    }
}

impl std::error::Error for Fault {}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        match error.kind() {
            _ if error.class() == ErrorClass::InternalError => Self::Crash(error.to_string()),
            ErrorKind::Unsupported => Self::Refusal(error.to_string()),
            _ => Self::Error(error.to_string()),
        }
    }
}

pub(crate) enum Engine {
    Local { session: Arc<Mutex<Session>>, runtime: Handle, _warehouse: TempDir },
    Peer,
}

impl Engine {
    /// Creates a session on a new, empty warehouse.
    pub(crate) fn local(
        runtime: &Handle,
        configure: impl FnOnce(SessionBuilder) -> SessionBuilder,
    ) -> Result<Self, Fault> {
        let warehouse = tempfile::tempdir().map_err(|error| Fault::Error(error.to_string()))?;
        let builder = configure(Session::builder(warehouse.path()));
        let session = Arc::new(Mutex::new(builder.build()?));
        Ok(Self::Local { session, runtime: runtime.clone(), _warehouse: warehouse })
    }

    pub(crate) fn run(&self, sql: &str) -> Result<Reply, Fault> {
        let Self::Local { session, runtime, .. } = self else { return ask_peer(sql) };
        let session = Arc::clone(session);
        let sql = sql.to_owned();
        let task = runtime.spawn(async move { execute(&mut *session.lock().await, &sql).await });
        let abort = task.abort_handle();
        // Time out on this thread, since a statement that hangs may block the runtime's timer.
        let (sender, receiver) = mpsc::channel();
        runtime.spawn(async move { sender.send(task.await).is_ok() });
        match receiver.recv_timeout(TIMEOUT) {
            Ok(Ok(reply)) => Ok(reply?),
            Ok(Err(panic)) => Err(Error::from(panic).into()),
            Err(_) => {
                abort.abort();
                Err(Fault::Crash(format!("no result within {TIMEOUT:?}")))
            }
        }
    }

    pub(crate) fn run_all(&self, script: &[String]) -> Result<(), Fault> {
        script.iter().try_for_each(|sql| match self.run(sql) {
            Ok(_) => Ok(()),
            Err(fault) => Err(Fault::Error(format!("{fault}\nin {sql}"))),
        })
    }
}

async fn execute(session: &mut Session, sql: &str) -> delta_engine::Result<Reply> {
    let mut reply = Reply { rows: Vec::new(), undo: None };
    match session.execute(sql).await? {
        Output::Rows(result) => {
            for batch in result.collect().await? {
                let start = reply.rows.len();
                reply.rows.resize(start + batch.num_rows(), Vec::new());
                for (values, field) in batch.columns().iter().zip(batch.schema().fields()) {
                    let texts = to_text(values, field)?;
                    for (row, text) in reply.rows[start..].iter_mut().zip(&texts) {
                        row.push(text.map(str::to_owned));
                    }
                }
            }
        }
        Output::Done(report) => {
            reply.rows.push(vec![Some(report.rows.to_string())]);
            reply.undo = report.undo;
        }
        _ => {}
    }
    Ok(reply)
}

/// The line of JSON with which a peer answers a line of SQL.
#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum PeerReply {
    Rows(Rows),
    Error(String),
}

/// Sends a statement to the peer and reads the reply. Any error from the peer counts as a refusal,
/// since the peer is not under test.
fn ask_peer(sql: &str) -> Result<Reply, Fault> {
    println!("{sql}");
    let mut line = String::new();
    std::io::stdin().read_line(&mut line).map_err(|error| Fault::Crash(error.to_string()))?;
    match serde_json::from_str(&line) {
        Ok(PeerReply::Rows(rows)) => Ok(Reply { rows, undo: None }),
        Ok(PeerReply::Error(message)) => Err(Fault::Refusal(message)),
        Err(error) => Err(Fault::Crash(format!("the peer did not answer in JSON: {error}"))),
    }
}

//! An HTTP server on loopback that records its requests, and fails those that a test picks.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use url::Url;

#[derive(Debug, Clone)]
pub(crate) struct Request {
    pub method: String,
    pub url: Url,
    pub headers: HashMap<String, String>,
    pub body: Vec<u8>,
}

impl Request {
    pub(crate) fn query(&self, key: &str) -> Option<String> {
        self.url.query_pairs().find(|(own, _)| own == key).map(|(_, value)| value.into_owned())
    }

    pub(crate) fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", String::as_str)
    }

    /// Returns whether the method, the URL or the body has `text`.
    pub(crate) fn mentions(&self, text: &str) -> bool {
        let body = String::from_utf8_lossy(&self.body);
        format!("{} {} {body}", self.method, self.url).contains(text)
    }
}

#[derive(Debug, Clone)]
pub(crate) struct Answer {
    status: u16,
    headers: Vec<(&'static str, String)>,
    body: Vec<u8>,
}

impl Answer {
    pub(crate) fn new(status: u16, body: impl Into<Vec<u8>>) -> Self {
        Self { status, headers: Vec::new(), body: body.into() }
    }

    pub(crate) fn json(body: &Value) -> Self {
        Self::new(200, body.to_string())
    }

    pub(crate) fn error(status: u16, kind: &str) -> Self {
        Self::new(status, json!({"error": {"type": kind, "message": kind}}).to_string())
    }

    pub(crate) fn with_header(mut self, name: &'static str, value: impl ToString) -> Self {
        self.headers.push((name, value.to_string()));
        self
    }
}

#[derive(Debug, Clone)]
pub(crate) enum Fault {
    /// The request has no effect, and gets this answer.
    Answer(Answer),
    /// The request has no effect, and the connection is closed.
    LoseRequest,
    /// The request takes effect, and the connection is closed.
    LoseAnswer,
    /// The request takes effect, and gets this answer.
    Misreport(Answer),
    /// The request gets no answer, and takes effect first if this is true.
    Hang(bool),
}

type Handler = dyn Fn(&Request) -> Answer + Send + Sync;

pub(crate) struct Server {
    pub url: String,
    handler: Box<Handler>,
    requests: Mutex<Vec<Request>>,
    faults: Mutex<Vec<(&'static str, Fault)>>,
    last_fault: Mutex<Option<Fault>>,
    hung: tokio::sync::Notify,
}

impl Server {
    pub(crate) fn start(handler: impl Fn(&Request) -> Answer + Send + Sync + 'static) -> Arc<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Arc::new(Self {
            url: format!("http://{}", listener.local_addr().unwrap()),
            handler: Box::new(handler),
            requests: Mutex::default(),
            faults: Mutex::default(),
            last_fault: Mutex::default(),
            hung: tokio::sync::Notify::new(),
        });
        let own = Arc::clone(&server);
        std::thread::spawn(move || {
            for connection in listener.incoming().flatten() {
                let own = Arc::clone(&own);
                std::thread::spawn(move || own.serve(connection));
            }
        });
        server
    }

    /// Applies `fault` to the next `times` requests that mention `text`, after any earlier faults.
    pub(crate) fn fail(&self, text: &'static str, times: usize, fault: Fault) {
        self.faults.lock().unwrap().extend(vec![(text, fault); times]);
    }

    /// Applies `fault` to every request once the other faults have been used up.
    pub(crate) fn then_fail_all(&self, fault: Fault) {
        *self.last_fault.lock().unwrap() = Some(fault);
    }

    pub(crate) fn recover(&self) {
        *self.last_fault.lock().unwrap() = None;
        self.faults.lock().unwrap().clear();
    }

    /// Waits until a request hangs.
    pub(crate) async fn hangs(&self) {
        self.hung.notified().await;
    }

    /// Returns the requests since the last call.
    pub(crate) fn take_requests(&self) -> Vec<Request> {
        std::mem::take(&mut self.requests.lock().unwrap())
    }

    /// Returns how many requests since the last call mention `text`.
    pub(crate) fn take_count(&self, text: &str) -> usize {
        self.take_requests().iter().filter(|request| request.mentions(text)).count()
    }

    fn read(&self, connection: &TcpStream) -> Option<Request> {
        let mut reader = BufReader::new(connection);
        let head: Vec<_> = reader
            .by_ref()
            .lines()
            .map_while(Result::ok)
            .take_while(|line| !line.is_empty())
            .collect();
        let mut words = head.first()?.split(' ');
        let method = words.next()?.to_owned();
        let url = format!("{}{}", self.url, words.next()?).parse().ok()?;
        let headers = head.iter().filter_map(|line| line.split_once(": "));
        let headers: HashMap<_, _> =
            headers.map(|(name, value)| (name.to_lowercase(), value.to_owned())).collect();
        let mut body =
            vec![0; headers.get("content-length").map_or(0, |size| size.parse().unwrap())];
        reader.read_exact(&mut body).ok()?;
        Some(Request { method, url, headers, body })
    }

    fn serve(&self, mut connection: TcpStream) -> Option<()> {
        let request = self.read(&connection)?;
        self.requests.lock().unwrap().push(request.clone());
        let fault = {
            let mut faults = self.faults.lock().unwrap();
            let first = faults.iter().position(|(text, _)| request.mentions(text));
            let last = self.last_fault.lock().unwrap().clone().filter(|_| faults.is_empty());
            first.map(|index| faults.remove(index).1).or(last)
        };
        if matches!(fault, Some(Fault::LoseAnswer | Fault::Misreport(_) | Fault::Hang(true))) {
            (self.handler)(&request);
        }
        let Answer { status, headers, body } = match fault {
            None => (self.handler)(&request),
            Some(Fault::Answer(answer) | Fault::Misreport(answer)) => answer,
            Some(Fault::LoseRequest | Fault::LoseAnswer) => return None,
            Some(Fault::Hang(_)) => {
                self.hung.notify_one();
                return connection.read_to_end(&mut Vec::new()).ok().map(drop);
            }
        };
        let mut head = format!("HTTP/1.1 {status} Mock\r\nconnection: close\r\n");
        for (name, value) in headers.into_iter().chain([("content-length", body.len().to_string())])
        {
            head += &format!("{name}: {value}\r\n");
        }
        let body = if request.method == "HEAD" { &[][..] } else { &body };
        connection.write_all(&[head.as_bytes(), b"\r\n", body].concat()).ok()
    }
}

//! An HTTP server whose replies a test decides.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, Weak};
use std::thread;

use percent_encoding::percent_decode_str;
use url::form_urlencoded;

/// A request, with its path and query decoded and its headers' names in lowercase.
#[derive(Clone, Debug)]
pub struct Request {
    /// Such as `PUT`.
    pub method: String,
    /// From the first `/` up to the query.
    pub path: String,
    /// The parameters of the query.
    pub query: BTreeMap<String, String>,
    /// The headers.
    pub headers: BTreeMap<String, String>,
    /// The body.
    pub body: Vec<u8>,
}

/// What to answer.
pub struct Reply {
    status: u16,
    headers: String,
    body: Vec<u8>,
    has_length: bool,
}

impl Reply {
    /// A reply with no header but its length.
    pub fn new(status: u16, body: impl Into<Vec<u8>>) -> Self {
        Self { status, headers: String::new(), body: body.into(), has_length: true }
    }

    /// The same reply, whose body ends with its connection.
    #[must_use]
    pub(crate) fn without_length(self) -> Self {
        Self { has_length: false, ..self }
    }

    /// Adds a header.
    #[must_use]
    pub fn with(mut self, name: &str, value: impl std::fmt::Display) -> Self {
        self.headers += &format!("{name}: {value}\r\n");
        self
    }
}

struct State {
    answer: Box<dyn FnMut(&Request) -> Reply + Send>,
    requests: Vec<Request>,
}

/// A running server. It answers one request at a time, and remembers them all.
pub struct Stub {
    address: SocketAddr,
    state: Arc<Mutex<State>>,
}

impl Stub {
    /// Starts a server that replies with `answer`.
    pub fn start(answer: impl FnMut(&Request) -> Reply + Send + 'static) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).expect("a port is free");
        let address = listener.local_addr().expect("a listener has an address");
        let state = Arc::new(Mutex::new(State { answer: Box::new(answer), requests: Vec::new() }));
        let weak = Arc::downgrade(&state);
        thread::spawn(move || {
            for stream in listener.incoming().flatten().take_while(|_| weak.strong_count() > 0) {
                let state = weak.clone();
                thread::spawn(move || serve(&stream, &state));
            }
        });
        Self { address, state }
    }

    /// The URL of the server.
    pub fn endpoint(&self) -> String {
        format!("http://{}", self.address)
    }

    /// Answers a request that came by no connection.
    pub(crate) fn answer(&self, request: &Request) {
        (self.state.lock().expect("no answer has panicked").answer)(request);
    }

    /// The requests since the last call.
    pub fn take_requests(&self) -> Vec<Request> {
        std::mem::take(&mut self.state.lock().expect("no answer has panicked").requests)
    }
}

impl Drop for Stub {
    fn drop(&mut self) {
        // The listener ends at the first connection after the state has gone.
        let answer = Box::new(|_: &Request| Reply::new(503, ""));
        self.state = Arc::new(Mutex::new(State { answer, requests: Vec::new() }));
        TcpStream::connect(self.address).ok();
    }
}

fn serve(mut stream: &TcpStream, state: &Weak<Mutex<State>>) -> io::Result<()> {
    let request = read(stream)?;
    let is_head = request.method == "HEAD";
    let Reply { status, headers, body, has_length } = {
        let state = state.upgrade().ok_or(io::ErrorKind::NotConnected)?;
        let mut state = state.lock().expect("no answer has panicked");
        let reply = (state.answer)(&request);
        state.requests.push(request);
        reply
    };
    let length = if has_length { format!("content-length: {}\r\n", body.len()) } else { "".into() };
    let head = format!("HTTP/1.1 {status} \r\n{headers}{length}connection: close\r\n\r\n");
    stream.write_all(head.as_bytes())?;
    stream.write_all(if is_head { &[] } else { &body })
}

fn read(stream: &TcpStream) -> io::Result<Request> {
    let mut reader = BufReader::new(stream);
    let mut lines = reader.by_ref().lines().map_while(Result::ok).take_while(|l| !l.is_empty());
    let first = lines.next().unwrap_or_default();
    let [method, target, _] = first.split(' ').collect::<Vec<_>>()[..] else {
        return Err(io::ErrorKind::InvalidData.into());
    };
    let headers: BTreeMap<String, String> = lines
        .filter_map(|line| {
            let (name, value) = line.split_once(':')?;
            Some((name.to_ascii_lowercase(), value.trim().to_owned()))
        })
        .collect();
    let mut body = vec![0; headers.get("content-length").map_or(0, |n| n.parse().unwrap_or(0))];
    reader.read_exact(&mut body)?;
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    Ok(Request {
        method: method.to_owned(),
        path: percent_decode_str(path).decode_utf8_lossy().into_owned(),
        query: form_urlencoded::parse(query.as_bytes()).into_owned().collect(),
        headers,
        body,
    })
}

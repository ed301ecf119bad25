//! A web server on loopback that keeps what it is sent.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, ensure};
use osstream_lab::eventually;
use osstream_lab::object::text;
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinHandle;

#[derive(Clone, Debug)]
pub struct Request {
    pub path: String,
    /// By their names in lower case.
    pub headers: BTreeMap<String, String>,
    pub body: Value,
}

#[derive(Default)]
struct State {
    requests: Vec<Request>,
    /// By path: the status with any further headers, and the body. Other paths get 200.
    answers: BTreeMap<String, (String, String)>,
}

pub struct Webhook {
    pub url: String,
    state: Arc<Mutex<State>>,
    task: JoinHandle<()>,
}

impl Webhook {
    pub async fn start() -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let (url, state) = (format!("http://{}", listener.local_addr()?), Arc::default());
        let shared = Arc::clone(&state);
        let task = tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                tokio::spawn(serve(stream, Arc::clone(&shared)));
            }
        });
        Ok(Self { url, state, task })
    }

    pub fn at(&self, path: &str) -> String {
        format!("{}{path}", self.url)
    }

    pub fn answer(&self, path: &str, status: &str, body: &str) {
        self.state.lock().unwrap().answers.insert(path.into(), (status.into(), body.into()));
    }

    /// The requests whose path has this prefix.
    pub fn requests(&self, path: &str) -> Vec<Request> {
        let all = &self.state.lock().unwrap().requests;
        all.iter().filter(|request| request.path.starts_with(path)).cloned().collect()
    }

    pub async fn has_had(&self, count: usize, path: &str) -> Result<Vec<Request>> {
        eventually(path, async || {
            let requests = self.requests(path);
            ensure!(requests.len() >= count, "it has had {requests:?}");
            Ok(requests)
        })
        .await
    }

    /// The notifications so far.
    pub fn events(&self, path: &str) -> Vec<String> {
        self.requests(path).iter().map(|request| text(&request.body["event"]).into()).collect()
    }
}

impl Drop for Webhook {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn serve(stream: TcpStream, state: Arc<Mutex<State>>) -> Result<()> {
    let (mut stream, mut line, mut headers) =
        (BufReader::new(stream), String::new(), BTreeMap::new());
    // A client that speaks TLS is turned away at once.
    ensure!(stream.fill_buf().await?.first().is_some_and(u8::is_ascii_uppercase));
    stream.read_line(&mut line).await?;
    let path = line.split(' ').nth(1).context("no path")?.to_owned();
    loop {
        line.clear();
        stream.read_line(&mut line).await?;
        let Some((name, value)) = line.split_once(':') else { break };
        headers.insert(name.to_lowercase(), value.trim().to_owned());
    }
    let mut body = vec![0; headers.get("content-length").map_or(Ok(0), |length| length.parse())?];
    stream.read_exact(&mut body).await?;
    let (status, answer) = {
        let mut state = state.lock().unwrap();
        let answer = state.answers.get(&path).cloned().unwrap_or(("200 OK".into(), String::new()));
        let body = serde_json::from_slice(&body).unwrap_or_default();
        state.requests.push(Request { path, headers, body });
        answer
    };
    let head = format!("Content-Type: text/plain\r\nContent-Length: {}", answer.len());
    let response = format!("HTTP/1.1 {status}\r\n{head}\r\nConnection: close\r\n\r\n{answer}");
    Ok(stream.write_all(response.as_bytes()).await?)
}

//! A stand-in for a company's HTTPS proxy, which tunnels to one host only.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Result, ensure};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, copy_bidirectional};
use tokio::net::TcpStream;

use super::server::listen;
use super::{PASSWORD, USER, login};
use crate::task::Task;

pub struct Proxy {
    host: String,
    tunnels: Arc<AtomicUsize>,
    _task: Task,
}

impl Proxy {
    pub async fn start(target: &str) -> Result<Self> {
        let tunnels = Arc::new(AtomicUsize::new(0));
        let (count, target) = (tunnels.clone(), target.to_owned());
        let (host, task) =
            listen(move |stream| tunnel(stream, target.clone(), count.clone())).await?;
        Ok(Self { host, tunnels, _task: task })
    }

    /// With the user and password that it demands.
    pub fn url(&self) -> String {
        format!("http://{USER}:{PASSWORD}@{}", self.host)
    }

    pub fn tunnels(&self) -> usize {
        self.tunnels.load(Ordering::SeqCst)
    }
}

async fn tunnel(stream: TcpStream, target: String, count: Arc<AtomicUsize>) -> Result<()> {
    let (mut client, mut head) = (BufReader::new(stream), String::new());
    while !head.ends_with("\r\n\r\n") {
        ensure!(client.read_line(&mut head).await? > 0, "the client left");
    }
    if !head.starts_with(&format!("CONNECT {target} ")) || !head.contains(&login()) {
        return Ok(client.write_all(b"HTTP/1.1 407 Proxy Authentication Required\r\n\r\n").await?);
    }
    let mut server = TcpStream::connect(&target).await?;
    count.fetch_add(1, Ordering::SeqCst);
    client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
    copy_bidirectional(&mut client, &mut server).await?;
    Ok(())
}

//! HTTP by real curl, and by hand where curl would be too well behaved.

use std::process::Stdio;

use serde_json::Value;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, Lines},
    net::TcpStream,
    process::{Child, ChildStdout, Command},
};

use crate::support::{Sidecar, in_time};

/// The status, and the body as JSON.
pub type Answer = (u16, Value);

pub async fn get(sidecar: &Sidecar, path: &str) -> Answer {
    curl(&[&url(sidecar, path)]).await
}

pub async fn post(sidecar: &Sidecar, path: &str, body: impl ToString) -> Answer {
    curl(&["-d", &body.to_string(), &url(sidecar, path)]).await
}

pub fn url(sidecar: &Sidecar, path: &str) -> String {
    format!("http://{}{path}", sidecar.address())
}

pub async fn curl(args: &[&str]) -> Answer {
    let mut command = Command::new("curl");
    command.args(["-q", "-sSg", "--noproxy", "*", "-w", "%{http_code}"]).args(args);
    let output = command.stdin(Stdio::null()).kill_on_drop(true).output();
    let output = in_time("curl ends", output).await.expect("curl is installed");
    let text = String::from_utf8(output.stdout).unwrap();
    let (body, status) = text.rsplit_once('\n').unwrap_or_else(|| {
        panic!("curl said {text:?} and {:?}", String::from_utf8_lossy(&output.stderr))
    });
    (status.parse().unwrap(), serde_json::from_str(body).unwrap())
}

/// A streamed answer, as `curl -N` prints it. Dropping this hangs up.
pub struct CurlStream {
    _curl: Child,
    lines: Lines<BufReader<ChildStdout>>,
}

impl CurlStream {
    /// A POST if there is a body.
    pub fn open(sidecar: &Sidecar, path: &str, body: Option<Value>) -> Self {
        let mut command = Command::new("curl");
        command.args(["-q", "-sSN", "--noproxy", "*", &url(sidecar, path)]);
        command.args(body.into_iter().flat_map(|body| ["-d".to_owned(), body.to_string()]));
        let mut curl = command.stdout(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
        Self { lines: BufReader::new(curl.stdout.take().unwrap()).lines(), _curl: curl }
    }

    pub async fn next(&mut self) -> Option<Value> {
        let line = in_time("a line comes", self.lines.next_line()).await.unwrap()?;
        Some(serde_json::from_str(&line).unwrap())
    }
}

#[track_caller]
pub fn refusal((status, body): Answer, expected: u16, reason: &str) -> String {
    assert_eq!((status, body["reason"].as_str()), (expected, Some(reason)), "{body}");
    body["message"].as_str().unwrap().to_owned()
}

pub struct RawConnection(BufReader<TcpStream>);

impl RawConnection {
    pub async fn sending(sidecar: &Sidecar, text: &str) -> Self {
        let mut this = Self(BufReader::new(TcpStream::connect(sidecar.address()).await.unwrap()));
        this.send(text).await;
        this
    }

    pub async fn send(&mut self, text: &str) {
        self.0.write_all(text.as_bytes()).await.unwrap();
    }

    pub async fn head(&mut self) -> String {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            let read = in_time("an answer comes", self.0.read_line(&mut head)).await.unwrap();
            assert_ne!(read, 0, "the connection closed after {head:?}");
        }
        head
    }

    pub async fn answer(&mut self) -> Answer {
        let head = self.head().await;
        let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")).unwrap();
        let mut body = vec![0; length.parse().unwrap()];
        self.0.read_exact(&mut body).await.unwrap();
        (head.split(' ').nth(1).unwrap().parse().unwrap(), serde_json::from_slice(&body).unwrap())
    }
}

pub fn raw_post(path: &str, body: &str) -> String {
    let length = body.len();
    format!("POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length}\r\n\r\n{body}")
}

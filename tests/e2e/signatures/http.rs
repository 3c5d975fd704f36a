//! Just enough HTTP for the test's own servers on loopback: one request to a connection.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;

use anyhow::{Context, Result};
use serde_json::Value;

/// A request or a reply.
#[derive(Clone, Default)]
pub(super) struct Message {
    /// Without the version, as in `GET /v2/` or `200`.
    pub(super) line: String,
    pub(super) headers: Vec<(String, String)>,
    pub(super) body: Vec<u8>,
}

impl Message {
    pub(super) fn new(line: &str, content_type: &str, body: impl Into<Vec<u8>>) -> Self {
        Message { line: line.into(), headers: vec![("content-type".into(), content_type.into())], body: body.into() }
    }

    pub(super) fn with(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    pub(super) fn header(&self, name: &str) -> &str {
        self.headers.iter().find(|(found, _)| found == name).map_or("", |(_, value)| value)
    }

    pub(super) fn json(&self) -> Result<Value> {
        Ok(serde_json::from_slice(&self.body)?)
    }

    pub(super) fn send_to(&self, address: &str) -> Result<Message> {
        let stream = TcpStream::connect(address)?;
        self.write(&format!("{} HTTP/1.0\r\nhost: {address}", self.line), &stream)?;
        let mut reader = BufReader::new(stream);
        let mut reply = Message::read_head(&mut reader)?;
        reply.line = reply.line.split(' ').nth(1).context("the reply has no status")?.into();
        reader.read_to_end(&mut reply.body)?;
        Ok(reply)
    }

    fn read_head(reader: &mut impl BufRead) -> Result<Message> {
        let mut lines = reader.lines().map_while(Result::ok).take_while(|line| !line.is_empty());
        let line = lines.next().context("there is no first line")?;
        let header = |line: String| line.split_once(": ").map(|(name, value)| (name.to_lowercase(), value.into()));
        Ok(Message { line, headers: lines.filter_map(header).collect(), body: Vec::new() })
    }

    fn write(&self, start: &str, mut stream: &TcpStream) -> Result<()> {
        let own = self.headers.iter().filter(|(name, _)| !["host", "content-length"].contains(&name.as_str()));
        let headers: String = own.flat_map(|(name, value)| [name, ": ", value, "\r\n"]).collect();
        write!(stream, "{start}\r\n{headers}content-length: {}\r\n\r\n", self.body.len())?;
        Ok(stream.write_all(&self.body)?)
    }
}

pub(super) fn listen() -> Result<(TcpListener, String)> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let address = listener.local_addr()?.to_string();
    Ok((listener, address))
}

/// Serves until the process ends.
pub(super) fn serve(listener: TcpListener, answer: impl Fn(Message) -> Result<Message> + Send + Sync + 'static) {
    let exchange = Arc::new(move |stream: TcpStream| {
        let mut reader = BufReader::new(&stream);
        // A client tries TLS first, and would wait for a handshake.
        anyhow::ensure!(reader.fill_buf()?.first().is_some_and(u8::is_ascii_uppercase), "this is not HTTP");
        let mut request = Message::read_head(&mut reader)?;
        request.line = request.line.replace(" HTTP/1.1", "");
        reader.take(request.header("content-length").parse().unwrap_or(0)).read_to_end(&mut request.body)?;
        let reply = answer(request).unwrap_or_else(|error| Message::new("400", "text/plain", format!("{error:#}")));
        reply.write(&format!("HTTP/1.0 {} Reply", reply.line), &stream)
    });
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let exchange = Arc::clone(&exchange);
            std::thread::spawn(move || exchange(stream));
        }
    });
}

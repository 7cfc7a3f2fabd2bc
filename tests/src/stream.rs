//! Reads server-sent events block by block, to see exactly what is on the wire.

use reqwest::{RequestBuilder, Response};
use serde_json::Value;

use crate::PATIENCE;

#[derive(Debug, Default)]
pub struct Frame {
    pub raw: String,
    pub id: Option<u64>,
    pub event: Option<String>,
    pub data: Value,
}

pub struct Stream {
    pub response: Response,
    buffer: Vec<u8>,
}

impl Stream {
    pub async fn open(request: RequestBuilder) -> Self {
        Self {
            response: request.send().await.unwrap().error_for_status().unwrap(),
            buffer: Vec::new(),
        }
    }

    /// `None` once the server has ended the stream.
    pub async fn block(&mut self) -> Option<Frame> {
        let end = loop {
            if let Some(end) = self.buffer.windows(2).position(|pair| pair == b"\n\n") {
                break end;
            }
            self.buffer.extend(
                tokio::time::timeout(PATIENCE, self.response.chunk())
                    .await
                    .expect("the stream is silent")
                    .ok()??,
            );
        };
        let raw = String::from_utf8(self.buffer.drain(..end + 2).collect()).unwrap();
        let field =
            |name: &str| raw.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "));
        let data =
            field("data").map(|data| serde_json::from_str(data).unwrap()).unwrap_or_default();
        Some(Frame {
            id: field("id").map(|id| id.parse().unwrap()),
            event: field("event").map(String::from),
            data,
            raw,
        })
    }

    /// The next block that a client would see as an event, pings aside.
    pub async fn next(&mut self) -> Frame {
        loop {
            let frame = self.block().await.expect("the stream has ended");
            if frame.event.as_ref().is_some_and(|event| event != "ping") {
                return frame;
            }
        }
    }

    pub async fn ids(&mut self, count: usize) -> Vec<u64> {
        let mut ids = Vec::new();
        while ids.len() < count {
            let frame = self.next().await;
            ids.push(frame.id.unwrap_or_else(|| panic!("{frame:?} has no id")));
        }
        ids
    }

    /// Asserts that it ends with no further event.
    pub async fn ends(mut self) {
        while let Some(frame) = self.block().await {
            assert!(frame.event.is_none_or(|event| event == "ping"), "{}", frame.raw);
        }
    }
}

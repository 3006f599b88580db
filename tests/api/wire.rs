//! gRPC by hand, for what a client library would not send, or would cancel by itself.

use bytes::Bytes;
use h2::{
    SendStream,
    client::{ResponseFuture, SendRequest},
};
use prost::Message;
use tokio::net::TcpStream;
use tonic::{Code, Status};

use crate::support::{Sidecar, in_time};

pub const LOCK: &str = "sidelock.v1.LockService/Lock";

pub struct RawGrpc(SendRequest<Bytes>);

impl RawGrpc {
    pub async fn connect(sidecar: &Sidecar) -> Self {
        let stream = TcpStream::connect(sidecar.address()).await.unwrap();
        let (requests, connection) = h2::client::handshake(stream).await.unwrap();
        tokio::spawn(connection);
        Self(requests)
    }

    /// Sends the headers alone.
    pub async fn open(
        &self,
        method: &str,
        headers: &[(&str, &str)],
    ) -> (ResponseFuture, SendStream<Bytes>) {
        let mut request = http::Request::post(format!("http://localhost/{method}"));
        for (name, value) in [("content-type", "application/grpc")].iter().chain(headers) {
            request = request.header(*name, *value);
        }
        let mut requests = self.0.clone().ready().await.unwrap();
        requests.send_request(request.body(()).unwrap(), false).unwrap()
    }

    /// Returns the call's messages, still framed, once it has ended well.
    pub async fn call(
        &self,
        method: &str,
        headers: &[(&str, &str)],
        body: Bytes,
    ) -> Result<Vec<u8>, Status> {
        let (response, mut request) = self.open(method, headers).await;
        request.send_data(body, true).unwrap();
        outcome(response).await
    }
}

pub async fn outcome(response: ResponseFuture) -> Result<Vec<u8>, Status> {
    in_time("the call ends", async {
        let (head, mut body) = response.await.unwrap().into_parts();
        if let Some(status) = Status::from_header_map(&head.headers) {
            return Err(status);
        }
        let mut messages = Vec::new();
        while let Some(data) = body.data().await {
            let data = data.unwrap();
            body.flow_control().release_capacity(data.len()).unwrap();
            messages.extend(data);
        }
        let status = Status::from_header_map(&body.trailers().await.unwrap().unwrap()).unwrap();
        if status.code() == Code::Ok { Ok(messages) } else { Err(status) }
    })
    .await
}

pub fn plain(message: impl Message) -> Bytes {
    framed(0, &message.encode_to_vec())
}

pub fn framed(flag: u8, message: &[u8]) -> Bytes {
    [&[flag][..], &(message.len() as u32).to_be_bytes(), message].concat().into()
}

//! Making calls over one connection.

use bytes::Bytes;
use h2::client::{Builder, SendRequest};
use http::uri::{Authority, PathAndQuery, Scheme};
use http::{HeaderValue, Method, Request, Uri, header};
use tensorweir_core::{Result, error};
use tokio::net::TcpStream;

use super::incoming::Failure;
use super::{FRAME_BYTES, Incoming, MOST_STREAMS, Meter, Outgoing, Security, WINDOW_BYTES, status, tune};
use crate::options::MOST_MESSAGE_BYTES;

pub struct Connection {
    requests: SendRequest<Bytes>,
    authority: Authority,
    credentials: Option<HeaderValue>,
}

impl Connection {
    /// The connection, and the future that moves its bytes and gives the reason when it breaks.
    pub async fn open(
        address: &str,
        security: &Security,
    ) -> Result<(Connection, impl Future<Output = String> + use<>)> {
        let failed = |cause: &dyn std::fmt::Display| error!(Unavailable, "{cause}");
        let authority: Authority = address.parse().map_err(|cause| failed(&cause))?;
        let socket = TcpStream::connect(address).await.map_err(|cause| failed(&cause))?;
        // Trying a free port of this machine again and again can end in a socket that is connected to itself.
        if socket.local_addr().ok() == socket.peer_addr().ok() {
            return Err(failed(&"nothing listens there"));
        }
        tune(&socket);
        let mut builder = Builder::new();
        builder
            .initial_window_size(WINDOW_BYTES)
            .initial_connection_window_size(WINDOW_BYTES)
            .max_frame_size(FRAME_BYTES);
        builder.enable_push(false).max_concurrent_reset_streams(MOST_STREAMS).max_local_error_reset_streams(None);
        let stream = security.connect(socket, authority.host()).await?;
        let (requests, driver) = builder.handshake(stream).await.map_err(|cause| failed(&cause))?;
        let driver =
            async { driver.await.map_or_else(|cause| cause.to_string(), |()| "the connection was closed".into()) };
        Ok((Connection { requests, authority, credentials: security.credentials()? }, driver))
    }

    /// The outer error is the connection's, and the inner one the callee's. Dropping the future cancels the call.
    pub async fn call(
        &self,
        method: &'static str,
        message: Outgoing,
        meter: &Meter,
    ) -> Result<Result<Incoming>, h2::Error> {
        let mut request = Request::new(());
        let uri = Uri::builder().scheme(Scheme::HTTP).authority(self.authority.clone());
        *request.uri_mut() =
            uri.path_and_query(PathAndQuery::from_static(method)).build().expect("the parts are valid");
        *request.method_mut() = Method::POST;
        let headers = request.headers_mut();
        headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/grpc"));
        headers.insert(header::TE, HeaderValue::from_static("trailers"));
        headers.extend(self.credentials.clone().map(|credentials| (header::AUTHORIZATION, credentials)));
        let (response, mut stream) = self.requests.clone().ready().await?.send_request(request, false)?;
        // If the callee has refused the message already, its answer says why.
        _ = message.send(&mut stream, true, meter);
        let (head, mut body) = response.await?.into_parts();
        if let Some(Err(error)) = status::from_headers(&head.headers) {
            return Ok(Err(error));
        }
        let message = match Incoming::read(&mut body, MOST_MESSAGE_BYTES, meter).await {
            Ok(message) => message,
            Err(Failure::Refused(error)) => return Ok(Err(error)),
            Err(Failure::Transport(cause)) => return Err(cause),
        };
        while body.data().await.transpose()?.is_some() {}
        let not_grpc = || error!(Unavailable, "{} does not answer as a gRPC server does", self.authority);
        let status = body.trailers().await?.as_ref().and_then(status::from_headers).unwrap_or_else(|| Err(not_grpc()));
        Ok(status.and_then(|()| message.ok_or_else(not_grpc)))
    }
}

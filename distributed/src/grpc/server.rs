//! Answering calls.

use std::future::poll_fn;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use h2::RecvStream;
use h2::server::{Builder, SendResponse};
use http::{HeaderMap, HeaderValue, Request, Response};
use tensorweir_core::{Code, Result, error};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::incoming::Failure;
use super::{FRAME_BYTES, Incoming, MOST_STREAMS, Meter, Outgoing, Security, WINDOW_BYTES, status, tune};
use crate::leases::Presence;
use crate::options::ServerOptions;

/// A caller that does not speak HTTP/2 within this time is hung up on.
const HANDSHAKE: Duration = Duration::from_secs(10);
const HEALTH_METHODS: &str = "/grpc.health.v1.Health/";

pub enum Reply {
    Final(Outgoing),
    /// The first message of a stream that then stays open and silent.
    Standing(Outgoing),
}

pub trait Service: Send + Sync + 'static {
    fn options(&self) -> &ServerOptions;

    fn meter(&self) -> &Meter;

    /// The future is dropped if the caller gives up or vanishes.
    fn call(
        self: Arc<Self>,
        method: &str,
        request: Incoming,
        caller: Presence,
    ) -> impl Future<Output = Result<Reply>> + Send;
}

/// Serves until `stop` ends, and then closes every connection.
pub async fn serve(listener: TcpListener, service: Arc<impl Service>, stop: impl Future) {
    let (mut connections, mut stop) = (JoinSet::new(), std::pin::pin!(stop));
    loop {
        tokio::select! {
            _ = &mut stop => return connections.shutdown().await,
            Some(_) = connections.join_next() => {}
            accepted = listener.accept() => match accepted {
                Ok((socket, from)) => {
                    let service = Arc::clone(&service);
                    connections.spawn(async move {
                        match converse(socket, service).await {
                            Err(error) if error.code() == Code::Unauthenticated => tracing::warn!(%from, cause = error.message(), "caller refused"),
                            Err(error) => tracing::debug!(%from, cause = error.message(), "connection ended"),
                            Ok(()) => {}
                        }
                    });
                }
                Err(cause) => {
                    // Out of file descriptors, most likely, until other connections end.
                    tracing::warn!(%cause, "cannot accept a connection");
                    sleep(Duration::from_millis(200)).await;
                }
            },
        }
    }
}

async fn converse(socket: TcpStream, service: Arc<impl Service>) -> Result<()> {
    let broken = |cause: h2::Error| error!(Unavailable, "{cause}");
    let mut builder = Builder::new();
    builder.initial_window_size(WINDOW_BYTES).initial_connection_window_size(WINDOW_BYTES).max_frame_size(FRAME_BYTES);
    builder.max_concurrent_streams(MOST_STREAMS as u32).max_pending_accept_reset_streams(MOST_STREAMS);
    builder.max_header_list_size(16 << 10).max_local_error_reset_streams(None);
    tune(&socket);
    let handshake = async { builder.handshake(service.options().security.accept(socket).await?).await.map_err(broken) };
    let mut connection =
        timeout(HANDSHAKE, handshake).await.map_err(|_| error!(DeadlineExceeded, "no handshake"))??;
    let presence = Arc::new(());
    while let Some(accepted) = connection.accept().await {
        let (request, respond) = accepted.map_err(broken)?;
        tokio::spawn(answer(request, respond, Arc::clone(&service), Arc::downgrade(&presence)));
    }
    Ok(())
}

async fn answer(
    request: Request<RecvStream>,
    mut respond: SendResponse<Bytes>,
    service: Arc<impl Service>,
    caller: Presence,
) {
    let (head, mut body) = request.into_parts();
    let (method, ServerOptions { security, max_message_bytes, .. }) = (head.uri.path(), service.options());
    let work = async {
        let most = admit(method, &head.headers, security, *max_message_bytes)?;
        match Incoming::read(&mut body, most, service.meter()).await {
            Ok(Some(request)) => Arc::clone(&service).call(method, request, caller).await,
            Ok(None) => Err(error!(Internal, "the call has no message")),
            Err(Failure::Refused(error)) => Err(error),
            Err(Failure::Transport(cause)) => Err(error!(Cancelled, "{cause}")),
        }
    };
    let deadline = async {
        match allowed_time(&head.headers) {
            Some(time) => sleep(time).await,
            None => std::future::pending().await,
        }
    };
    let outcome = tokio::select! {
        biased;
        outcome = work => outcome,
        _ = poll_fn(|cx| respond.poll_reset(cx)) => return,
        () = deadline => Err(error!(DeadlineExceeded, "the call's deadline has passed")),
    };
    if let Err(error) = &outcome {
        match error.code() {
            Code::Unauthenticated => tracing::warn!(method, "call without the right token"),
            code => tracing::debug!(method, code = code.name(), cause = error.message(), "call failed"),
        }
    }
    // A caller that has gone needs no answer.
    _ = reply(outcome, respond, service.meter()).await;
}

/// How large the call's message may be. Health checks need no token.
fn admit(method: &str, headers: &HeaderMap, security: &Security, most: usize) -> Result<usize> {
    if method.starts_with(HEALTH_METHODS) { Ok(1024) } else { security.check(headers).map(|()| most) }
}

fn allowed_time(headers: &HeaderMap) -> Option<Duration> {
    let text = headers.get("grpc-timeout")?.to_str().ok()?;
    let (count, unit) = text.split_at_checked(text.len().checked_sub(1)?)?;
    let nanos: u64 = [
        ("H", 3_600_000_000_000),
        ("M", 60_000_000_000),
        ("S", 1_000_000_000),
        ("m", 1_000_000),
        ("u", 1000),
        ("n", 1),
    ]
    .into_iter()
    .find_map(|(name, nanos)| (name == unit).then_some(nanos))?;
    Duration::from_nanos(nanos).checked_mul(count.parse().ok()?)
}

async fn reply(outcome: Result<Reply>, mut respond: SendResponse<Bytes>, meter: &Meter) -> Result<(), h2::Error> {
    let mut response = Response::new(());
    response.headers_mut().insert(http::header::CONTENT_TYPE, HeaderValue::from_static("application/grpc"));
    let (message, stays_open) = match outcome {
        Ok(Reply::Final(message)) => (message, false),
        Ok(Reply::Standing(message)) => (message, true),
        Err(error) => {
            response.headers_mut().extend(status::to_headers(Some(&error)));
            return respond.send_response(response, true).map(drop);
        }
    };
    let mut stream = respond.send_response(response, false)?;
    message.send(&mut stream, false, meter)?;
    if stays_open {
        poll_fn(|cx| stream.poll_reset(cx)).await.map(drop)
    } else {
        stream.send_trailers(status::to_headers(None))
    }
}

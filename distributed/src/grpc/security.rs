//! Who may call, and how a connection is protected.

use http::{HeaderMap, HeaderValue};
use tensorweir_core::{Result, ensure, error};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;

use crate::options::Token;

/// A connection's bytes.
pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

#[derive(Clone, Debug, Default)]
pub struct Security {
    pub token: Option<Token>,
    #[cfg(feature = "tls")]
    pub tls: Option<super::Tls>,
}

impl Security {
    pub fn authenticates(&self) -> bool {
        #[cfg(feature = "tls")]
        if self.tls.is_some() {
            return true;
        }
        self.token.is_some()
    }

    /// The value of the `authorization` header.
    pub fn credentials(&self) -> Result<Option<HeaderValue>> {
        let header = |Token(token): &Token| {
            let mut header = HeaderValue::try_from(format!("Bearer {token}")).ok().filter(|_| !token.is_empty());
            header.iter_mut().for_each(|header| header.set_sensitive(true));
            header.ok_or_else(|| error!(InvalidArgument, "a token must be one line of text, and not empty"))
        };
        self.token.as_ref().map(header).transpose()
    }

    pub(super) fn check(&self, headers: &HeaderMap) -> Result<()> {
        let Some(Token(token)) = &self.token else { return Ok(()) };
        let given =
            headers.get(http::header::AUTHORIZATION).and_then(|header| header.as_bytes().strip_prefix(b"Bearer "));
        // How long this takes does not tell how much of a guess was right.
        let differences = |given: &[u8]| {
            given.iter().zip(token.bytes()).fold(given.len() ^ token.len(), |sum, (a, b)| sum | usize::from(a ^ b))
        };
        ensure!(given.map(differences) == Some(0), Unauthenticated, "the task demands a token, and this is not it");
        Ok(())
    }

    pub(super) async fn accept(&self, socket: TcpStream) -> Result<Box<dyn Stream>> {
        #[cfg(feature = "tls")]
        if let Some(tls) = &self.tls {
            return tls.accept(socket).await;
        }
        Ok(Box::new(socket))
    }

    #[cfg_attr(not(feature = "tls"), expect(unused_variables))]
    pub(super) async fn connect(&self, socket: TcpStream, host: &str) -> Result<Box<dyn Stream>> {
        #[cfg(feature = "tls")]
        if let Some(tls) = &self.tls {
            return tls.connect(socket, host).await;
        }
        Ok(Box::new(socket))
    }
}

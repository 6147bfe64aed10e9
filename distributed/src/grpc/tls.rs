//! Mutual TLS: each side shows a certificate that the cluster's authority has signed.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use tensorweir_core::{Error, Result, ensure, error, storage};
use tokio::net::TcpStream;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use tokio_rustls::rustls::server::WebPkiClientVerifier;
use tokio_rustls::rustls::{self, ClientConfig, RootCertStore, ServerConfig};
use tokio_rustls::{TlsAcceptor, TlsConnector};

use super::security::Stream;

/// The certificates of a task or a client. A task's must name the host of its address in the cluster.
#[derive(Clone)]
pub struct Tls {
    acceptor: TlsAcceptor,
    connector: TlsConnector,
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let found = CertificateDer::pem_slice_iter(&storage::read(path)?).collect::<Result<Vec<_>, _>>();
    let found = found.map_err(|cause| unusable(path, &cause))?;
    ensure!(!found.is_empty(), InvalidArgument, "{} holds no certificate in PEM form", path.display());
    Ok(found)
}

fn unusable(path: &Path, cause: &dyn fmt::Display) -> Error {
    error!(InvalidArgument, "{} cannot be used for TLS: {cause}", path.display())
}

impl Tls {
    /// Reads the certificate of the authority, and one's own certificate chain and private key.
    pub fn from_pem_files(
        authority: impl AsRef<Path>,
        certificate: impl AsRef<Path>,
        key: impl AsRef<Path>,
    ) -> Result<Tls> {
        let (authority, key_file, chain) = (authority.as_ref(), key.as_ref(), certificates(certificate.as_ref())?);
        let key =
            PrivateKeyDer::from_pem_slice(&storage::read(key_file)?).map_err(|cause| unusable(key_file, &cause))?;
        let mut roots = RootCertStore::empty();
        certificates(authority)?
            .into_iter()
            .try_for_each(|root| roots.add(root))
            .map_err(|cause| unusable(authority, &cause))?;
        #[allow(
            deprecated,
            reason = "ring lacks post-quantum key exchange, but the alternative is a far heavier build"
        )]
        let (provider, roots) = (Arc::new(rustls::crypto::ring::default_provider()), Arc::new(roots));
        let callers = WebPkiClientVerifier::builder_with_provider(Arc::clone(&roots), Arc::clone(&provider)).build();
        let callers = callers.map_err(|cause| unusable(authority, &cause))?;
        let configure = || {
            let server =
                ServerConfig::builder_with_provider(Arc::clone(&provider)).with_safe_default_protocol_versions()?;
            let mut server =
                server.with_client_cert_verifier(callers).with_single_cert(chain.clone(), key.clone_key())?;
            let client = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
            let mut client = client.with_root_certificates(roots).with_client_auth_cert(chain, key)?;
            (server.alpn_protocols, client.alpn_protocols) = (vec![b"h2".into()], vec![b"h2".into()]);
            Ok(Tls { acceptor: Arc::new(server).into(), connector: Arc::new(client).into() })
        };
        configure().map_err(|cause: rustls::Error| unusable(key_file, &cause))
    }

    pub(super) async fn accept(&self, socket: TcpStream) -> Result<Box<dyn Stream>> {
        Ok(Box::new(self.acceptor.accept(socket).await.map_err(refusal)?))
    }

    pub(super) async fn connect(&self, socket: TcpStream, host: &str) -> Result<Box<dyn Stream>> {
        let name = ServerName::try_from(host.trim_matches(['[', ']']).to_owned());
        let name = name.map_err(|_| error!(InvalidArgument, "no certificate can name the host {host:?}"))?;
        Ok(Box::new(self.connector.connect(name, socket).await.map_err(refusal)?))
    }
}

fn refusal(cause: std::io::Error) -> Error {
    match cause.kind() {
        std::io::ErrorKind::InvalidData => error!(Unauthenticated, "the TLS handshake failed: {cause}"),
        _ => error!(Unavailable, "the TLS handshake was cut off: {cause}"),
    }
}

impl fmt::Debug for Tls {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tls").finish_non_exhaustive()
    }
}

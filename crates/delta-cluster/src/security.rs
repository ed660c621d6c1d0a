//! Authentication and encryption between the processes of a cluster.

use std::fmt;

use tonic::codegen::http::HeaderValue;
use tonic::transport::{Certificate, ClientTlsConfig, Identity, ServerTlsConfig};
use tonic::{Request, Status};
use url::{Host, Url};

use crate::error::{Error, Result};

pub(crate) const TOKEN_HEADER: &str = "authorization";

/// The shared token and the TLS settings of a process. The default has neither, which is only
/// accepted for loopback addresses.
#[derive(Clone, Default)]
#[must_use]
pub struct Security {
    token: Option<String>,
    authority: Option<Vec<u8>>,
    identity: Option<Identity>,
    allows_plaintext: bool,
}

impl fmt::Debug for Security {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Security")
            .field("has_token", &self.token.is_some())
            .field("uses_tls", &self.uses_tls())
            .finish()
    }
}

impl Security {
    /// Sets the token that is sent with each request. A worker refuses requests without this token.
    pub fn with_token(self, token: impl Into<String>) -> Self {
        Self { token: Some(token.into()), ..self }
    }

    /// Connects to workers by TLS, and trusts only the certificate authorities in `certificates`,
    /// which is PEM.
    pub fn with_authority(self, certificates: impl Into<Vec<u8>>) -> Self {
        Self { authority: Some(certificates.into()), ..self }
    }

    /// Makes a worker accept only TLS, with this certificate and private key. Both are PEM.
    pub fn with_identity(self, certificate: impl AsRef<[u8]>, key: impl AsRef<[u8]>) -> Self {
        Self { identity: Some(Identity::from_pem(certificate, key)), ..self }
    }

    /// Sets whether connections beyond loopback may be unencrypted, which lets anyone on the
    /// network read the token and the rows. The default is `false`.
    pub fn with_plaintext_allowed(self, is_allowed: bool) -> Self {
        Self { allows_plaintext: is_allowed, ..self }
    }

    /// Returns why a worker with these settings must not listen beyond loopback, or `None` if the
    /// worker may.
    pub(crate) fn risk_of_listening(&self) -> Option<&'static str> {
        if self.token.is_none() {
            Some(
                "whoever reaches it could read and write its files. Set DELTA_SQL_CLUSTER_TOKEN, or listen on 127.0.0.1",
            )
        } else if self.identity.is_none() && !self.allows_plaintext {
            Some(
                "the token and the rows would cross the network unencrypted. Give --tls-cert and --tls-key, or --allow-plaintext",
            )
        } else {
            None
        }
    }

    /// Fails if requests to `worker` would cross the network unencrypted, unless plaintext is
    /// allowed.
    pub(crate) fn check_encrypted(&self, worker: &Url) -> Result<()> {
        let is_loopback = match worker.host() {
            Some(Host::Ipv4(address)) => address.is_loopback(),
            Some(Host::Ipv6(address)) => address.is_loopback(),
            host => host == Some(Host::Domain("localhost")),
        };
        if is_loopback || worker.scheme() == "https" || self.allows_plaintext {
            return Ok(());
        }
        Err(Error::Invalid(format!(
            "the token and the rows would cross the network to {} unencrypted. Give --tls-ca, or --allow-plaintext",
            worker.authority()
        )))
    }

    pub(crate) fn uses_tls(&self) -> bool {
        self.authority.is_some() || self.identity.is_some()
    }

    pub(crate) fn token_header(&self) -> Result<Option<HeaderValue>> {
        let Some(token) = &self.token else { return Ok(None) };
        let is_plain = !token.is_empty() && token.bytes().all(|byte| byte.is_ascii_graphic());
        let mut header = HeaderValue::from_str(&format!("Bearer {token}"))
            .ok()
            .filter(|_| is_plain)
            .ok_or_else(|| {
                Error::Invalid(
                    "the token must be one or more ASCII letters, digits or signs, without spaces"
                        .to_owned(),
                )
            })?;
        header.set_sensitive(true);
        Ok(Some(header))
    }

    pub(crate) fn client_tls(&self) -> ClientTlsConfig {
        match &self.authority {
            Some(pem) => ClientTlsConfig::new().ca_certificate(Certificate::from_pem(pem)),
            None => ClientTlsConfig::new().with_native_roots(),
        }
    }

    pub(crate) fn server_tls(&self) -> Option<ServerTlsConfig> {
        self.identity.clone().map(|identity| ServerTlsConfig::new().identity(identity))
    }

    /// Returns the gRPC interceptor that rejects requests without the right token. If no token is
    /// set, it accepts every request.
    pub(crate) fn token_interceptor(
        &self,
    ) -> Result<impl Fn(Request<()>) -> Result<Request<()>, Status> + Clone + use<>> {
        // Compare hashes instead of tokens, because BLAKE3 hashes compare in constant time.
        let expected = self.token_header()?.map(|header| blake3::hash(header.as_bytes()));
        Ok(move |request: Request<()>| {
            let given =
                request.metadata().get(TOKEN_HEADER).map(|header| blake3::hash(header.as_bytes()));
            if expected.is_none() || given == expected {
                Ok(request)
            } else {
                Err(Status::unauthenticated("the token is missing or wrong"))
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plaintext_beyond_loopback_is_an_explicit_choice() {
        let token = Security::default().with_token("dummy");
        let allowed = token.clone().with_plaintext_allowed(true);
        assert!(token.risk_of_listening().is_some_and(|risk| risk.contains("unencrypted")));
        assert_eq!(allowed.risk_of_listening(), None);
        assert_eq!(token.clone().with_identity("", "").risk_of_listening(), None);

        for (worker, is_safe) in [
            ("http://127.0.0.1:1", true),
            ("http://[::1]:1", true),
            ("http://localhost:1", true),
            ("https://worker.invalid:1", true),
            ("http://worker.invalid:1", false),
        ] {
            let worker = Url::parse(worker).unwrap();
            assert_eq!(token.check_encrypted(&worker).is_ok(), is_safe, "{worker}");
            assert!(allowed.check_encrypted(&worker).is_ok());
        }
    }
}

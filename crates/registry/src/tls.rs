//! Which certificates a registry may present.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WebPkiServerVerifier, verify_server_name};
use rustls::crypto::{CryptoProvider, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
};

use crate::InputError;

#[derive(Debug)]
enum Trust {
    /// `chains` is `None` on a system without a single CA.
    Roots { chains: Option<Arc<WebPkiServerVerifier>>, supplied: Vec<CertificateDer<'static>> },
    /// For registries that the user marked insecure.
    Anyone,
}

#[derive(Debug)]
struct Verifier {
    trust: Trust,
    provider: Arc<CryptoProvider>,
}

/// Trusts the system's CAs and those in the bundles.
pub fn verifying(bundles: &[String]) -> Result<ClientConfig, InputError> {
    let supplied = bundles.iter().map(|b| certificates(b)).collect::<Result<Vec<_>, _>>()?.concat();
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(supplied.clone());
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    let chains = WebPkiServerVerifier::builder_with_provider(roots.into(), provider()).build().ok();
    config(Trust::Roots { chains, supplied })
}

/// Lines may be indented, as they are when a bundle is cut out of YAML.
pub(crate) fn certificates(bundle: &str) -> Result<Vec<CertificateDer<'static>>, InputError> {
    let lines = bundle.split(['\r', '\n']).map(str::trim);
    let pem = lines.collect::<Vec<_>>().join("\n");
    let certificates: Vec<_> = CertificateDer::pem_slice_iter(pem.as_bytes()).flatten().collect();
    if RootCertStore::empty().add_parsable_certificates(certificates.clone()).0 == 0 {
        let advice = "it must hold a block that starts with -----BEGIN CERTIFICATE-----";
        return Err(InputError(format!("the CA bundle has no usable certificate: {advice}")));
    }
    Ok(certificates)
}

pub(crate) fn insecure() -> Result<ClientConfig, InputError> {
    config(Trust::Anyone)
}

#[allow(deprecated, reason = "kube uses ring, and a second provider doubles the C to build")]
fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

fn config(trust: Trust) -> Result<ClientConfig, InputError> {
    let builder = ClientConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()
        .map_err(|error| InputError(format!("TLS cannot be set up: {error}")))?;
    let verifier = Arc::new(Verifier { trust, provider: provider() });
    Ok(builder.dangerous().with_custom_certificate_verifier(verifier).with_no_client_auth())
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let Trust::Roots { chains, supplied } = &self.trust else {
            return Ok(ServerCertVerified::assertion());
        };
        let chains = chains.as_ref().ok_or(CertificateError::UnknownIssuer)?;
        match chains.verify_server_cert(leaf, intermediates, name, ocsp, now) {
            // `openssl req -x509` makes one certificate that is both the CA and the server's. Go
            // accepts that, so many private registries have one. webpki has already checked its
            // dates when it returns this error.
            Err(Error::InvalidCertificate(CertificateError::Other(other)))
                if other.0.downcast_ref() == Some(&webpki::Error::CaUsedAsEndEntity) =>
            {
                if !supplied.contains(leaf) {
                    return Err(CertificateError::UnknownIssuer.into());
                }
                verify_server_name(&ParsedCertificate::try_from(leaf)?, name)?;
                Ok(ServerCertVerified::assertion())
            }
            verdict => verdict,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let algorithms = &self.provider.signature_verification_algorithms;
        verify_tls12_signature(message, leaf, signed, algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let algorithms = &self.provider.signature_verification_algorithms;
        verify_tls13_signature(message, leaf, signed, algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.provider.signature_verification_algorithms.supported_schemes()
    }
}

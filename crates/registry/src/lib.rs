//! Finds out which OS streams exist, by asking OCI registries.
//!
//! ```text
//! Sources → candidate references → mirrors → manifest → config → labels → Discovery
//! ```
//!
//! Keep one [`Client`] for as long as you can. It remembers what it has read by digest, and how
//! each registry wants to be asked, so a second discovery costs one request for each tag.
//!
//! The protocol is spoken with `reqwest`, not `oci-client`, because this crate must decide things
//! that a general client decides by itself: when to authenticate (no probe of `/v2/`), which
//! redirects carry credentials, how many bytes a response may have before it is cut off, and which
//! mirror to ask with which credentials. Only a few fields of a manifest are read.
//!
//! No error or `Debug` output holds a credential, a response body or a signed URL.

mod auth;
mod cache;
mod client;
mod credentials;
mod default_stream;
mod digest;
mod discovery;
mod error;
mod http;
mod image_stream;
mod layer;
mod manifest;
mod mirrors;
mod reference;
mod release;
mod repository;
mod settings;
pub mod signature;
mod survey;
mod tls;

pub use client::{Client, Image};
pub use credentials::Credentials;
pub use default_stream::{DefaultError, DefaultHints, default_stream, install_version};
pub use discovery::{Discovery, LegacyPair, Missed, Note, Origin, Sources, Stream};
pub use error::{Cause, Error, InputError};
pub use image_stream::ImageStream;
pub use mirrors::Mirrors;
pub use reference::{Reference, check_catalog_image, check_stream_name};
pub use release::Release;
pub use settings::{Proxy, Settings};
pub use survey::{Needs, Survey};
pub use tls::verifying as tls_trusting;

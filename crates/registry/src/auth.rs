//! Answers a registry's authentication challenge, with a password or with a token from its token
//! service.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use reqwest::Url;
use reqwest::header::{HeaderMap, HeaderValue, WWW_AUTHENTICATE};
use serde::Deserialize;

use crate::Cause;
use crate::credentials::Secret;
use crate::http::{Http, Request, host_of};

/// Tokens that carry a certificate chain reach tens of kilobytes.
const MAX_TOKEN_BYTES: u64 = 1 << 20;
/// What the token protocol assumes where the service names no lifetime.
const DEFAULT_TOKEN_SECONDS: u64 = 60;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Challenge {
    Basic,
    Bearer { realm: String, service: Option<String> },
}

impl Challenge {
    /// A token is preferred where a registry offers both.
    pub fn of(headers: &HeaderMap) -> Option<Self> {
        let values = headers.get_all(WWW_AUTHENTICATE).iter().filter_map(|v| v.to_str().ok());
        let offered: Vec<_> = values.flat_map(schemes).collect();
        let named = |name: &str| offered.iter().find(|(scheme, _)| scheme == name);
        let bearer = named("bearer").and_then(|(_, parameters)| {
            let realm = parameters.get("realm")?.clone();
            Some(Self::Bearer { realm, service: parameters.get("service").cloned() })
        });
        bearer.or(named("basic").map(|_| Self::Basic))
    }
}

/// The schemes of one header with their parameters, names in lowercase (RFC 9110, section 11).
fn schemes(header: &str) -> Vec<(String, HashMap<String, String>)> {
    let mut parts = vec![String::new()];
    let (mut quoted, mut escaped) = (false, false);
    for c in header.chars() {
        match c {
            '\\' if quoted && !escaped => {}
            '"' if !escaped => quoted = !quoted,
            ',' if !quoted => parts.push(String::new()),
            _ => parts.last_mut().into_iter().for_each(|part| part.push(c)),
        }
        escaped = c == '\\' && quoted && !escaped;
    }
    let mut schemes: Vec<(String, HashMap<_, _>)> = Vec::new();
    for part in &parts {
        let (names, value) = part.split_once('=').map_or((&**part, None), |(n, v)| (n, Some(v)));
        let mut names = names.split_whitespace().map(str::to_ascii_lowercase);
        let parameter = value.and_then(|value| Some((names.next_back()?, value.trim().to_owned())));
        schemes.extend(names.next().map(|scheme| (scheme, HashMap::new())));
        if let Some((_, parameters)) = schemes.last_mut() {
            parameters.extend(parameter);
        }
    }
    schemes
}

/// An `Authorization` header, and how long it is good for.
#[derive(Clone)]
pub(crate) struct Grant {
    pub header: HeaderValue,
    expires: Option<Instant>,
}

impl Grant {
    fn new(scheme: &str, value: &str, expires: Option<Instant>) -> Option<Self> {
        let mut header = HeaderValue::try_from(format!("{scheme} {value}")).ok()?;
        header.set_sensitive(true);
        Some(Self { header, expires })
    }

    fn basic(secret: Option<&Secret>) -> Option<Self> {
        let Secret::Password { user, password } = secret? else { return None };
        Self::new("Basic", &STANDARD.encode(format!("{user}:{password}")), None)
    }

    pub fn is_fresh(&self) -> bool {
        self.expires.is_none_or(|expires| Instant::now() < expires)
    }
}

#[derive(Deserialize)]
struct TokenResponse {
    token: Option<String>,
    access_token: Option<String>,
    expires_in: Option<u64>,
}

/// The authorization for pulling from repository `path`. `None` if there are no credentials for it.
pub(crate) async fn answer(
    http: &Http,
    challenge: &Challenge,
    secret: Option<&Secret>,
    path: &str,
    request: &Request,
) -> Result<Option<Grant>, Cause> {
    let Challenge::Bearer { realm, service } = challenge else { return Ok(Grant::basic(secret)) };
    if let Some(Secret::Access(token)) = secret {
        return Ok(Grant::new("Bearer", token, None));
    }
    let registry = host_of(&request.url);
    let invalid = |what: &str| Cause::Invalid(format!("the token service of {registry} {what}"));
    let mut url = Url::parse(realm).map_err(|_| invalid("has no valid address"))?;
    if url.scheme() != "https" && request.url.scheme() == "https" && !request.insecure {
        return Err(invalid("does not use HTTPS, so it gets no credentials"));
    }
    url.query_pairs_mut()
        .extend_pairs(service.iter().map(|service| ("service", service)))
        .append_pair("scope", &format!("repository:{path}:pull"));
    let form = match secret {
        Some(Secret::Refresh(token)) => {
            let mut with_form = url.clone();
            let grant = [("grant_type", "refresh_token"), ("client_id", "osstream")];
            with_form.query_pairs_mut().extend_pairs(grant).append_pair("refresh_token", token);
            with_form.query().map(str::to_owned)
        }
        _ => None,
    };
    let asked = Instant::now();
    let request = Request {
        url,
        accept: "application/json",
        authorization: Grant::basic(secret).map(|grant| grant.header),
        form,
        is_head: false,
        insecure: request.insecure,
        time_limit: http.timeout,
    };
    let answer = http.send(request).await?.success("the token service", secret.is_some())?;
    let body = answer.body("the token", MAX_TOKEN_BYTES).await?;
    let grant = serde_json::from_slice(&body).ok().and_then(|response: TokenResponse| {
        let token = response.token.filter(|token| !token.is_empty()).or(response.access_token)?;
        let seconds = response.expires_in.filter(|s| *s > 0).unwrap_or(DEFAULT_TOKEN_SECONDS);
        // Renewed after nine tenths of its lifetime, so that it does not expire during a request.
        Grant::new("Bearer", &token, asked.checked_add(Duration::from_secs(seconds) / 10 * 9))
    });
    grant.map(Some).ok_or_else(|| invalid("answered without a token"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn challenges_are_read_as_registries_write_them() {
        let bearer = |realm: &str, service: Option<&str>| {
            Some(Challenge::Bearer { realm: realm.into(), service: service.map(Into::into) })
        };
        for (header, expected) in [
            (r#"Basic realm="a, b""#, Some(Challenge::Basic)),
            ("BASIC", Some(Challenge::Basic)),
            (
                r#"Bearer scope="repository:a:pull,push",realm="https://t/?a=b", service=r"#,
                bearer("https://t/?a=b", Some("r")),
            ),
            (r#"Basic realm="x", bearer Realm = "q\"t""#, bearer("q\"t", None)),
            ("Bearer", None),
            ("Negotiate", None),
        ] {
            let headers = HeaderMap::from_iter([(WWW_AUTHENTICATE, header.parse().unwrap())]);
            assert_eq!(Challenge::of(&headers), expected, "{header}");
        }
    }
}

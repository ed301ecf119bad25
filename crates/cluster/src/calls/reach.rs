//! Which addresses may be called.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use reqwest::Url;

/// The URLs that may be called. The command line may call any. The operator calls on behalf of
/// other users, from inside the cluster's network, so it has an allow list.
#[derive(Clone, Debug, Default)]
pub enum Reach {
    #[default]
    Anywhere,
    Only(Arc<[AllowedUrl]>),
}

impl Reach {
    pub(crate) fn allows(&self, url: &Url) -> bool {
        match self {
            Self::Anywhere => true,
            Self::Only(allowed) => allowed.iter().any(|prefix| prefix.covers(url)),
        }
    }
}

/// `SCHEME://HOST[:PORT][/PATH]`, and every path below it. `*.` before the host stands for any
/// subdomain.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AllowedUrl(Url);

impl AllowedUrl {
    fn covers(&self, url: &Url) -> bool {
        let (allowed, host) = (&self.0, url.host_str().unwrap_or_default());
        let is_host = match allowed.host_str().and_then(|host| host.strip_prefix('*')) {
            Some(suffix) => url.domain().is_some() && host.ends_with(suffix),
            None => allowed.host_str() == Some(host),
        };
        let prefix = allowed.path().trim_end_matches('/');
        // Parsing has resolved `..`, but some servers also treat these as path traversal.
        let may_climb = |rest: &str| {
            let rest = rest.to_ascii_lowercase();
            ["%2f", "%5c", "%2e", "%25", ".."].iter().any(|trick| rest.contains(trick))
        };
        let is_below = url.path().strip_prefix(prefix).is_some_and(|rest| {
            prefix.is_empty() || rest.is_empty() || (rest.starts_with('/') && !may_climb(rest))
        });
        allowed.scheme() == url.scheme()
            && allowed.port_or_known_default() == url.port_or_known_default()
            && is_host
            && is_below
    }
}

#[derive(Debug, thiserror::Error)]
#[error("write http[s]://HOST[:PORT][/PATH], where HOST may start with `*.`")]
pub struct AllowedUrlError;

impl FromStr for AllowedUrl {
    type Err = AllowedUrlError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_plain = |url: &Url| {
            let host = url.host_str().unwrap_or_default();
            let named = host.strip_prefix("*.").unwrap_or(host);
            ["http", "https"].contains(&url.scheme())
                && !named.is_empty()
                && !named.contains('*')
                && !url.authority().contains('@')
                && url.query().is_none()
                && url.fragment().is_none()
        };
        (Url::parse(text).ok().filter(is_plain).map(Self)).ok_or(AllowedUrlError)
    }
}

impl fmt::Display for AllowedUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_is_compared_part_by_part() {
        let list = ["https://hooks.example/team", "https://*.api.example:6443"];
        let reach = Reach::Only(list.map(|text| text.parse().unwrap()).into());
        for (url, is_allowed) in [
            ("https://hooks.example/team", true),
            ("https://HOOKS.example:443/team/a?b=c", true),
            ("https://a.b.api.example:6443/any", true),
            ("http://hooks.example/team", false),
            ("https://hooks.example:444/team", false),
            ("https://hooks.example/teammate", false),
            ("https://hooks.example/team/../admin", false),
            ("https://hooks.example/team/%2e%2e/admin", false),
            ("https://hooks.example/team/..%2Fadmin", false),
            ("https://hooks.example/team/..;/admin", false),
            ("https://hooks.example.other.example/team", false),
            ("https://hooks.example@other.example/team", false),
            ("https://api.example:6443/", false),
            ("https://otherapi.example:6443/", false),
        ] {
            assert_eq!(reach.allows(&url.parse().unwrap()), is_allowed, "{url}");
        }
        assert!(!Reach::Only([].into()).allows(&"https://hooks.example".parse().unwrap()));
    }

    #[test]
    fn an_entry_names_a_scheme_and_a_host() {
        for text in ["hooks.example", "*", "https://*", "ftp://a", "https://u@a", "https://a?b"] {
            assert!(text.parse::<AllowedUrl>().is_err(), "{text}");
        }
    }
}

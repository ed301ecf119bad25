//! Image references, and the narrower form that an `OSImageStream` can hold.

use std::fmt;
use std::str::FromStr;

use crate::InputError;
use crate::digest::Digest;

pub(crate) const DOCKER_HUB: &str = "docker.io";

/// `host[:port]/path`, with a tag, a digest or both. Short names mean Docker Hub.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Reference {
    pub(crate) host: String,
    pub(crate) path: String,
    tag: Option<String>,
    pub(crate) digest: Option<Digest>,
}

impl Reference {
    /// `host[:port]/path`.
    pub fn repository(&self) -> String {
        format!("{}/{}", self.host, self.path)
    }

    /// Whether it names a digest, and so can never change.
    pub fn is_pinned(&self) -> bool {
        self.digest.is_some()
    }

    /// What follows `/manifests/` in a request.
    pub(crate) fn version(&self) -> String {
        let digest = self.digest.as_ref().map(Digest::to_string);
        digest.or_else(|| self.tag.clone()).unwrap_or_else(|| "latest".into())
    }

    pub(crate) fn tagged(&self, tag: String) -> Self {
        Self { tag: Some(tag), digest: None, ..self.clone() }
    }

    pub(crate) fn pinned_to(&self, digest: Digest) -> Self {
        Self { tag: None, digest: Some(digest), ..self.clone() }
    }
}

impl FromStr for Reference {
    type Err = InputError;

    fn from_str(text: &str) -> Result<Self, InputError> {
        let text = text.trim();
        let bad = |why: &str| {
            InputError(format!("{:?} is not an image reference: {why}", without_userinfo(text)))
        };
        let rest = text.strip_prefix("docker://").unwrap_or(text);
        if rest.contains("://") {
            return Err(bad("leave out the scheme, as in registry.example.com/os/image:tag"));
        }
        if without_userinfo(rest) != rest {
            return Err(bad(
                "only @sha256:… may follow a name; credentials belong in a pull secret",
            ));
        }
        let (rest, digest) = match rest.split_once('@') {
            Some((rest, digest)) => (rest, Some(digest.to_owned().try_into().map_err(bad)?)),
            None => (rest, None),
        };
        let (name, tag) = match rest.rsplit_once(':') {
            Some((name, tag)) if !tag.contains('/') => (name, Some(tag)),
            _ => (rest, None),
        };
        let (host, path) = match name.split_once('/') {
            Some((host, path)) if host.contains(['.', ':']) || host == "localhost" => (host, path),
            _ => (DOCKER_HUB, name),
        };
        if !is_host(host) {
            return Err(bad("its registry is not a host name with an optional port"));
        }
        if !path.split('/').all(is_path_segment) {
            return Err(bad("a repository has only lowercase letters, digits and . _ - /"));
        }
        if tag.is_some_and(|tag| !is_tag(tag)) {
            return Err(bad("a tag has 1 to 128 letters, digits and . _ -"));
        }
        let host = canonical_host(host);
        let official = host == DOCKER_HUB && !path.contains('/');
        let path = if official { format!("library/{path}") } else { path.to_owned() };
        Ok(Self { host, path, tag: tag.map(str::to_owned), digest })
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.host, self.path)?;
        self.tag.iter().try_for_each(|tag| write!(f, ":{tag}"))?;
        self.digest.iter().try_for_each(|digest| write!(f, "@{digest}"))
    }
}

/// Removes a leading `user:password@` from a would-be reference, so that it can be shown in a
/// message.
pub(crate) fn without_userinfo(text: &str) -> &str {
    let ends_userinfo = |at: &usize| {
        let (before, after) = (&text[..*at], &text[at + 1..]);
        let is_digest = after.starts_with("sha256:") || after.starts_with("sha512:");
        // In `host/name:tag` and `host:5000/name`, the colon starts no password.
        let has_password = before.split_once(':').is_some_and(|(user, rest)| {
            let has_port =
                rest.split_once('/').is_some_and(|(port, _)| port.parse::<u16>().is_ok());
            !user.contains('/') && !has_port
        });
        after.contains('/') || (has_password && !is_digest)
    };
    text.rmatch_indices('@')
        .map(|(at, _)| at)
        .find(ends_userinfo)
        .map_or(text, |at| &text[at + 1..])
}

pub(crate) fn canonical_host(host: &str) -> String {
    match host.to_ascii_lowercase().as_str() {
        "index.docker.io" | "registry-1.docker.io" => DOCKER_HUB.to_owned(),
        host => host.to_owned(),
    }
}

fn is_host(host: &str) -> bool {
    host.chars().all(|c| c.is_ascii_alphanumeric() || ".-_:[]".contains(c))
        && reqwest::Url::parse(&format!("https://{host}/")).is_ok()
}

fn is_path_segment(segment: &str) -> bool {
    let plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    segment.starts_with(plain)
        && segment.ends_with(plain)
        && segment.chars().all(|c| plain(c) || "._-".contains(c))
}

fn is_tag(tag: &str) -> bool {
    (1..=128).contains(&tag.len())
        && !tag.starts_with(['.', '-'])
        && tag.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
}

/// Whether the schema of `OSImageStream` admits this as an `osImage`. One entry that it does not
/// admit would make the API server refuse the whole catalog.
pub fn check_catalog_image(image: &str) -> Result<(), InputError> {
    const LONGEST: usize = 447;
    const LONGEST_NAMESPACE: usize = 61;
    let refuse = |why: &str| Err(InputError(format!("an OSImageStream cannot hold it: {why}")));
    let reference: Reference = image.parse()?;
    let (host, port) = match reference.host.rsplit_once(':') {
        Some((host, port)) => (host, Some(port)),
        None => (&*reference.host, None),
    };
    let is_label =
        |l: &str| !l.is_empty() && l.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
    let namespace = reference.path.rsplit_once('/').map_or("", |(namespace, _)| namespace);
    if !image.contains("@sha256:") || reference.tag.is_some() {
        refuse("it must be pinned by a sha256 digest, without a tag")
    } else if !image.eq_ignore_ascii_case(&reference.to_string()) {
        refuse("it must be written in full, as host/namespace/name@digest")
    } else if !host.contains('.') || !host.split('.').all(is_label) {
        refuse("its registry needs a dotted host name or an IPv4 address")
    } else if port.is_some_and(|port| !(2..=5).contains(&port.len())) {
        refuse("its port must have two to five digits")
    } else if namespace.contains(['/', '.']) || namespace.len() > LONGEST_NAMESPACE {
        refuse(
            "its path may have one namespace, of up to 61 characters and without dots; \
             name it by a shorter path and add a mirror rule",
        )
    } else if image.len() > LONGEST {
        refuse("it is longer than 447 characters")
    } else {
        Ok(())
    }
}

/// Whether the schema of `OSImageStream` admits this as the name of a stream.
pub fn check_stream_name(name: &str) -> Result<(), InputError> {
    let is_label = |label: &str| is_path_segment(label) && !label.contains('_');
    if name.len() <= 253 && name.split('.').all(is_label) {
        return Ok(());
    }
    Err(InputError(format!(
        "{name:?} cannot name a stream: use up to 253 lowercase letters, digits, dots and hyphens"
    )))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pinned(name: &str) -> String {
        format!("{name}@sha256:{}", "a".repeat(64))
    }

    #[test]
    fn references_are_written_in_full() {
        for (text, full) in [
            ("fedora", "docker.io/library/fedora"),
            ("me/os:10", "docker.io/me/os:10"),
            ("index.docker.io/me/os", "docker.io/me/os"),
            ("localhost/os", "localhost/os"),
            (" docker://Reg.Example:5000/a/b/c:v1.0\n", "reg.example:5000/a/b/c:v1.0"),
            ("[::1]:5000/os:9", "[::1]:5000/os:9"),
            (&pinned("r.example/os:9"), &pinned("r.example/os:9")),
        ] {
            assert_eq!(text.parse::<Reference>().unwrap().to_string(), full);
        }
    }

    #[test]
    fn what_is_no_reference_is_refused_without_its_password() {
        for text in [
            "",
            "r.example/",
            "r.example/OS",
            "r.example/a/../b",
            "r.example/os:",
            "r.example/os:a?b",
            "r.example:port/os",
            "r.example/os@sha256:abc",
            "https://r.example/os",
            "me:hunter2@r.example/os",
            "https://me:hunter2@r.example/os",
            "me:hunter2@r.example:5000",
            &pinned("me:hunter2@os"),
        ] {
            let error = text.parse::<Reference>().unwrap_err().to_string();
            assert!(error.contains("not an image reference") && !error.contains("hunter2"));
        }
    }

    #[test]
    fn a_mistyped_digest_is_not_taken_for_a_password() {
        for text in ["r.example/os:9@sha265:abcd", "localhost:5000/os@latest"] {
            assert!(text.parse::<Reference>().unwrap_err().to_string().contains(text));
        }
    }

    #[test]
    fn the_catalog_holds_only_what_its_schema_admits() {
        for name in ["r.example/os", "127.0.0.1:5000/ns/os.v2", "docker.io/library/os"] {
            assert_eq!(check_catalog_image(&pinned(name)), Ok(()));
        }
        let long = format!("r.example/{}", "a".repeat(400));
        for (name, word) in [
            ("localhost:5000/os", "dotted"),
            ("[::1]:5000/os", "dotted"),
            ("r.example:8/os", "port"),
            ("r.example/a/b/os", "one namespace"),
            ("r.example/a.b/os", "one namespace"),
            ("r.example/os:9", "without a tag"),
            ("os", "in full"),
            (&long, "447"),
        ] {
            let error = check_catalog_image(&pinned(name)).unwrap_err().to_string();
            assert!(error.contains(word), "{name}: {error}");
        }
    }

    #[test]
    fn stream_names_are_subdomains() {
        assert!(["rhel-10", "rhel-9.8", "9"].iter().all(|name| check_stream_name(name).is_ok()));
        assert!(["", "RHEL", "a_b", "a..b", "-a"].iter().all(|n| check_stream_name(n).is_err()));
    }
}

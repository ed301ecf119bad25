//! Pull secrets: which credentials go with which repository.

use std::fmt;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD};
use osstream_encoding::text;
use serde_json::{Map, Value, json};

use crate::InputError;
use crate::reference::{canonical_host, without_userinfo};

/// The entries of any number of pull secrets. Credential helpers are never run.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Credentials(Vec<Entry>);

#[derive(Clone, PartialEq, Eq)]
struct Entry {
    host: String,
    path: String,
    secret: Secret,
}

#[derive(Clone, PartialEq, Eq)]
pub(crate) enum Secret {
    Password {
        user: String,
        password: String,
    },
    /// `identitytoken`: an OAuth refresh token, which is exchanged for access tokens.
    Refresh(String),
    /// `registrytoken`: sent as it is.
    Access(String),
}

impl Credentials {
    /// Adds a `.dockerconfigjson`, an `auth.json` or an old `.dockercfg`. Where two name the same
    /// repository, the first one added is used.
    pub fn add_docker_config(&mut self, bytes: &[u8]) -> Result<(), InputError> {
        // Parser messages may quote their input, so only the position is passed on.
        let config: Value = serde_json::from_str(&text::decode(bytes)?).map_err(|error| {
            let (line, column) = (error.line(), error.column());
            InputError(format!("the pull secret is not JSON (line {line}, column {column})"))
        })?;
        // Docker's own file may hold nothing but other settings, which read as no entries.
        let auths = config.get("auths").or(config.get("kind").is_none().then_some(&config));
        let auths = auths.and_then(Value::as_object).ok_or_else(|| {
            InputError(r#"a pull secret must look like {"auths": {"HOST": {"auth": …}}}"#.into())
        })?;
        let mut entries = Vec::new();
        for (key, entry) in auths {
            let (host, path) = scope(key);
            let secret = secret(entry).map_err(|()| {
                InputError(format!("the auth of {host:?} is not USER:PASSWORD in base64"))
            })?;
            entries.extend(secret.map(|secret| Entry { host, path, secret }));
        }
        self.0.extend(entries);
        Ok(())
    }

    /// The same entries as an `auth.json`, for buildah.
    pub fn to_docker_config(&self) -> String {
        let mut auths = Map::new();
        for Entry { host, path, secret } in &self.0 {
            let entry = match secret {
                Secret::Password { user, password } => json!({"auth": basic(user, password)}),
                // Without a user, containers/image takes the entry for empty.
                Secret::Refresh(token) => {
                    json!({"auth": basic("<token>", ""), "identitytoken": token})
                }
                Secret::Access(token) => json!({"registrytoken": token}),
            };
            auths.entry(format!("{host}/{path}").trim_end_matches('/')).or_insert(entry);
        }
        json!({"auths": auths}).to_string()
    }

    /// Removes these passwords and tokens from another program's output.
    pub fn redact(&self, text: &str) -> String {
        let secrets = self.0.iter().flat_map(|entry| match &entry.secret {
            Secret::Password { user, password } => vec![basic(user, password), password.clone()],
            Secret::Refresh(token) | Secret::Access(token) => vec![token.clone()],
        });
        (secrets.filter(|secret| !secret.is_empty()))
            .fold(text.to_owned(), |text, secret| text.replace(&secret, "[secret]"))
    }

    /// The entry with the longest path that holds the repository; an exact host beats a pattern.
    pub(crate) fn find(&self, host: &str, path: &str) -> Option<&Secret> {
        let holds = |entry: &&Entry| {
            let below = path.strip_prefix(&entry.path);
            host_matches(&entry.host, host)
                && (entry.path.is_empty()
                    || below.is_some_and(|rest| rest.is_empty() || rest.starts_with('/')))
        };
        let entries = self.0.iter().rev().filter(holds);
        entries.max_by_key(|entry| (entry.path.len(), entry.host == host)).map(|e| &e.secret)
    }
}

impl fmt::Debug for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.0.iter().map(|e| format!("{}/{}", e.host, e.path))).finish()
    }
}

fn basic(user: &str, password: &str) -> String {
    STANDARD.encode(format!("{user}:{password}"))
}

/// Keys are `host`, `host/path`, or a URL such as `https://index.docker.io/v1/`.
fn scope(key: &str) -> (String, String) {
    let (is_url, key) = key.split_once("://").map_or((false, key), |(_, rest)| (true, rest));
    let key = format!("{}/", key.trim_end_matches('/'));
    let (host, path) = without_userinfo(&key).split_once('/').unwrap_or_default();
    let api_version = path.strip_prefix("v1/").or(path.strip_prefix("v2/"));
    let path = api_version.filter(|rest| is_url || rest.is_empty()).unwrap_or(path);
    (canonical_host(host), path.trim_end_matches('/').to_owned())
}

/// As for the kubelet, `*` stands for one label of the name, and the ports must agree.
fn host_matches(pattern: &str, host: &str) -> bool {
    let labels = |host| str::split(str::trim_end_matches(host, ":443"), ['.', ':']);
    labels(pattern).count() == labels(host).count()
        && labels(pattern).zip(labels(host)).all(|(want, have)| want == have || want == "*")
}

fn secret(entry: &Value) -> Result<Option<Secret>, ()> {
    let field = |name: &str| entry[name].as_str().filter(|text| !text.is_empty());
    let password = |user: &str, password: &str| Secret::Password {
        user: user.to_owned(),
        password: password.to_owned(),
    };
    Ok(if let Some(token) = field("identitytoken") {
        Some(Secret::Refresh(token.to_owned()))
    } else if let Some(token) = field("registrytoken") {
        Some(Secret::Access(token.to_owned()))
    } else if let Some(auth) = field("auth") {
        // `echo user:password | base64` wraps long lines and encodes a newline too.
        let auth: String = auth.chars().filter(|c| !c.is_whitespace() && *c != '=').collect();
        let pair = String::from_utf8(STANDARD_NO_PAD.decode(auth).map_err(drop)?).map_err(drop)?;
        let (user, rest) = pair.split_once(':').ok_or(())?;
        Some(password(user, rest.trim_end_matches(['\r', '\n'])))
    } else {
        field("username").zip(field("password")).map(|(user, word)| password(user, word))
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn read(config: Value) -> Result<Credentials, InputError> {
        let mut credentials = Credentials::default();
        credentials.add_docker_config(config.to_string().as_bytes()).map(|()| credentials)
    }

    fn user<'a>(credentials: &'a Credentials, repository: &str) -> Option<&'a str> {
        let (host, path) = repository.split_once('/').unwrap();
        match credentials.find(host, path)? {
            Secret::Password { user, .. } => Some(user),
            _ => None,
        }
    }

    #[test]
    fn the_most_specific_entry_wins() {
        let login = |user: &str| json!({"username": user, "password": "hunter2"});
        let credentials = read(json!({"auths": {
            "r.example": login("host"),
            "r.example/team": login("team"),
            "r.example/team/os": login("repository"),
            "*.example": login("pattern"),
            "https://index.docker.io/v1/": login("hub"),
            "helper.test": {},
        }}))
        .unwrap();
        for (repository, expected) in [
            ("r.example/other", Some("host")),
            ("r.example/teammate/os", Some("host")),
            ("r.example/team/tools", Some("team")),
            ("r.example/team/os", Some("repository")),
            ("r.example:443/team/os", Some("repository")),
            ("s.example/team/os", Some("pattern")),
            ("docker.io/library/os", Some("hub")),
            ("r.example:5000/team/os", None),
            ("r.example.test/team/os", None),
            ("helper.test/os", None),
        ] {
            assert_eq!(user(&credentials, repository), expected, "{repository}");
        }
        assert!(!format!("{credentials:?}").contains("hunter2"));
        assert_eq!(credentials.redact("hunter2, aHViOmh1bnRlcjI="), "[secret], [secret]");

        let written = read(serde_json::from_str(&credentials.to_docker_config()).unwrap()).unwrap();
        assert!(credentials.0.iter().all(|entry| written.0.contains(entry)));
    }

    #[test]
    fn the_old_form_and_sloppy_base64_are_read() {
        let credentials = read(json!({"r.example": {"auth": "bWU6\ncDp3Cg=="}})).unwrap();
        let expected = Secret::Password { user: "me".into(), password: "p:w".into() };
        assert!(credentials.find("r.example", "os") == Some(&expected));
    }

    #[test]
    fn errors_do_not_quote_the_secret() {
        for config in [json!({"auths": {"r.example": {"auth": "hunter2!"}}}), json!("hunter2")] {
            assert!(!read(config).unwrap_err().to_string().contains("hunter2"));
        }
    }
}

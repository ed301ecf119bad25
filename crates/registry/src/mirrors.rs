//! Mirror rules: where to ask for an image, and in which order.

use std::collections::BTreeMap;

use osstream_encoding::text;
use serde::Deserialize;
use serde_json::Value;

use crate::reference::without_userinfo;
use crate::{InputError, Reference};

/// The rules of any number of `registries.conf` files and OpenShift mirror objects. Rules for one
/// prefix add up; for an image, only the longest prefix that holds it counts.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Mirrors(BTreeMap<String, Rule>);

#[derive(Clone, Debug, Default, PartialEq, Eq)]
struct Rule {
    mirrors: Vec<Mirror>,
    /// Replaces the prefix when the source itself is contacted, as `location` does in
    /// `registries.conf`.
    location: Option<String>,
    insecure: bool,
    blocked: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Mirror {
    location: String,
    insecure: bool,
    serves: Serves,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Serves {
    #[default]
    #[serde(alias = "")]
    All,
    DigestOnly,
    TagOnly,
}

/// One repository that may hold an image.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Endpoint {
    pub host: String,
    pub path: String,
    /// Accept any certificate, and plain HTTP.
    pub insecure: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Conf {
    registry: Vec<ConfRegistry>,
    /// Version 1 of the format: `[registries.insecure]` and `[registries.block]`.
    registries: BTreeMap<String, BTreeMap<String, Vec<String>>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct ConfRegistry {
    prefix: String,
    location: String,
    insecure: bool,
    blocked: bool,
    mirror_by_digest_only: bool,
    mirror: Vec<ConfMirror>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct ConfMirror {
    location: String,
    #[serde(default)]
    insecure: bool,
    #[serde(default)]
    pull_from_mirror: Serves,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ObjectRule {
    source: String,
    mirrors: Option<Vec<String>>,
    mirror_source_policy: Option<String>,
}

impl Mirrors {
    /// The kinds that [`Self::add_object`] reads.
    pub const KINDS: [&str; 3] =
        ["ImageDigestMirrorSet", "ImageTagMirrorSet", "ImageContentSourcePolicy"];

    /// Adds the rules of a `registries.conf`. After an error the rules are as they were.
    pub fn add_registries_conf(&mut self, file: impl AsRef<[u8]>) -> Result<(), InputError> {
        let text = text::decode(file.as_ref())?;
        let conf: Conf = toml::from_str(&text).map_err(|error| {
            let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or("");
            let line = before.matches('\n').count() + 1;
            InputError(format!(
                "line {line} is not valid in a registries.conf: {}",
                error.message()
            ))
        })?;
        let mut next = self.clone();
        for registry in conf.registry {
            let named = [&registry.prefix, &registry.location];
            let rule = next.rule(named.into_iter().find(|n| !n.is_empty()).map_or("", |n| n))?;
            if !registry.location.is_empty() {
                rule.location = Some(location(&registry.location)?);
            }
            rule.insecure |= registry.insecure;
            rule.blocked |= registry.blocked;
            for mirror in registry.mirror {
                let digests = registry.mirror_by_digest_only.then_some(Serves::DigestOnly);
                rule.add(
                    &mirror.location,
                    mirror.insecure,
                    digests.unwrap_or(mirror.pull_from_mirror),
                )?;
            }
        }
        for (list, table) in &conf.registries {
            for prefix in table.values().flatten().filter(|_| list != "search") {
                let rule = next.rule(prefix)?;
                rule.insecure |= list == "insecure";
                rule.blocked |= list == "block";
            }
        }
        *self = next;
        Ok(())
    }

    /// Adds an object of one of [`Self::KINDS`], or the `imageContentSources` of a HostedCluster.
    /// After an error the rules are as they were.
    pub fn add_object(&mut self, object: &Value) -> Result<(), InputError> {
        let kind = object["kind"].as_str().unwrap_or("an object without a kind");
        let (field, serves) = match kind {
            "ImageDigestMirrorSet" => ("imageDigestMirrors", Serves::DigestOnly),
            "ImageTagMirrorSet" => ("imageTagMirrors", Serves::TagOnly),
            "ImageContentSourcePolicy" => ("repositoryDigestMirrors", Serves::DigestOnly),
            "HostedCluster" => ("imageContentSources", Serves::DigestOnly),
            _ => {
                let kinds = Self::KINDS.join(", ");
                return Err(InputError(format!("{kind} holds no mirror rules; use {kinds}")));
            }
        };
        let name = object["metadata"]["name"].as_str().unwrap_or("");
        let in_object = |why: String| InputError(format!("{kind} {name}: spec.{field}: {why}"));
        let rules = Option::<Vec<ObjectRule>>::deserialize(&object["spec"][field])
            .map_err(|error| in_object(error.to_string()))?;
        let mut next = self.clone();
        for given in rules.into_iter().flatten() {
            let rule = next.rule(&given.source).map_err(|error| in_object(error.0))?;
            rule.blocked |= match given.mirror_source_policy.as_deref() {
                None | Some("" | "AllowContactingSource") => false,
                Some("NeverContactSource") => true,
                Some(other) => {
                    let choices = "NeverContactSource or AllowContactingSource";
                    return Err(in_object(format!("{other:?} should be {choices}")));
                }
            };
            for mirror in given.mirrors.iter().flatten() {
                rule.add(mirror, false, serves).map_err(|error| in_object(error.0))?;
            }
        }
        *self = next;
        Ok(())
    }

    /// Accepts any certificate, or plain HTTP, from this registry or repository.
    pub fn allow_insecure(&mut self, prefix: &str) -> Result<(), InputError> {
        self.rule(prefix).map(|rule| rule.insecure = true)
    }

    /// The same rules as a `registries.conf`, for buildah. `None` if there are none.
    pub fn to_registries_conf(&self) -> Option<String> {
        // Every location was validated as an image reference, so none needs escaping.
        let mut text = String::new();
        for (prefix, Rule { mirrors, location, insecure, blocked }) in &self.0 {
            text += &format!("[[registry]]\nprefix = '{prefix}'\n");
            if let Some(at) = location.as_ref().or((!prefix.starts_with('*')).then_some(prefix)) {
                text += &format!("location = '{at}'\n");
            }
            text += &format!("insecure = {insecure}\nblocked = {blocked}\n");
            for Mirror { location, insecure, serves } in mirrors {
                let serves = match serves {
                    Serves::All => "all",
                    Serves::DigestOnly => "digest-only",
                    Serves::TagOnly => "tag-only",
                };
                text += &format!(
                    "[[registry.mirror]]\nlocation = '{location}'\ninsecure = {insecure}\n\
                     pull-from-mirror = '{serves}'\n"
                );
            }
        }
        Some(text).filter(|text| !text.is_empty())
    }

    /// Only the `insecure` settings, for a registry that is pushed to. That a mirror has an image
    /// does not show that the push target has it.
    pub fn only_insecure(&self) -> Self {
        let insecure = self.0.iter().filter(|(_, rule)| rule.insecure);
        let bare = Rule { insecure: true, ..Rule::default() };
        Self(insecure.map(|(prefix, _)| (prefix.clone(), bare.clone())).collect())
    }

    fn rule(&mut self, prefix: &str) -> Result<&mut Rule, InputError> {
        let prefix = match prefix.strip_prefix("*.") {
            Some(domain) => format!("*.{}", location(domain)?),
            None => location(prefix)?,
        };
        Ok(self.0.entry(prefix).or_default())
    }

    /// The rule for a reference, and the part of the reference that follows its prefix.
    fn find<'a>(&self, name: &'a str) -> Option<(&Rule, &'a str)> {
        let matches = self.0.iter().filter_map(|(prefix, rule)| {
            let rest = match prefix.strip_prefix('*') {
                Some(domain) => {
                    let (host, rest) = name.split_at(name.find([':', '/'])?);
                    host.ends_with(domain).then_some(rest)?
                }
                // After a host a colon starts a port, which makes it another registry.
                None => name.strip_prefix(prefix.as_str()).filter(|rest| {
                    rest.is_empty()
                        || rest.starts_with('/')
                        || (prefix.contains('/') && rest.starts_with([':', '@']))
                })?,
            };
            Some((prefix.len(), rule, rest))
        });
        matches.max_by_key(|(length, ..)| *length).map(|(_, rule, rest)| (rule, rest))
    }

    /// The mirrors that serve this reference, then its source unless that is blocked.
    pub(crate) fn endpoints(&self, reference: &Reference) -> Vec<Endpoint> {
        let name = reference.to_string();
        let endpoint =
            |at: Reference, insecure| Endpoint { host: at.host, path: at.path, insecure };
        let Some((rule, rest)) = self.find(&name) else {
            return vec![endpoint(reference.clone(), false)];
        };
        let moved = |location: &str, insecure: bool| {
            let name = format!("{location}{rest}");
            let own_rule = self.find(&name).map(|(rule, _)| rule);
            let insecure = insecure || own_rule.is_some_and(|rule| rule.insecure);
            let blocked = own_rule.is_some_and(|own| own.blocked && !std::ptr::eq(own, rule));
            name.parse().ok().filter(|_| !blocked).map(|at| endpoint(at, insecure))
        };
        let unwanted = if reference.is_pinned() { Serves::TagOnly } else { Serves::DigestOnly };
        let mirrors = rule.mirrors.iter().filter(|mirror| mirror.serves != unwanted);
        let source = match &rule.location {
            _ if rule.blocked => None,
            Some(location) => moved(location, rule.insecure),
            None => Some(endpoint(reference.clone(), rule.insecure)),
        };
        mirrors.filter_map(|m| moved(&m.location, m.insecure)).chain(source).collect()
    }
}

impl Rule {
    fn add(&mut self, at: &str, insecure: bool, serves: Serves) -> Result<(), InputError> {
        let mirror = Mirror { location: location(at)?, insecure, serves };
        if !self.mirrors.contains(&mirror) {
            self.mirrors.push(mirror);
        }
        Ok(())
    }
}

/// A registry, namespace, repository or image, as the start of a reference.
fn location(text: &str) -> Result<String, InputError> {
    let text = text.trim().trim_end_matches('/');
    let (host, path) = text.split_at(text.find('/').unwrap_or(text.len()));
    let host = host.to_ascii_lowercase();
    let names_host = host.contains(['.', ':']) || host == "localhost";
    let example = if path.is_empty() { format!("{host}/image") } else { text.to_owned() };
    if (names_host || path.is_empty()) && example.parse::<Reference>().is_ok() {
        return Ok(format!("{host}{path}"));
    }
    let shown = without_userinfo(&format!("{text}/")).trim_end_matches('/').to_owned();
    Err(InputError(format!("{shown:?} should be host[:port][/path], without a scheme")))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const DIGEST: &str = "@sha256:aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa";

    fn places(mirrors: &Mirrors, name: &str, version: &str) -> String {
        let endpoints = mirrors.endpoints(&format!("{name}{version}").parse().unwrap());
        let show =
            |e: &Endpoint| format!("{}/{}{}", e.host, e.path, if e.insecure { "!" } else { "" });
        endpoints.iter().map(show).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn rules_are_written_as_they_were_read() {
        let mut mirrors = Mirrors::default();
        assert_eq!(mirrors.to_registries_conf(), None);
        let conf = "[[registry]]\nprefix = 'a.example/os'\nlocation = 'b.example'\nblocked = true\n\
             mirror = [{ location = 'c.example', insecure = true, pull-from-mirror = 'tag-only' }]\n\
             [[registry]]\nprefix = '*.lab.example'\ninsecure = true";
        mirrors.add_registries_conf(conf).unwrap();
        let mut again = Mirrors::default();
        again.add_registries_conf(mirrors.to_registries_conf().unwrap()).unwrap();
        assert_eq!(again, mirrors);
        assert_eq!(Vec::from_iter(mirrors.only_insecure().0.keys()), ["*.lab.example"]);
    }

    #[test]
    fn registries_conf_orders_mirrors_before_the_source() {
        let mut mirrors = Mirrors::default();
        let conf = r#"
            unqualified-search-registries = ["docker.io"]
            [[registry]]
            location = "r.example"
            mirror = [{ location = "all.test/r" }]
            [[registry]]
            prefix = "r.example/team"
            location = "moved.test/team"
            mirror = [
              { location = "digests.test", pull-from-mirror = "digest-only", insecure = true },
              { location = "tags.test/t/", pull-from-mirror = "tag-only" },
            ]
            [[registry]]
            prefix = "*.closed.test"
            blocked = true
            mirror-by-digest-only = true
            mirror = [{ location = "inside.test" }]
        "#;
        mirrors.add_registries_conf(conf).unwrap();
        for (name, version, expected) in [
            ("r.example/os", ":9", "all.test/r/os r.example/os"),
            ("r.example/teammate", ":9", "all.test/r/teammate r.example/teammate"),
            ("r.example:5000/os", ":9", "r.example:5000/os"),
            ("r.example/team/os", ":9", "tags.test/t/os moved.test/team/os"),
            ("r.example/team/os", DIGEST, "digests.test/os! moved.test/team/os"),
            ("a.b.closed.test/os", DIGEST, "inside.test/os"),
            ("a.closed.test/os", ":9", ""),
            ("unclosed.test/os", ":9", "unclosed.test/os"),
        ] {
            assert_eq!(places(&mirrors, name, version), expected, "{name}{version}");
        }
    }

    #[test]
    fn objects_for_one_source_add_up() {
        let mut mirrors = Mirrors::default();
        let rule = |mirror: &str| json!([{"source": "r.example/os", "mirrors": [mirror]}]);
        let mut never = rule("b.test/os");
        never[0]["mirrorSourcePolicy"] = "NeverContactSource".into();
        for object in [
            json!({"kind": "ImageContentSourcePolicy", "spec": {"repositoryDigestMirrors": rule("a.test/os")}}),
            json!({"kind": "ImageDigestMirrorSet", "spec": {"imageDigestMirrors": never}}),
            json!({"kind": "ImageTagMirrorSet", "spec": {"imageTagMirrors": rule("c.test/os")}}),
        ] {
            mirrors.add_object(&object).unwrap();
        }
        mirrors.allow_insecure("b.test").unwrap();
        assert_eq!(places(&mirrors, "r.example/os", DIGEST), "a.test/os b.test/os!");
        assert_eq!(places(&mirrors, "r.example/os", ":9"), "c.test/os");
    }

    #[test]
    fn a_bad_file_names_its_fault_and_adds_nothing() {
        let mut mirrors = Mirrors::default();
        for (conf, word) in [
            ("[[registry]]\nlocation = 5", "line 2"),
            ("[[registry]]\nlocation = 'a.test'\n[[registry]]\nblocked = true", "host[:port]"),
            ("[[registry]]\nlocation = 'https://me:hunter2@a.test'", "\"a.test\" should be"),
        ] {
            let error = mirrors.add_registries_conf(conf).unwrap_err().to_string();
            assert!(error.contains(word), "{error}");
        }
        assert_eq!(mirrors, Mirrors::default());
    }
}

//! Label and node selectors, with Kubernetes' matching rules and kubectl's syntax.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Labels, Name};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
    Gt,
    Lt,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Requirement {
    pub key: Name,
    pub operator: Operator,
    pub values: Vec<Name>,
}

impl Requirement {
    pub fn equals(key: impl Into<Name>, value: impl Into<Name>) -> Self {
        Self { key: key.into(), operator: Operator::In, values: vec![value.into()] }
    }

    pub fn matches(&self, labels: &Labels) -> bool {
        self.admits(labels.get(&self.key).map(|value| &**value))
    }

    /// Whether the key may have this value, or be absent.
    pub fn admits(&self, value: Option<&str>) -> bool {
        let listed = || value.is_some_and(|value| self.values.iter().any(|v| &**v == value));
        let numbers = || Some((value?.parse::<i64>().ok()?, self.values.first()?.parse().ok()?));
        match self.operator {
            Operator::In => listed(),
            Operator::NotIn => !listed(),
            Operator::Exists => value.is_some(),
            Operator::DoesNotExist => value.is_none(),
            Operator::Gt => numbers().is_some_and(|(value, bound)| value > bound),
            Operator::Lt => numbers().is_some_and(|(value, bound)| value < bound),
        }
    }
}

impl fmt::Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (key, values) = (&self.key, self.values.join(","));
        match (self.operator, self.values.len()) {
            (Operator::In, 1) => write!(f, "{key}={values}"),
            (Operator::NotIn, 1) => write!(f, "{key}!={values}"),
            (Operator::In, _) => write!(f, "{key} in ({values})"),
            (Operator::NotIn, _) => write!(f, "{key} notin ({values})"),
            (Operator::Exists, _) => write!(f, "{key}"),
            (Operator::DoesNotExist, _) => write!(f, "!{key}"),
            (Operator::Gt, _) => write!(f, "{key}>{values}"),
            (Operator::Lt, _) => write!(f, "{key}<{values}"),
        }
    }
}

/// Every requirement must hold, so the empty selector matches everything. A selector that is
/// null on the wire matches nothing, and is `None` in the model.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Selector(pub Vec<Requirement>);

impl Selector {
    pub fn matches(&self, labels: &Labels) -> bool {
        self.0.iter().all(|requirement| requirement.matches(labels))
    }

    /// The key and the value, if it is `KEY=VALUE` and no more.
    pub(crate) fn only_label(&self) -> Option<(&str, &str)> {
        match &self.0[..] {
            [Requirement { key, operator: Operator::In, values }] if values.len() == 1 => {
                Some((&**key, &*values[0])).filter(|(_, value)| !value.is_empty())
            }
            _ => None,
        }
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.iter().map(ToString::to_string).collect::<Vec<_>>().join(","))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "{0:?} is not a label selector; write key=value, key!=value, key, !key or 'key in (a,b)', with \
     commas between them"
)]
pub struct SelectorError(String);

/// Reads kubectl's `-l` syntax. The empty string is refused: an unset shell variable must not
/// select every node.
impl FromStr for Selector {
    type Err = SelectorError;

    fn from_str(text: &str) -> Result<Self, SelectorError> {
        let mut in_parentheses = false;
        let parts = text.split(|c| {
            in_parentheses = c == '(' || (in_parentheses && c != ')');
            c == ',' && !in_parentheses
        });
        let read =
            |part: &str| requirement(part.trim()).ok_or_else(|| SelectorError(part.trim().into()));
        parts.map(read).collect::<Result<_, _>>().map(Self)
    }
}

/// Stored as its text.
impl Serialize for Selector {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Selector {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}

fn requirement(text: &str) -> Option<Requirement> {
    let in_value = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    let (negated, text) = text.strip_prefix('!').map_or((false, text), |t| (true, t.trim()));
    let (key, rest) = text.split_at(text.find(|c| !in_value(c) && c != '/').unwrap_or(text.len()));
    let rest = rest.trim();
    let set = |word| rest.strip_prefix(word)?.trim().strip_prefix('(')?.strip_suffix(')');
    let (operator, values): (_, Vec<&str>) = match (negated, rest) {
        (true, "") => (Operator::DoesNotExist, vec![]),
        (true, _) => return None,
        (false, "") => (Operator::Exists, vec![]),
        _ if let Some(value) = rest.strip_prefix("!=") => (Operator::NotIn, vec![value]),
        _ if let Some(value) = rest.strip_prefix("==") => (Operator::In, vec![value]),
        _ if let Some(value) = rest.strip_prefix('=') => (Operator::In, vec![value]),
        _ if let Some(value) = rest.strip_prefix('>') => (Operator::Gt, vec![value]),
        _ if let Some(value) = rest.strip_prefix('<') => (Operator::Lt, vec![value]),
        _ if let Some(values) = set("in") => (Operator::In, values.split(',').collect()),
        _ => (Operator::NotIn, set("notin")?.split(',').collect()),
    };
    let values: Vec<Name> = values.into_iter().map(|value| value.trim().into()).collect();
    let valid = |value: &Name| match operator {
        Operator::Gt | Operator::Lt => value.parse::<i64>().is_ok(),
        _ => value.chars().all(in_value),
    };
    (!key.is_empty() && values.iter().all(valid)).then(|| Requirement {
        key: key.into(),
        operator,
        values,
    })
}

/// Any one term must match. A term without requirements matches no node.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct NodeSelector(pub Vec<NodeSelectorTerm>);

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct NodeSelectorTerm {
    pub labels: Selector,
    /// `matchFields`, where only `metadata.name` exists.
    pub names: Vec<Requirement>,
}

impl NodeSelector {
    pub fn matches(&self, name: &str, labels: &Labels) -> bool {
        self.0.iter().any(|term| {
            !(term.labels.0.is_empty() && term.names.is_empty())
                && term.labels.matches(labels)
                && term.names.iter().all(|requirement| requirement.admits(Some(name)))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_and_matches_kubectl_syntax() {
        let labels: Labels = [("app", "web"), ("a.io/tier", ""), ("n", "5")].into_iter().collect();
        for (text, matches) in [
            ("app=web", true),
            ("app == web, a.io/tier=", true),
            ("app!=web", false),
            ("missing!=web", true),
            ("app in (db, web),!missing", true),
            ("app notin (db,web)", false),
            ("a.io/tier", true),
            ("n>4,n<6", true),
            ("app>4", false),
        ] {
            let selector: Selector = text.parse().unwrap();
            assert_eq!(selector.matches(&labels), matches, "{text}");
            assert_eq!(selector.to_string().parse(), Ok(selector), "{text}");
        }
    }

    #[test]
    fn refuses_what_is_not_a_selector() {
        for text in ["", " ", "a=b,", "=b", "a=b c", "a in b", "a in (b", "!a=b", "a>b", "é=1"] {
            assert!(text.parse::<Selector>().is_err(), "{text:?}");
        }
    }
}

//! Ignition's spec 3 as one table, which drives reading, merging and conversion.

use serde_json::Value;

use super::rules::{self, Rule};

/// The `N` of spec 3.N.
pub(super) type Minor = u8;

pub(super) enum Shape {
    Text,
    Flag,
    Number,
    Object(&'static Object),
    List(&'static Shape, Identity),
}

pub(super) struct Object {
    pub fields: &'static [Field],
    pub rule: Rule,
    /// List fields that share one set of keys. For example, a path can be a file or a link, but not
    /// both.
    pub shared_keys: &'static [&'static str],
}

pub(super) struct Field {
    pub name: &'static str,
    pub shape: Shape,
    pub since: Minor,
}

/// What makes two entries of a list the same entry.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Identity {
    /// Entries never match, so the lists of several configs are concatenated.
    None,
    Itself,
    /// The value of this field, which is not secret and so may name the entry in a message.
    Named(&'static str),
    Source,
    /// Its name; an entry without a value removes the earlier one.
    Header,
    /// Its number, or else its label.
    Partition,
}

impl Identity {
    pub fn of(self, entry: &Value) -> Option<String> {
        let text = |value: &Value| Some(value.as_str().unwrap_or_default().to_owned());
        match self {
            Self::None => None,
            Self::Itself => text(entry),
            Self::Named(field) => text(&entry[field]),
            Self::Source => text(entry.get("source").unwrap_or(&entry["url"])),
            Self::Header => text(&entry["name"]),
            Self::Partition => Some(match entry["number"].as_i64().filter(|number| *number != 0) {
                Some(number) => number.to_string(),
                None => entry["label"].to_string(),
            }),
        }
    }
}

impl Field {
    const fn since(self, since: Minor) -> Self {
        Self { since, ..self }
    }
}

const fn field(name: &'static str, shape: Shape) -> Field {
    Field { name, shape, since: 0 }
}

const fn text(name: &'static str) -> Field {
    field(name, Shape::Text)
}

const fn flag(name: &'static str) -> Field {
    field(name, Shape::Flag)
}

const fn number(name: &'static str) -> Field {
    field(name, Shape::Number)
}

const fn set(name: &'static str) -> Field {
    field(name, Shape::List(&Shape::Text, Identity::Itself))
}

const fn words(name: &'static str) -> Field {
    field(name, Shape::List(&Shape::Text, Identity::None))
}

const fn list(name: &'static str, entry: &'static Shape, identity: Identity) -> Field {
    field(name, Shape::List(entry, identity))
}

/// `object![FIELDS]`, `object![FIELDS; RULE]` or `object![FIELDS; RULE; SHARED_KEYS]`.
macro_rules! object {
    ($($field:expr),+ $(,)?) => { object![$($field),+; rules::none] };
    ($($field:expr),+; $rule:expr) => { object![$($field),+; $rule; &[]] };
    ($($field:expr),+; $rule:expr; $shared_keys:expr) => {
        Shape::Object(&Object { fields: &[$($field),+], rule: $rule, shared_keys: $shared_keys })
    };
}

const NAME: Identity = Identity::Named("name");
const PATH: Identity = Identity::Named("path");
const DEVICE: Identity = Identity::Named("device");

pub(super) const CONFIG: Shape = object![
    field("ignition", IGNITION),
    field("kernelArguments", KERNEL_ARGUMENTS).since(3),
    field("passwd", PASSWD),
    field("storage", STORAGE),
    field("systemd", SYSTEMD),
];

const IGNITION: Shape = object![
    field("config", REFERENCES),
    field("proxy", PROXY).since(1),
    field("security", SECURITY),
    field("timeouts", TIMEOUTS),
    text("version"),
];
const REFERENCES: Shape =
    object![list("merge", &RESOURCE, Identity::Source), field("replace", RESOURCE)];
const PROXY: Shape = object![text("httpProxy"), text("httpsProxy"), set("noProxy"); rules::proxy];
const SECURITY: Shape = object![field("tls", TLS)];
const TLS: Shape = object![list("certificateAuthorities", &RESOURCE, Identity::Source)];
const TIMEOUTS: Shape = object![number("httpResponseHeaders"), number("httpTotal")];

const RESOURCE: Shape = object![
    text("compression"),
    list("httpHeaders", &HEADER, Identity::Header).since(1),
    text("source"),
    field("verification", VERIFICATION);
    rules::resource
];
const HEADER: Shape = object![text("name"), text("value"); rules::named];
const VERIFICATION: Shape = object![text("hash"); rules::verification];

const KERNEL_ARGUMENTS: Shape = object![
    set("shouldExist"), set("shouldNotExist");
    rules::none;
    &["shouldExist", "shouldNotExist"]
];

const PASSWD: Shape = object![list("groups", &GROUP, NAME), list("users", &USER, NAME)];
const GROUP: Shape = object![
    number("gid"), text("name"), text("passwordHash"), flag("shouldExist").since(2), flag("system");
    rules::named
];
const USER: Shape = object![
    text("gecos"), set("groups"), text("homeDir"), text("name"), flag("noCreateHome"),
    flag("noLogInit"), flag("noUserGroup"), text("passwordHash"), text("primaryGroup"),
    text("shell"), flag("shouldExist").since(2), set("sshAuthorizedKeys"), flag("system"),
    number("uid");
    rules::named
];

const STORAGE: Shape = object![
    list("directories", &DIRECTORY, PATH),
    list("disks", &DISK, DEVICE),
    list("files", &FILE, PATH),
    list("filesystems", &FILESYSTEM, DEVICE),
    list("links", &LINK, PATH),
    list("luks", &LUKS, NAME).since(2),
    list("raid", &RAID, NAME);
    rules::none;
    &["directories", "files", "links"]
];
const OWNER: Shape = object![number("id"), text("name"); rules::owner];
const DIRECTORY: Shape = object![
    field("group", OWNER), number("mode"), flag("overwrite"), text("path"), field("user", OWNER);
    rules::node
];
const FILE: Shape = object![
    list("append", &RESOURCE, Identity::None), field("contents", RESOURCE), field("group", OWNER),
    number("mode"), flag("overwrite"), text("path"), field("user", OWNER);
    rules::file
];
const LINK: Shape = object![
    field("group", OWNER), flag("hard"), flag("overwrite"), text("path"), text("target"),
    field("user", OWNER);
    rules::link
];

const DISK: Shape = object![
    text("device"), list("partitions", &PARTITION, Identity::Partition), flag("wipeTable");
    rules::disk
];
const PARTITION: Shape = object![
    text("guid"), text("label"), number("number"), flag("resize").since(2), flag("shouldExist"),
    number("sizeMiB"), number("startMiB"), text("typeGuid"), flag("wipePartitionEntry");
    rules::partition
];
const RAID: Shape = object![
    set("devices"), text("level"), text("name"), words("options"), number("spares");
    rules::raid
];
const FILESYSTEM: Shape = object![
    text("device"), text("format"), text("label"), words("mountOptions").since(1),
    words("options"), text("path"), text("uuid"), flag("wipeFilesystem");
    rules::filesystem
];
const LUKS: Shape = object![
    field("cex", CEX).since(5), field("clevis", CLEVIS), text("device"), flag("discard").since(4),
    field("keyFile", RESOURCE), text("label"), text("name"), set("openOptions").since(4),
    words("options"), text("uuid"), flag("wipeVolume");
    rules::luks
];
const CEX: Shape = object![flag("enabled")];
const CLEVIS: Shape = object![
    field("custom", CUSTOM_PIN),
    list("tang", &TANG, Identity::Source),
    number("threshold"),
    flag("tpm2");
    rules::clevis
];
const CUSTOM_PIN: Shape = object![text("config"), flag("needsNetwork"), text("pin")];
const TANG: Shape =
    object![text("advertisement").since(4), text("thumbprint"), text("url"); rules::tang];

const SYSTEMD: Shape = object![list("units", &UNIT, NAME)];
const UNIT: Shape = object![
    text("contents"), list("dropins", &DROP_IN, NAME), flag("enabled"), flag("mask"), text("name");
    rules::unit
];
const DROP_IN: Shape = object![text("contents"), text("name"); rules::drop_in];

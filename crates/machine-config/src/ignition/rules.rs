//! What Ignition demands of each object, beyond the types of its fields.
//!
//! Each error is a fixed string, so none can quote a secret.

use serde_json::Value;

use super::schema::Minor;
use super::{clean, entries, text};

pub(super) type Rule = fn(&Value, Minor) -> Checked;
type Checked = Result<(), &'static str>;

const UNIT_TYPES: [&str; 12] = [
    "service",
    "socket",
    "device",
    "mount",
    "automount",
    "swap",
    "target",
    "path",
    "timer",
    "snapshot",
    "slice",
    "scope",
];
/// What fits in a GPT entry.
const LONGEST_PARTITION_LABEL: usize = 36;
/// What fits in a LUKS2 header.
const LONGEST_LUKS_LABEL: usize = 47;

fn require(holds: bool, problem: &'static str) -> Checked {
    holds.then_some(()).ok_or(problem)
}

/// Ignition treats an empty string and `false` as unset.
fn is_set(value: &Value) -> bool {
    !(value.is_null() || value == "" || value == false)
}

fn is_web(url: &str) -> bool {
    url.starts_with("http://") || url.starts_with("https://")
}

fn is_plain_path(path: &Value) -> bool {
    clean(text(path)) == text(path) && !text(path).contains('\0')
}

pub(super) fn none(_: &Value, _: Minor) -> Checked {
    Ok(())
}

pub(super) fn named(entry: &Value, _: Minor) -> Checked {
    require(is_set(&entry["name"]), "give it a name")
}

pub(super) fn proxy(proxy: &Value, _: Minor) -> Checked {
    let mut urls = ["httpProxy", "httpsProxy"].into_iter().filter_map(|field| proxy.get(field));
    require(urls.all(|url| is_web(text(url))), "start each proxy with http:// or https://")
}

pub(super) fn resource(resource: &Value, minor: Minor) -> Checked {
    let source = text(&resource["source"]);
    let compression = text(&resource["compression"]);
    require(matches!(compression, "" | "gzip"), "its compression must be gzip, or left out")?;
    require(resource["verification"].is_null() || !source.is_empty(), "a hash needs a source")?;
    require(
        resource["httpHeaders"].is_null() || is_web(source),
        "httpHeaders need an http or https source",
    )?;
    match source.split_once(':') {
        None if source.is_empty() => Ok(()),
        Some(("data", rest)) => data_url(rest),
        Some(("http" | "https" | "tftp" | "s3", _)) => {
            require(!source.contains(char::is_control), "its source holds a line break")
        }
        Some(("gs", _)) => require(minor >= 2, "a gs source needs Ignition 3.2.0 or later"),
        Some(("arn", _)) => require(minor >= 4, "an arn source needs Ignition 3.4.0 or later"),
        _ => Err("its source must be a URL, such as data:,text or data:;base64,dGV4dA=="),
    }
}

fn data_url(rest: &str) -> Checked {
    let (media_type, data) = rest.split_once(',').ok_or("its data URL has no comma")?;
    let base_type = media_type.split(';').next().unwrap_or_default();
    require(
        base_type.is_empty() || base_type.contains('/'),
        "start its data URL with data:, or data:;base64, or a media type such as text/plain",
    )?;
    if media_type.ends_with(";base64") {
        let digits = data.trim_end_matches('=');
        let is_digit = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'/');
        return require(
            data.len() % 4 == 0 && data.len() - digits.len() <= 2 && digits.bytes().all(is_digit),
            "its base64 is damaged; write it padded and on one line, as `base64 -w0` does",
        );
    }
    let is_allowed = |byte: u8| byte.is_ascii_graphic() && !br#""<>[\]^`{|}#"#.contains(&byte);
    let starts_with_hex =
        |part: &str| part.bytes().take(2).filter(u8::is_ascii_hexdigit).count() == 2;
    require(
        data.bytes().all(is_allowed) && data.split('%').skip(1).all(starts_with_hex),
        "its data URL holds a space, a line break or a character that needs percent-encoding",
    )
}

pub(super) fn verification(verification: &Value, minor: Minor) -> Checked {
    let is_hex = |sum: &str, len| sum.len() == len && sum.bytes().all(|b| b.is_ascii_hexdigit());
    match text(&verification["hash"]).split_once('-') {
        Some(("sha512", sum)) if is_hex(sum, 128) => Ok(()),
        Some(("sha256", sum)) if is_hex(sum, 64) => {
            require(minor >= 1, "a sha256 hash needs Ignition 3.1.0 or later")
        }
        _ => Err("write its hash as sha512-HEX or sha256-HEX"),
    }
}

pub(super) fn owner(owner: &Value, _: Minor) -> Checked {
    require(owner["id"].is_null() || !is_set(&owner["name"]), "give an id or a name, not both")
}

pub(super) fn node(node: &Value, _: Minor) -> Checked {
    require(
        is_plain_path(&node["path"]),
        "its path must start with '/', and have no '..', '.', '//' or '/' at the end",
    )?;
    require(
        node["mode"].as_i64().is_none_or(|mode| (0..=0o7777).contains(&mode)),
        "its mode must be from 0 to 4095; 420 is octal 0644",
    )
}

pub(super) fn file(file: &Value, minor: Minor) -> Checked {
    node(file, minor)?;
    require(
        file["overwrite"] != true || !file["contents"]["source"].is_null(),
        "overwrite needs contents.source; an empty file is data:,",
    )
}

pub(super) fn link(link: &Value, minor: Minor) -> Checked {
    node(link, minor)?;
    require(is_set(&link["target"]), "give it a target")
}

fn device(entry: &Value) -> Checked {
    require(is_plain_path(&entry["device"]), "its device must be a plain path, such as /dev/sda")
}

pub(super) fn disk(disk: &Value, _: Minor) -> Checked {
    device(disk)?;
    let partitions = || entries(&disk["partitions"]);
    let deletes = partitions().any(|partition| partition["shouldExist"] == false);
    let unnumbered = partitions().any(|partition| partition["number"].as_i64().unwrap_or(0) == 0);
    require(!(deletes && unnumbered), "where a partition is deleted, every one needs a number")?;
    let mut labels: Vec<_> = partitions().filter_map(|p| p["label"].as_str()).collect();
    labels.sort_unstable();
    require(labels.windows(2).all(|pair| pair[0] != pair[1]), "two partitions have one label")
}

pub(super) fn partition(partition: &Value, _: Minor) -> Checked {
    let numbered = partition["number"].as_i64().is_some_and(|number| number != 0);
    require(numbered || !partition["label"].is_null(), "give it a number or a label")?;
    let label = text(&partition["label"]);
    require(
        label.len() <= LONGEST_PARTITION_LABEL && !label.contains(':'),
        "its label may have 36 characters, and no ':'",
    )?;
    let is_guid = |guid: &str| {
        guid.split('-').map(str::len).eq([8, 4, 4, 4, 12])
            && guid.bytes().all(|byte| byte == b'-' || byte.is_ascii_hexdigit())
    };
    let guids = ["guid", "typeGuid"].map(|field| text(&partition[field]));
    require(guids.iter().all(|guid| guid.is_empty() || is_guid(guid)), "a GUID is malformed")?;
    let details = ["label", "guid", "typeGuid", "sizeMiB", "startMiB"];
    require(
        partition["shouldExist"] != false || !details.iter().any(|field| is_set(&partition[field])),
        "a partition to delete takes only its number",
    )
}

pub(super) fn raid(raid: &Value, minor: Minor) -> Checked {
    named(raid, minor)?;
    let devices = &raid["devices"];
    require(!devices.is_null() && entries(devices).all(is_plain_path), "list its devices by path")?;
    match text(&raid["level"]) {
        "linear" | "raid0" | "0" | "stripe" => {
            require(raid["spares"].as_i64().unwrap_or(0) == 0, "this level can have no spares")
        }
        "raid1" | "1" | "mirror" | "raid4" | "4" | "raid5" | "5" | "raid6" | "6" | "raid10"
        | "10" => Ok(()),
        _ => Err("its level must be one of mdadm's, such as raid1"),
    }
}

pub(super) fn filesystem(filesystem: &Value, minor: Minor) -> Checked {
    device(filesystem)?;
    let path = &filesystem["path"];
    require(!is_set(path) || is_plain_path(path), "its path must be a plain absolute one")?;
    let longest_label = match text(&filesystem["format"]) {
        "ext4" => 16,
        "btrfs" => 256,
        "xfs" => 12,
        "swap" => 15,
        "vfat" => 11,
        "none" if minor >= 3 => usize::MAX,
        "" => {
            let details = ["path", "label", "uuid", "wipeFilesystem", "options", "mountOptions"];
            let has_details = details.iter().any(|field| is_set(&filesystem[field]));
            return require(!has_details, "give it a format");
        }
        _ => return Err("its format must be ext4, btrfs, xfs, swap, vfat or, from 3.3.0, none"),
    };
    let fits = text(&filesystem["label"]).len() <= longest_label;
    require(fits, "its label is too long for its format")
}

pub(super) fn luks(luks: &Value, minor: Minor) -> Checked {
    named(luks, minor)?;
    require(!text(&luks["name"]).contains('/'), "its name cannot hold '/'")?;
    require(text(&luks["label"]).len() <= LONGEST_LUKS_LABEL, "its label may have 47 characters")?;
    require(
        luks["cex"]["enabled"] != true || (luks["clevis"].is_null() && luks["keyFile"].is_null()),
        "cex cannot be combined with clevis or a keyFile",
    )?;
    device(luks)
}

pub(super) fn clevis(clevis: &Value, _: Minor) -> Checked {
    let custom = &clevis["custom"];
    if !["pin", "config", "needsNetwork"].iter().any(|field| is_set(&custom[field])) {
        return Ok(());
    }
    require(
        is_set(&custom["pin"]) && is_set(&custom["config"]),
        "custom needs a pin and a config",
    )?;
    let has_threshold = clevis["threshold"].as_i64().unwrap_or(0) != 0;
    require(
        !(is_set(&clevis["tang"]) || is_set(&clevis["tpm2"]) || has_threshold),
        "custom cannot be combined with tang, tpm2 or threshold",
    )
}

pub(super) fn tang(tang: &Value, _: Minor) -> Checked {
    require(is_web(text(&tang["url"])), "start its url with http:// or https://")?;
    require(is_set(&tang["thumbprint"]), "give it a thumbprint")
}

pub(super) fn unit(unit: &Value, _: Minor) -> Checked {
    require(
        extension(&unit["name"]).is_some_and(|type_| UNIT_TYPES.contains(&type_)),
        "its name must end in a unit's type, such as .service, and cannot hold '/'",
    )?;
    unit_file(text(&unit["contents"]))
}

pub(super) fn drop_in(drop_in: &Value, _: Minor) -> Checked {
    require(
        extension(&drop_in["name"]) == Some("conf"),
        "its name must end in .conf, and cannot hold '/'",
    )?;
    unit_file(text(&drop_in["contents"]))
}

fn extension(name: &Value) -> Option<&str> {
    let (stem, extension) = text(name).rsplit_once('.')?;
    (!stem.contains(['/', '\0'])).then_some(extension)
}

/// Ignition refuses a whole config for one line that systemd would skip.
fn unit_file(contents: &str) -> Checked {
    let (mut in_section, mut continued) = (false, false);
    for line in contents.lines().map(str::trim) {
        let is_continuation = std::mem::replace(&mut continued, line.ends_with('\\'));
        if is_continuation || line.is_empty() || line.starts_with(['#', ';']) {
            continue;
        } else if line.starts_with('[') {
            require(line.ends_with(']'), "a section of its contents lacks the closing ']'")?;
            in_section = true;
        } else if in_section {
            require(
                line.contains('='),
                "a line of its contents is not Key=Value; end the line before it with '\\'",
            )?;
        }
    }
    Ok(())
}

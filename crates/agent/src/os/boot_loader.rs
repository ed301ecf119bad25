//! Prepares the boot loader for a new OS image.

use crate::{Error, Host};

const SECURE_BOOT: &str = "SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c";
/// The features of a boot loader that follows the Boot Loader Interface, such as systemd-boot.
const FEATURES: &str = "LoaderFeatures-4a67b082-0a4c-41cf-b6c7-440b29bb8c4f";
const COUNTS_BOOTS: u8 = 1 << 4;
const TRIES: &str = "sysroot.boot-counting-tries";
/// The administrator's word that the boot loader will start the new major version.
const IS_CURRENT: &str = "/etc/osstream/boot-loader-is-current";
/// An earlier RHEL's bootupd does not have the boot loader that trusts RHEL 10's keys.
const FIRST_RHEL_WITH_NEW_KEYS: (u32, u32) = (9, 6);

/// The first byte of an EFI variable, which follows four bytes of attributes.
fn efi_variable(host: &Host, name: &str) -> Result<u8, Error> {
    let stored = host.read(&format!("/sys/firmware/efi/efivars/{name}"))?;
    Ok(stored.and_then(|bytes| bytes.get(4).copied()).unwrap_or(0))
}

/// The `ID` and `VERSION_ID` of the OS under `root`.
fn release(host: &Host, root: &str) -> Result<(String, Option<(u32, u32)>), Error> {
    let text = host.text(&format!("{root}/usr/lib/os-release"))?;
    let value = |key| text.lines().find_map(|line| line.strip_prefix(key)).unwrap_or_default();
    let [id, version] = ["ID=", "VERSION_ID="].map(|key| value(key).trim_matches(['"', '\'']));
    Ok((id.into(), super::major_and_minor(version)))
}

/// Under Secure Boot, a new major version's kernel may be signed with a key that the installed boot
/// loader does not trust. `next` is the root of the staged deployment.
pub(crate) fn update(host: &Host, next: &str) -> Result<(), Error> {
    let ((id, now), (_, then)) = (release(host, "")?, release(host, next)?);
    if efi_variable(host, SECURE_BOOT)? == 0
        || now.map(|(major, _)| major) == then.map(|(major, _)| major)
        || host.exists(IS_CURRENT)
    {
        return Ok(());
    }
    let fix = match host.find_program("bootupctl") {
        None => "the host has no bootupctl to update it",
        Some(_) if id == "rhel" && now < Some(FIRST_RHEL_WITH_NEW_KEYS) => {
            "only RHEL 9.6 and later can update it"
        }
        Some(_) => return host.run(&["bootupctl", "update"]).map(drop),
    };
    Err(Error::Refused(format!(
        "under Secure Boot the boot loader may refuse a new major version, and {fix}; update it \
         yourself, then create {IS_CURRENT}"
    )))
}

/// Where the boot loader counts boots, has it give up on a new deployment after three.
pub(crate) fn count_boots(host: &Host) -> Result<(), Error> {
    let config = ["ostree", "config", "--repo=/sysroot/ostree/repo"];
    if efi_variable(host, FEATURES)? & COUNTS_BOOTS != 0
        && !host.run_unchecked(&[&config[..], &["get", TRIES]].concat())?.succeeded
    {
        host.run(&[&config[..], &["set", TRIES, "3"]].concat())?;
    }
    Ok(())
}

//! One platform's archive. The same binary always gives the same bytes.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use osstream_lab::registry::digest_of;

use super::{VERSION, checkout, notices, output};

pub const CHECKSUMS: &str = "SHA256SUMS";
pub const NOTICES: &str = "THIRD-PARTY-NOTICES";
/// A copy and not a link, since krew refuses an archive that holds one.
pub const PLUGIN: &str = "kubectl-osstream";
pub const COMPLETIONS: [(&str, &str); 3] =
    [("bash", "osstream.bash"), ("fish", "osstream.fish"), ("zsh", "_osstream")];
/// The time of every file: the start of 2000. GNU tar warns of 1970.
pub const TIME: u64 = 946_684_800;

pub struct Archive {
    dir: PathBuf,
    pub triple: String,
    /// As Go, krew and OCI name them.
    pub os: &'static str,
    pub arch: &'static str,
}

impl Archive {
    pub fn new(dir: &Path, triple: &str) -> Result<Self> {
        let (arch, rest) = triple.split_once('-').unwrap_or_default();
        let arch = match arch {
            "x86_64" => "amd64",
            "aarch64" => "arm64",
            _ => bail!("{triple} is not for x86_64 or aarch64"),
        };
        let os = match rest {
            "unknown-linux-gnu" | "unknown-linux-musl" => "linux",
            "apple-darwin" => "darwin",
            _ => bail!("{triple} is not for Linux or macOS"),
        };
        Ok(Self { dir: dir.into(), triple: triple.into(), os, arch })
    }

    /// The archives of this version in `dir`, at most one for each platform.
    pub fn all_in(dir: &Path) -> Result<Vec<Self>> {
        let (prefix, mut all) = (format!("osstream-{VERSION}-"), Vec::<Self>::new());
        for name in files_of_this_version(dir)? {
            let triple = name.strip_prefix(&prefix).and_then(|rest| rest.strip_suffix(".tar.gz"));
            let Some(triple) = triple else { continue };
            let next = Self::new(dir, triple).with_context(|| format!("reading {name}"))?;
            if let Some(twin) = all.iter().find(|a| (a.os, a.arch) == (next.os, next.arch)) {
                bail!("{name} and {} are for one platform; remove one", twin.file_name());
            }
            all.push(next);
        }
        ensure!(!all.is_empty(), "{} has no archive; run `cargo xtask dist`", dir.display());
        Ok(all)
    }

    pub fn is_for_linux(&self) -> bool {
        self.os == "linux"
    }

    /// The top directory inside the archive.
    pub fn top(&self) -> String {
        format!("osstream-{VERSION}-{}", self.triple)
    }

    pub fn file_name(&self) -> String {
        format!("{}.tar.gz", self.top())
    }

    pub fn path(&self) -> PathBuf {
        self.dir.join(self.file_name())
    }

    pub fn write(&self, binary: &Path) -> Result<()> {
        let program = fs::read(binary)?;
        let mut files = BTreeMap::from([
            ("LICENSE".to_owned(), fs::read(checkout().join("LICENSE"))?),
            (NOTICES.into(), notices::of_binary(&self.triple)?.into()),
            (PLUGIN.into(), program.clone()),
            ("osstream".into(), program),
        ]);
        for (shell, name) in COMPLETIONS {
            let script = output(Command::new(binary).args(["completions", shell]))?;
            files.insert(format!("completions/{name}"), script.into());
        }
        let pages = tempfile::tempdir()?;
        output(Command::new(binary).arg("__man-pages").arg(pages.path()))?;
        for page in fs::read_dir(&pages)? {
            let page = page?;
            files
                .insert(format!("man/man1/{}", page.file_name().display()), fs::read(page.path())?);
        }
        self.pack(&files)
    }

    fn pack(&self, files: &BTreeMap<String, Vec<u8>>) -> Result<()> {
        let unfinished = self.dir.join("unfinished.tar.gz");
        // The system's gzip, because a Rust one would be built without optimisation here.
        let mut gzip = Command::new("gzip");
        gzip.arg("-n").stdin(Stdio::piped()).stdout(File::create(&unfinished)?);
        let mut gzip = gzip.spawn().context("running gzip")?;
        let mut tar = tar::Builder::new(gzip.stdin.take().context("gzip has no input")?);
        for (name, body) in files {
            let mut header = tar::Header::new_ustar();
            header.set_mode(if [PLUGIN, "osstream"].contains(&&**name) { 0o755 } else { 0o644 });
            header.set_uid(0);
            header.set_gid(0);
            header.set_mtime(TIME);
            header.set_size(body.len() as u64);
            tar.append_data(&mut header, format!("{}/{name}", self.top()), &**body)?;
        }
        drop(tar.into_inner()?);
        ensure!(gzip.wait()?.success(), "gzip failed");
        Ok(fs::rename(unfinished, self.path())?)
    }

    /// Unpacks with the system's tar, as a user would. Returns the top directory.
    pub fn unpack(&self, into: &Path) -> Result<PathBuf> {
        output(Command::new("tar").arg("-xzf").arg(self.path()).current_dir(into))?;
        Ok(into.join(self.top()))
    }
}

pub fn sha256(file: &Path) -> Result<String> {
    let bytes = fs::read(file).with_context(|| format!("reading {}", file.display()))?;
    Ok(digest_of(&bytes).trim_start_matches("sha256:").into())
}

pub fn write_checksums(dir: &Path) -> Result<()> {
    let line = |name: &String| Ok(format!("{}  {name}\n", sha256(&dir.join(name))?));
    let lines: Result<String> = files_of_this_version(dir)?.iter().map(line).collect();
    Ok(fs::write(dir.join(CHECKSUMS), lines?)?)
}

fn files_of_this_version(dir: &Path) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for entry in fs::read_dir(dir)? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        if name.starts_with(&format!("osstream-{VERSION}")) && entry.path().is_file() {
            names.push(name);
        }
    }
    names.sort();
    Ok(names)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_of_the_builder_gets_into_an_archive() -> Result<()> {
        let dir = tempfile::tempdir()?;
        let archive = Archive::new(dir.path(), "aarch64-apple-darwin")?;
        let files = ["osstream", "man/man1/osstream.1", "LICENSE"];
        archive.pack(&files.map(|name| (name.into(), name.into())).into())?;
        // Bytes 3 to 7 of gzip's header would hold a name's flag and a time.
        assert_eq!(fs::read(archive.path())?[3..8], [0; 5]);

        let plain = Command::new("gzip").arg("-dc").arg(archive.path()).output()?.stdout;
        let mut seen = Vec::new();
        for entry in tar::Archive::new(&*plain).entries()? {
            let header = entry?.header().clone();
            assert_eq!((header.uid()?, header.gid()?, header.mtime()?), (0, 0, TIME));
            let name = header.path()?.strip_prefix(archive.top())?.display().to_string();
            seen.push(format!("{name} {:o}", header.mode()?));
        }
        assert_eq!(seen, ["LICENSE 644", "man/man1/osstream.1 644", "osstream 755"]);
        Ok(())
    }
}

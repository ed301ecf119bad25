//! The container image, as an OCI archive.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::archive::{self, Archive, NOTICES, TIME};
use super::{VERSION, checkout, notices, output};

pub const CA_BUNDLE: &str = "etc/ssl/certs/ca-certificates.crt";
const LICENCES: &str = "usr/share/licenses/osstream";
const PEM_WIDTH: usize = 64;

/// buildah, with a private image store under `dir` that needs no special kernel support.
pub fn buildah(dir: &Path) -> Command {
    let mut command = Command::new("buildah");
    command.arg("--storage-driver=vfs");
    command.arg("--root").arg(dir.join("images")).arg("--runroot").arg(dir.join("state"));
    command
}

/// Builds the image. The build context stays in `dist/image`, for use with other builders.
pub fn build(dist: &Path) -> Result<PathBuf> {
    let is_native = |a: &Archive| a.is_for_linux() && a.triple.starts_with(std::env::consts::ARCH);
    let archive = (Archive::all_in(dist)?.into_iter().find(is_native)).context(
        "there is no Linux archive of this architecture; run `cargo xtask dist` on Linux",
    )?;
    let (context, scratch) = (dist.join("image"), tempfile::tempdir()?);
    if context.exists() {
        fs::remove_dir_all(&context)?;
    }
    lay_out(&archive, &archive.unpack(scratch.path())?, &context.join("rootfs"))?;

    let name = format!("localhost/osstream:{VERSION}");
    let mut build = buildah(scratch.path());
    build.args(["build", "--isolation=chroot", "--tag", &name]);
    build.args([format!("--timestamp={TIME}"), format!("--build-arg=VERSION={VERSION}")]);
    output(build.arg("--file").arg(checkout().join("deploy/Containerfile")).arg(&context))?;
    let image = dist.join(format!("osstream-{VERSION}-image-{}.tar", archive.arch));
    let destination = format!("oci-archive:{}:{name}", image.display());
    output(buildah(scratch.path()).args(["push", &name, &destination]))?;
    archive::write_checksums(dist)?;
    println!("{}", image.display());
    Ok(image)
}

fn lay_out(archive: &Archive, unpacked: &Path, root: &Path) -> Result<()> {
    let put = |path: &str, body: &[u8]| {
        let file = root.join(path);
        fs::create_dir_all(file.with_file_name(""))?;
        fs::write(&file, body).with_context(|| format!("writing {}", file.display()))
    };
    put("usr/bin/osstream", &fs::read(unpacked.join("osstream"))?)?;
    for name in ["LICENSE", NOTICES] {
        put(&format!("{LICENCES}/{name}"), &fs::read(unpacked.join(name))?)?;
    }
    put(CA_BUNDLE, public_authorities().as_bytes())?;
    let licence = notices::of_crates(&archive.triple, |id| id.starts_with("webpki-root-certs "))?;
    put(&format!("{LICENCES}/CA-CERTIFICATES"), licence.as_bytes())?;
    // Whatever the builder's umask, any user must be able to run it.
    output(Command::new("chmod").args(["-R", "u=rwX,go=rX"]).arg(root))?;
    output(Command::new("chmod").arg("755").arg(root.join("usr/bin/osstream"))).map(drop)
}

/// Mozilla's CA certificates. The build machine's own bundle could hold private ones.
fn public_authorities() -> String {
    let mut pem = String::new();
    for certificate in webpki_root_certs::TLS_SERVER_ROOT_CERTS {
        pem += "-----BEGIN CERTIFICATE-----\n";
        for line in certificate.chunks(PEM_WIDTH / 4 * 3) {
            pem += &(BASE64_STANDARD.encode(line) + "\n");
        }
        pem += "-----END CERTIFICATE-----\n";
    }
    pem
}

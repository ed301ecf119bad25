//! Tries an installed osstream as a new user would: outside the checkout, with nothing set up.

use std::fs;
use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpListener};
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use osstream_lab::Assets;
use serde_json::json;

use super::archive::{Archive, CHECKSUMS, COMPLETIONS, NOTICES};
use super::{VERSION, checkout, output};
use crate::cargo;

pub fn of_archive(archive: &Archive) -> Result<()> {
    let verifier = if archive.is_for_linux() { &["sha256sum"][..] } else { &["shasum", "-a256"] };
    let mut verify = Command::new(verifier[0]);
    verify.args(&verifier[1..]).args(["-c", CHECKSUMS]);
    let verified = output(verify.current_dir(archive.path().with_file_name("")))?;
    has(&verified, &format!("{}: OK", archive.file_name()))?;

    let home = home()?;
    let (home, top) = (home.path(), archive.unpack(home.path())?);
    let read = |name: &str| fs::read_to_string(top.join(name)).with_context(|| name.to_owned());
    has(&read("LICENSE")?, "Apache License")?;
    has(&read(NOTICES)?, "\ntokio v")?;
    has(&read("man/man1/osstream.1")?, "osstream\\-migrate(1)")?;
    has(&read("man/man1/osstream-migrate.1")?, "\\-\\-simulate")?;
    for (_, name) in COMPLETIONS {
        has(&read(&format!("completions/{name}"))?, "simulate")?;
    }
    let binary = top.join("osstream");
    if archive.is_for_linux() {
        let is_static = has_loader(&fs::read(&binary)?) == Some(false);
        ensure!(is_static, "the binary is not a static ELF file");
    }
    does_the_main_job("osstream", || at_home(&binary, home))?;
    resolves_names(&binary, home)?;

    // Any kubectl will do, and the lab's is fetched only where there is none.
    let on_path = std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default())
        .map(|dir| dir.join("kubectl"))
        .find(|file| file.is_file());
    let kubectl = on_path.map_or_else(|| Assets::find()?.program("kubectl"), Ok)?;
    does_the_main_job("kubectl osstream", || {
        let mut command = at_home(&kubectl, home);
        command.env("PATH", &top).arg("osstream");
        command
    })
}

pub fn of_cargo_install() -> Result<()> {
    let home = home()?;
    let mut install = cargo::command();
    install.current_dir(&home).args(["install", "--locked", "--git"]);
    install.arg(format!("file://{}", checkout().display())).args(["osstream", "--root", "."]);
    cargo::run(&mut install)?;
    let bin = home.path().join("bin");
    ensure!(fs::read_dir(&bin)?.count() == 1, "more than osstream was installed");
    does_the_main_job("osstream", || at_home(&bin.join("osstream"), home.path()))
}

/// A temporary home directory with a copy of two examples.
fn home() -> Result<tempfile::TempDir> {
    let home = tempfile::tempdir()?;
    let examples = ["shop", "blocked"].map(|name| checkout().join("examples").join(name));
    output(Command::new("cp").arg("-R").args(examples).arg(home.path()))?;
    Ok(home)
}

fn at_home(program: &Path, home: &Path) -> Command {
    let mut command = Command::new(program);
    command.env_clear().env("HOME", home).current_dir(home);
    command
}

fn has(text: &str, wanted: &str) -> Result<()> {
    ensure!(text.contains(wanted), "{wanted:?} is missing from:\n{text}");
    Ok(())
}

fn does_the_main_job(name: &str, program: impl Fn() -> Command) -> Result<()> {
    for (args, code, wanted) in [
        ("--version", 0, format!("osstream {VERSION}")),
        ("--help", 0, format!("`{name} demo`")),
        ("plan --help", 0, format!("Usage: {name} plan")),
        ("plan workers --to rhel-10 -f shop", 0, "\nready: ".into()),
        ("plan workers --to rhel-10 -f blocked", 1, format!("`{name} explain ID`")),
        ("migrate workers --to rhel-10 --simulate -f shop", 0, "as ready as before".into()),
        ("demo", 0, format!("$ {name} migrate workers")),
    ] {
        let ended = program().args(args.split(' ')).output()?;
        let said = String::from_utf8([ended.stdout, ended.stderr].concat())?;
        ensure!(ended.status.code() == Some(code), "`{name} {args}`: {}\n{said}", ended.status);
        has(&said, &wanted).with_context(|| format!("`{name} {args}`"))?;
        eprintln!("ok: {name} {args}");
    }
    Ok(())
}

/// A static C library may lack the resolver that a shared one would load.
fn resolves_names(binary: &Path, home: &Path) -> Result<()> {
    const REFUSAL: &[u8] =
        b"HTTP/1.1 401 Unauthorized\r\nContent-Length: 0\r\nConnection: close\r\n\r\n";
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let server = format!("http://localhost:{}", listener.local_addr()?.port());
    let (called, calls) = std::sync::mpsc::channel();
    std::thread::spawn(move || {
        for mut caller in listener.incoming().flatten() {
            let _ = called.send(());
            let _ = caller.read(&mut [0; 4096]).and_then(|_| caller.write_all(REFUSAL));
        }
    });
    let kubeconfig = json!({
        "apiVersion": "v1", "kind": "Config", "current-context": "here",
        "clusters": [{"name": "here", "cluster": {"server": server}}],
        "users": [{"name": "here", "user": {}}],
        "contexts": [{"name": "here", "context": {"cluster": "here", "user": "here"}}],
    });
    fs::write(home.join("kubeconfig"), kubeconfig.to_string())?;
    let ended = at_home(binary, home).args(["status", "--kubeconfig=kubeconfig"]).output()?;
    let said = String::from_utf8_lossy(&ended.stderr);
    calls.try_recv().with_context(|| format!("the binary did not reach {server}: {said}"))?;
    eprintln!("ok: it resolves localhost");
    Ok(())
}

/// Whether a 64-bit little-endian ELF file names a dynamic loader. `None` for any other file.
fn has_loader(elf: &[u8]) -> Option<bool> {
    const INTERPRETER: usize = 3;
    elf.strip_prefix(b"\x7fELF\x02\x01")?;
    let number = |at: usize, size: usize| {
        Some(
            elf.get(at..at + size)?.iter().rev().fold(0, |sum, byte| sum << 8 | usize::from(*byte)),
        )
    };
    let (table, entry_size, entries) = (number(0x20, 8)?, number(0x36, 2)?, number(0x38, 2)?);
    Some((0..entries).any(|entry| number(table + entry * entry_size, 4) == Some(INTERPRETER)))
}

#[cfg(all(test, target_os = "linux", target_env = "gnu"))]
mod tests {
    use super::*;

    #[test]
    fn an_ordinary_build_is_not_taken_for_static() {
        assert_eq!(has_loader(&fs::read(std::env::current_exe().unwrap()).unwrap()), Some(true));
        assert_eq!(has_loader(b"#!/bin/sh\n"), None);
    }
}

//! A virtual machine on QEMU. It reaches only its API server and its registry.

use std::fs;
use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::json;
use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use super::{Images, OSSTREAM, run};
use crate::ControlPlane;
use crate::docker::sandbox::program;
use crate::process::Server;
use crate::task::Task;

/// The name of the machine's Node.
pub const NODE: &str = "vm";
/// QEMU accepts a connection even while the guest is down.
const GREETING_TIMEOUT: Duration = Duration::from_secs(10);
const COMMAND_TIMEOUT: Duration = Duration::from_secs(5 * 60);
/// Kernel arguments that turn off what is slow to emulate.
const QUICKER: &str = "mitigations=off norandmaps init_on_alloc=0 audit=0 cryptomgr.notests";
const POLL: Duration = Duration::from_millis(200);

/// It runs, through any reboots, until it is dropped.
pub struct Machine {
    _power: Task,
    dir: TempDir,
    shell_port: u16,
    boots: Arc<AtomicU32>,
    power_cut: Arc<Notify>,
}

fn port_of(address: &str) -> &str {
    address.rsplit(':').next().unwrap_or_default()
}

impl Machine {
    /// Switches on a new machine, which has the first stream.
    pub fn start(images: &Images, plane: &ControlPlane) -> Result<Self> {
        let dir = tempfile::Builder::new().prefix("osstream-vm-").tempdir()?;
        run(Command::new("cp").arg("--sparse=always").arg(&images.disk).arg(dir.path()))?;
        let copy = format!("write {} /ostree/deploy/default{OSSTREAM}", images.osstream.display());
        run(Command::new("debugfs").args(["-w", "-R", &copy, "disk"]).current_dir(dir.path()))?;
        let shell_port = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?.port();
        let busybox = program("busybox")?;
        let forward = |port: u16, to: &str| {
            let relay = format!("{} nc 127.0.0.1 {}", busybox.display(), port_of(to));
            format!("guestfwd=tcp:10.0.2.100:{port}-cmd:{relay}")
        };
        let network = format!(
            "user,model=virtio-net-pci,restrict=on,hostfwd=tcp:127.0.0.1:{shell_port}-:23,{},{}",
            forward(6443, plane.url()),
            forward(5000, images.registry.host())
        );
        let (boots, power_cut) = (Arc::<AtomicU32>::default(), Arc::<Notify>::default());
        let (path, count, cut) = (PathBuf::from(dir.path()), boots.clone(), power_cut.clone());
        let power = Task::spawn(async move {
            loop {
                count.fetch_add(1, Ordering::Relaxed);
                if let Err(error) = boot(&path, &network, &cut).await {
                    return eprintln!("the virtual machine does not start: {error:#}");
                }
            }
        });
        Ok(Self { _power: power, dir, shell_port, boots, power_cut })
    }

    /// How often it has been switched on.
    pub fn boots(&self) -> u32 {
        self.boots.load(Ordering::Relaxed)
    }

    /// Loses whatever has not reached the disk, and boots again.
    pub fn cut_power(&self) {
        self.power_cut.notify_one();
    }

    pub fn console(&self) -> String {
        let printed = fs::read(self.dir.path().join("console")).unwrap_or_default();
        String::from_utf8_lossy(&printed).into()
    }

    /// Runs a script as root, and returns what it printed.
    pub async fn sh(&self, script: &str) -> Result<String> {
        self.sh_with_input(script, &[]).await
    }

    pub async fn write(&self, path: &str, body: &[u8]) -> Result<()> {
        let script = format!("mkdir -p $(dirname {path}); head -c {} >{path}", body.len());
        self.sh_with_input(&script, body).await.map(drop)
    }

    async fn sh_with_input(&self, script: &str, input: &[u8]) -> Result<String> {
        let mut shell = TcpStream::connect((Ipv4Addr::LOCALHOST, self.shell_port)).await?;
        // The shell has read the whole line when it greets, so the input is left to the script.
        let line =
            format!("echo; sh -ec {} 2>&1; printf '\\n%s' $?; exit\n", shlex::try_quote(script)?);
        shell.write_all(line.as_bytes()).await?;
        timeout(GREETING_TIMEOUT, shell.read_u8())
            .await
            .context("the machine does not answer")??;
        let mut printed = Vec::new();
        let exchange = async {
            shell.write_all(input).await?;
            shell.read_to_end(&mut printed).await
        };
        timeout(COMMAND_TIMEOUT, exchange).await??;
        let printed = String::from_utf8_lossy(&printed);
        let (output, status) = printed.rsplit_once('\n').context("the machine has gone down")?;
        ensure!(status == "0", "`{script}` exited with {status}: {output}");
        Ok(output.trim().into())
    }

    /// Lets the machine pull from the registry, under the name that the registry has outside.
    pub async fn trust(&self, images: &Images) -> Result<()> {
        let (host, ca) = (images.registry.host(), images.registry.ca_pem().as_bytes());
        let socket = format!("[Socket]\nListenStream={host}\n[Install]\nWantedBy=sockets.target\n");
        self.write("/etc/systemd/system/lab-registry.socket", socket.as_bytes()).await?;
        self.write(&format!("/etc/containers/certs.d/{host}/ca.crt"), ca).await?;
        self.write("/etc/ssl/certs/lab.pem", ca).await?;
        self.sh("systemctl enable --now lab-registry.socket").await.map(drop)
    }

    /// Writes what the kubelet and containerd need to join the cluster, and starts neither.
    pub async fn configure_kubelet(&self, images: &Images, plane: &ControlPlane) -> Result<()> {
        let kubelet = json!({
            "apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration",
            "authentication": {"webhook": {"enabled": false}}, "authorization": {"mode": "AlwaysAllow"},
            "enableServer": false, "makeIPTablesUtilChains": false, "localStorageCapacityIsolation": false,
        });
        let containerd = format!(
            "version = 3\n[plugins.'io.containerd.cri.v1.images'.pinned_images]\nsandbox = '{}'\n",
            images.pause
        );
        // The kubelet wants a pod network, though every pod here uses its node's.
        let network =
            json!({"cniVersion": "1.0.0", "name": "none", "plugins": [{"type": "loopback"}]});
        let kubeconfig = plane.kubelet_kubeconfig(NODE, "https://127.0.0.1:6443")?;
        for (path, text) in [
            ("/etc/containerd/config.toml", containerd),
            ("/etc/resolv.conf", String::new()),
            ("/etc/cni/net.d/10-none.conflist", network.to_string()),
            ("/etc/kubernetes/kubelet.json", kubelet.to_string()),
            ("/etc/kubernetes/kubelet.conf", fs::read_to_string(kubeconfig)?),
        ] {
            self.write(path, text.as_bytes()).await?;
        }
        Ok(())
    }
}

/// Runs the disk's first boot entry, until the machine reboots or loses its power.
async fn boot(dir: &Path, network: &str, power_cut: &Notify) -> Result<()> {
    // After a power cut the entries may be in the journal. Having replayed it counts as a failure.
    let _ = run(Command::new("e2fsck").args(["-p", "-E", "journal_only", "disk"]).current_dir(dir));
    let read =
        |request: &str| run(Command::new("debugfs").args(["-R", request, "disk"]).current_dir(dir));
    // ostree numbers its entries, and gives the default the highest.
    let listed = read("ls -p /boot/loader/entries/")?;
    let first = listed.split('/').filter(|name| name.ends_with(".conf")).max();
    let entry = read(&format!("cat /boot/loader/entries/{}", first.context("no boot entry")?))?;
    let value = |key: &str| {
        let found = entry.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(' '));
        found.with_context(|| format!("the boot entry has no {key}"))
    };
    for file in ["linux", "initrd"] {
        read(&format!("dump /boot{} {file}", value(file)?.trim_start_matches("/boot")))?;
    }

    let cpu = fs::read_to_string("/proc/cpuinfo")?;
    let has_kvm =
        Path::new("/dev/kvm").exists() && [" vmx", " svm"].iter().any(|it| cpu.contains(it));
    let accelerator = if has_kvm { "-machine accel=kvm:tcg" } else { "-machine accel=tcg" };
    let fixed = "-m 2G -nodefaults -display none -no-reboot -kernel linux -initrd initrd \
                 -drive file=disk,format=raw,if=virtio,cache=unsafe -device virtio-rng-pci \
                 -chardev file,id=console,path=console,append=on -serial chardev:console";
    let mut args = Vec::from_iter(accelerator.split(' ').chain(fixed.split(' ')));
    let options = format!("{} {QUICKER}", value("options")?);
    args.extend(["-append", &options, "-nic", network]);
    let mut qemu = Server::spawn(&program("qemu-system-x86_64")?, &args, dir)?;
    while !qemu.has_succeeded()? {
        tokio::select! {
            () = power_cut.notified() => break,
            () = sleep(POLL) => {}
        }
    }
    Ok(())
}

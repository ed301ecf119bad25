//! The OS images of a virtual machine, and the disk that it starts from. Whatever takes long to make
//! is kept in the cache, under a digest of what it is made of.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use super::{OSSTREAM, run};
use crate::Assets;
use crate::assets::cache_dir;
use crate::docker::images::{header, root_with};
use crate::docker::sandbox::program;
use crate::registry::{Auth, Compression, Image, Layer, Registry, digest_of};

const UNITS: &str = "usr/lib/systemd/system";

/// The units of every image, each with the target that wants it.
const HOST_UNITS: [(&str, &str, &str); 11] = [
    (
        "lab-network.service",
        "sysinit.target",
        "[Unit]\nDefaultDependencies=no\nBefore=network-online.target sockets.target\n\
         [Service]\nType=oneshot\nRemainAfterExit=yes\n\
         ExecStart=sh -ec 'modprobe virtio_net; ip link set eth0 up; \
         ip address add 10.0.2.15/24 dev eth0; ip route add default via 10.0.2.2; \
         ip address add 10.96.0.1/32 dev lo'\n",
    ),
    ("lab-shell.socket", "sockets.target", "[Socket]\nListenStream=0.0.0.0:23\nAccept=yes\n"),
    ("lab-shell@.service", "", "[Service]\nExecStart=-/bin/sh\nStandardInput=socket\n"),
    ("lab-api.socket", "sockets.target", "[Socket]\nListenStream=127.0.0.1:6443\n"),
    ("lab-api.service", "", TO_API),
    // In place of kube-proxy, for the one Service that the agent calls.
    (
        "lab-services.socket",
        "sockets.target",
        "[Socket]\nListenStream=10.96.0.1:443\nFreeBind=yes\n",
    ),
    ("lab-services.service", "", TO_API),
    (
        "lab-registry.service",
        "",
        "[Service]\nExecStart=/usr/lib/systemd/systemd-socket-proxyd 10.0.2.100:5000\n",
    ),
    (
        "kubelet.service",
        "multi-user.target",
        "[Unit]\nWants=containerd.service\nAfter=containerd.service\n\
         ConditionPathExists=/etc/kubernetes/kubelet.conf\n[Service]\nRestart=always\nRestartSec=10\n\
         ExecStart=kubelet --kubeconfig=/etc/kubernetes/kubelet.conf \
         --config=/etc/kubernetes/kubelet.json --hostname-override=vm --housekeeping-interval=1m\n",
    ),
    ("bootc-fetch-apply-updates.timer", "timers.target", "[Timer]\nOnBootSec=1h\n"),
    ("bootc-fetch-apply-updates.service", "", "[Service]\nExecStart=bootc upgrade --apply\n"),
];
const TO_API: &str =
    "[Service]\nExecStart=/usr/lib/systemd/systemd-socket-proxyd 10.0.2.100:6443\n";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stream {
    First,
    Second,
    /// Its kubelet never starts.
    NoKubelet,
    /// It fails to mount a disk, and so ends in emergency mode.
    Emergency,
    /// Its node is Ready, but cannot reach a Service's address.
    NoServices,
}

impl Stream {
    const ALL: [Self; 5] =
        [Self::First, Self::Second, Self::NoKubelet, Self::Emergency, Self::NoServices];

    /// Also the `PRETTY_NAME` of its OS.
    pub fn name(self) -> &'static str {
        match self {
            Self::First => "lab-1",
            Self::Second => "lab-2",
            Self::NoKubelet => "no-kubelet",
            Self::Emergency => "emergency",
            Self::NoServices => "no-services",
        }
    }

    fn layer(self) -> Layer {
        let release = format!("ID=lab\nPRETTY_NAME={}\n", self.name());
        let layer = Layer::default().file("usr/lib/os-release", &release);
        let drop_in = |unit: &str, text: &str| {
            layer.clone().file(&format!("{UNITS}/{unit}.d/broken.conf"), text)
        };
        match self {
            Self::First | Self::Second => layer,
            Self::NoKubelet => drop_in("kubelet.service", "[Service]\nExecStartPre=false\n"),
            Self::Emergency => drop_in(
                "local-fs.target",
                "[Unit]\nRequires=srv.mount\nAfter=srv.mount\n",
            )
            .file(&format!("{UNITS}/srv.mount"), "[Mount]\nWhat=none\nWhere=/srv\nType=absent\n"),
            Self::NoServices => {
                drop_in("lab-services.socket", "[Unit]\nConditionPathExists=/absent\n")
            }
        }
    }
}

/// A registry with every image, until it is dropped.
pub struct Images {
    pub registry: Registry,
    pub streams: BTreeMap<Stream, String>,
    pub agent: String,
    /// It has busybox, and sleeps.
    pub pause: String,
    pub(super) osstream: PathBuf,
    /// The versions of what is real.
    pub versions: String,
    /// It boots the first stream.
    pub(super) disk: PathBuf,
}

impl Images {
    /// `bootc` is a real one, which must run on Debian's testing suite.
    pub async fn build(osstream: &Path, bootc: Option<&Path>) -> Result<Self> {
        let cache = cache_dir()?.join("hosts");
        fs::create_dir_all(&cache)?;
        let lock = File::create(cache.join("lock"))?;
        lock.lock()?;
        let kubelet = Assets::find()?.program("kubelet")?;
        let script = include_str!("base.sh");
        let recipe = format!("{script}{:?}", fs::metadata(&kubelet)?.modified()?);
        let base = cached(&cache, &recipe, "the OS from Debian's packages", |dir| {
            run(Command::new("sh").args(["-c", script, "base.sh"]).arg(dir).arg(&kubelet))
        })?;

        eprintln!("Pushing the images to a registry on loopback");
        let bootc = bootc.map_or(Ok(include_bytes!("bootc.sh").into()), fs::read)?;
        let mut tools = Layer::default().program("usr/bin/bootc", bootc.clone());
        for (unit, target, text) in HOST_UNITS {
            tools = tools.file(&format!("{UNITS}/{unit}"), text);
            if !target.is_empty() {
                let path = format!("{UNITS}/{target}.d/{unit}.conf");
                tools = tools.file(&path, &format!("[Unit]\nWants={unit}\n"));
            }
        }
        let os = Image::default().label("containers.bootc", "1");
        let os = os.layer(Layer::archive(fs::read(base.join("layer.tar"))?));
        let os = os.layer(tools.compressed(Compression::None));
        let (registry, mut streams) = (Registry::start(Auth::Anonymous).await?, BTreeMap::new());
        for stream in Stream::ALL {
            let image = os.clone().layer(stream.layer());
            streams.insert(stream, registry.push(&format!("os:{}", stream.name()), &image).await?);
        }

        let (first, script) = (&streams[&Stream::First], include_str!("install.sh"));
        let recipe = format!("{script}{:?}", first.split('@').next_back());
        let installed = cached(&base, &recipe, "a disk with the first stream", |dir| {
            fs::write(dir.join("bootc"), &bootc)?;
            fs::set_permissions(dir.join("bootc"), PermissionsExt::from_mode(0o755))?;
            fs::write(dir.join("ca.crt"), registry.ca_pem())?;
            let mut command = Command::new("unshare");
            command.args(["--mount", "sh", "-c", script, "install.sh"]).arg(base.join("root"));
            run(command.args(["bootc", "ca.crt", first, "disk"]).current_dir(dir))
        })?;

        let busybox = Layer::archive(root_with(&[program("busybox")?])?.into_inner()?);
        let pause = Image::default().layer(busybox).command(&["/bin/sleep", "2147483647"]);
        let mut links = tar::Builder::new(Vec::new());
        for (path, on_host) in
            [("bin/osstream", OSSTREAM), ("lib", "/usr/lib"), ("lib64", "/usr/lib64")]
        {
            let mut header = header(tar::EntryType::Symlink, 0);
            links.append_link(&mut header, path, format!("/rootfs{on_host}"))?;
        }
        let links = Layer::archive(links.into_inner()?);
        let agent = registry.push("osstream:1", &Image::default().layer(links)).await?;
        let pause = registry.push("pause:1", &pause).await?;
        let versions = fs::read_to_string(base.join("versions"))?;
        let (osstream, disk) = (osstream.into(), installed.join("disk"));
        Ok(Self { registry, streams, agent, pause, osstream, versions, disk })
    }
}

/// The directory under `parent` that `make` has filled for this recipe.
fn cached(
    parent: &Path,
    recipe: &str,
    what: &str,
    make: impl FnOnce(&Path) -> Result<String>,
) -> Result<PathBuf> {
    let dir = parent.join(digest_of(recipe.as_bytes()).replace(':', "-"));
    if !dir.join("finished").exists() {
        eprintln!("Building {what}, once, in {}", dir.display());
        if dir.exists() {
            fs::remove_dir_all(&dir)?;
        }
        fs::create_dir(&dir)?;
        make(&dir)?;
        fs::write(dir.join("finished"), "")?;
    }
    Ok(dir)
}

//! What `explain` and the docs say of each finding about hosts.

use crate::finding::{Rule, Severity};

pub(crate) fn rules() -> Vec<&'static Rule> {
    vec![
        &RUNC,
        &RUNC_CLASS,
        &IMAGE_OVERRIDE,
        &BOOT_STREAM_LABEL,
        &NO_BOOT_IMAGE,
        &BOOT_IMAGE_UNSEEN,
        &PLATFORM_DISPUTED,
        &FIPS,
        &CPU_LEVEL,
        &CPU_UNSEEN,
        &CGROUP_V1,
        &IFCFG,
        &TEAM,
        &DRIVER_REMOVED,
        &DEVICE_REMOVED,
        &DRIVER_REDUCED,
        &DISK_LINK,
        &KERNEL_MODULE,
        &LAYERED_CONTENT,
        &SHA1,
        &INTERFACE_NAMES,
        &DHCLIENT,
        &IPTABLES_LEGACY,
        &PACKAGE_REMOVED,
        &MULTIPATH,
        &DISK_UNSEEN,
        &CONFIG_UNSEEN,
        &STREAM_UNKNOWN,
    ]
}

pub(super) static RUNC: Rule = Rule {
    id: "runc",
    severity: Severity::Blocker,
    title: "The pool runs containers with runc",
    meaning: "RHEL 10 does not ship runc. HyperShift refuses such a pool, and the Machine Config \
              Operator fails to render it, so no node reaches the stream. runc is chosen by a \
              ContainerRuntimeConfig or by the last `default_runtime` under /etc/crio/crio.conf.d. \
              Clusters that once ran 4.17 carry a generated MachineConfig that does so.",
    remedy: "Switch the pool to crun and let it roll, then move it. Workloads that need runc can \
             stay behind on RHEL 9 with `--keep`.",
};

pub(super) static RUNC_CLASS: Rule = Rule {
    id: "runc-runtime-class",
    severity: Severity::Warning,
    title: "A RuntimeClass asks for runc",
    meaning: "Pods of this class should fail to start on a host without runc. This is a heuristic: \
              the handler is only a name, and a host could define it otherwise.",
    remedy: "Take `runtimeClassName` out of the workloads, or leave them on RHEL 9 with `--keep`.",
};

pub(super) static IMAGE_OVERRIDE: Rule = Rule {
    id: "os-image-override",
    severity: Severity::Blocker,
    title: "A MachineConfig replaces the stream's image",
    meaning: "`osImageURL` in a MachineConfig overrides the stream. A pool that names a stream \
             then fails to render; any other pool stays on the custom image. A replaced extensions \
             image stays as well, with packages for the old OS.",
    remedy: "Remove the field. To keep custom content, build it on the stream's image with a \
             MachineOSConfig.",
};

pub(super) static BOOT_STREAM_LABEL: Rule = Rule {
    id: "boot-stream-label",
    severity: Severity::Warning,
    title: "A MachineSet boots another stream",
    meaning: "Its label `machineconfiguration.openshift.io/osstream` ties its boot image to \
              another stream than the pool's. New machines start on that one and rebase at first \
              boot.",
    remedy: "Once the pool has moved, set the MachineSet's boot image and that label together. \
             Without the label, the Machine Config Operator may put the old image back.",
};

pub(super) static NO_BOOT_IMAGE: Rule = Rule {
    id: "no-boot-image",
    severity: Severity::Blocker,
    title: "The stream has no boot image for this pool",
    meaning: "No image of the stream is published for the pool's platform, architecture and \
              region, so its machines cannot be created. This follows the matrix in OKD's manual, \
              and the release's own list of boot images where the source has it.",
    remedy: "Upload an image of the stream and name it with `--image`, keep the pool on its \
             stream, or move its workloads to a pool on another architecture with `--into`.",
};

pub(super) static BOOT_IMAGE_UNSEEN: Rule = Rule {
    id: "boot-image-unseen",
    severity: Severity::Unchecked,
    title: "The boot images of the pool's release were not seen",
    meaning: "A stream's image may be missing from one region, and then no new machine can be \
             created. Only the pool's own release lists its images: a management cluster's list \
             describes the release that the management cluster runs.",
    remedy: "Pass the pool's release image with `--release`, or add its `coreos-bootimages` \
             ConfigMap to the source. The operator publishes the list for each hosted cluster.",
};

pub(super) static PLATFORM_DISPUTED: Rule = Rule {
    id: "platform-disputed",
    severity: Severity::Warning,
    title: "HyperShift may refuse this platform and architecture",
    meaning: "The manual lists the pair for the stream, but HyperShift's controller does not count \
              it as supported and sets `ValidArchPlatform` to false.",
    remedy: "Try it with `--provision-only`, which cordons nothing.",
};

pub(super) static FIPS: Rule = Rule {
    id: "fips-architecture",
    severity: Severity::Blocker,
    title: "The stream has no FIPS mode on this architecture",
    meaning: "RHEL 10 supports FIPS mode on x86_64, ppc64le and s390x. HyperShift does not check \
              this, and FIPS cannot be turned off after installation.",
    remedy: "Keep the pool on its stream, or move its workloads to a pool of another \
             architecture.",
};

pub(super) static CPU_LEVEL: Rule = Rule {
    id: "cpu-level",
    severity: Severity::Blocker,
    title: "The CPU is too old for the stream",
    meaning: "RHEL 10 needs x86-64-v3 and does not boot on less. The level is read from the labels \
              of Node Feature Discovery.",
    remedy: "Use newer machines: for a new pool, change the instance type with `--patch`. A \
             virtual machine may only need a newer CPU model.",
};

pub(super) static CPU_UNSEEN: Rule = Rule {
    id: "cpu-level-unknown",
    severity: Severity::Unchecked,
    title: "The CPU level is not known",
    meaning: "Only Node Feature Discovery's labels show what a CPU can do. These nodes have none, \
              or the new pool has another machine type. Most servers made since 2015 are new \
              enough; virtual CPU models often are not.",
    remedy: "Run `/lib64/ld-linux-x86-64.so.2 --help` on a host: it lists the levels that are \
             supported.",
};

pub(super) static CGROUP_V1: Rule = Rule {
    id: "cgroup-v1",
    severity: Severity::Blocker,
    title: "The hosts use cgroup v1",
    meaning: "RHEL 10 has only cgroup v2. A kernel argument or the cluster's `cgroupMode` asks for \
              v1.",
    remedy: "Remove the argument, or set `cgroupMode: v2`, and let the pool roll before you move \
             it.",
};

pub(super) static IFCFG: Rule = Rule {
    id: "ifcfg-files",
    severity: Severity::Blocker,
    title: "The network is configured with ifcfg files",
    meaning: "NetworkManager in RHEL 10 ignores /etc/sysconfig/network-scripts, so a host may come \
              up without its network.",
    remedy: "Convert the files to keyfiles under /etc/NetworkManager/system-connections, or to an \
             NMState policy.",
};

pub(super) static TEAM: Rule = Rule {
    id: "network-team",
    severity: Severity::Blocker,
    title: "The network uses a team interface",
    meaning: "RHEL 10 has neither teamd nor the team driver, so the interface does not come up.",
    remedy: "Replace the team with a bond before the move.",
};

pub(super) static DRIVER_REMOVED: Rule = Rule {
    id: "driver-removed",
    severity: Severity::Blocker,
    title: "A driver in use is gone",
    meaning: "The hosts load or configure a kernel module that RHEL 10 does not ship, or NMState \
              reports an interface on it. Blacklisting a module does not count as use.",
    remedy: "Remove the setting if the device is not needed. Otherwise replace the device, or \
             keep those nodes on RHEL 9.",
};

pub(super) static DEVICE_REMOVED: Rule = Rule {
    id: "device-unsupported",
    severity: Severity::Blocker,
    title: "A PCI device has no driver any more",
    meaning: "Node Feature Discovery's labels or an SR-IOV policy show a card that RHEL 10 cannot \
              drive.",
    remedy: "Replace the card, or keep those nodes on RHEL 9. If nothing uses the card, accept \
             this finding.",
};

pub(super) static DRIVER_REDUCED: Rule = Rule {
    id: "driver-reduced",
    severity: Severity::Warning,
    title: "A driver in use has lost some devices",
    meaning: "The hosts use a driver that supports fewer cards in RHEL 10, and nothing shows which \
              card they have.",
    remedy: "Compare `lspci -nn` on the hosts with the IDs in the finding.",
};

pub(super) static DISK_LINK: Rule = Rule {
    id: "disk-link",
    severity: Severity::Blocker,
    title: "A local disk is named by a link that vanishes",
    meaning: "RHEL 10 does not create /dev/disk/by-id/scsi-0NVME_* links. Volumes that Local \
              Storage made from them stop mounting, though their data is intact.",
    remedy: "Point the LocalVolume and the links under /mnt/local-storage at the disks' \
             nvme-eui.* names first.",
};

pub(super) static KERNEL_MODULE: Rule = Rule {
    id: "kernel-module",
    severity: Severity::Warning,
    title: "An out-of-tree module has no mapping for the new kernel",
    meaning: "Kernel Module Management loads a module only on kernels that one of its mappings \
              matches. This is a heuristic: mappings are tried on one sample kernel version, and a \
              match does not prove that the module builds.",
    remedy: "Build the module for the new kernel and add a mapping for it.",
};

pub(super) static LAYERED_CONTENT: Rule = Rule {
    id: "layered-content",
    severity: Severity::Warning,
    title: "The layered image installs content for the old OS",
    meaning: "The pool's Containerfile names packages or repositories of RHEL 9, so its build may \
              fail on the new base image. This is a heuristic: it looks at names alone.",
    remedy: "Use the packages and repositories of the new OS in the Containerfile.",
};

pub(super) static SHA1: Rule = Rule {
    id: "crypto-policy-sha1",
    severity: Severity::Warning,
    title: "The crypto policy allows SHA-1",
    meaning: "RHEL 10 has no SHA1 subpolicy, and its LEGACY policy refuses SHA-1 signatures in \
              TLS. This is a heuristic: it rests on third-party accounts, and the hosts may no \
              longer need the policy.",
    remedy: "Reissue certificates and keys that depend on SHA-1, then return to the DEFAULT \
             policy.",
};

pub(super) static INTERFACE_NAMES: Rule = Rule {
    id: "interface-names",
    severity: Severity::Warning,
    title: "Configuration relies on interface names",
    meaning: "Names such as ens1f0 follow from a naming scheme and from drivers, and both change \
              with the OS. A policy, keyfile or rule that names an interface may then match \
              nothing.",
    remedy: "Move one node and compare its names, or match interfaces by MAC or PCI address.",
};

pub(super) static DHCLIENT: Rule = Rule {
    id: "dhclient",
    severity: Severity::Warning,
    title: "The hosts rely on dhclient",
    meaning: "RHEL 10 does not ship dhclient. NetworkManager uses its own client, which ignores \
              the options and hooks in /etc/dhcp.",
    remedy: "Set those options in the NetworkManager profile, and turn hooks into dispatcher \
             scripts.",
};

pub(super) static IPTABLES_LEGACY: Rule = Rule {
    id: "iptables-legacy",
    severity: Severity::Warning,
    title: "A unit or script calls iptables-legacy",
    meaning: "This is a heuristic: sources disagree on whether RHEL 10 keeps the kernel modules \
              behind it.",
    remedy: "Call nft, or iptables-nft, which takes the same rules.",
};

pub(super) static PACKAGE_REMOVED: Rule = Rule {
    id: "host-package-removed",
    severity: Severity::Warning,
    title: "A unit or script needs a program that is gone",
    meaning: "The RHEL 10 image lacks perl, the unversioned python, glusterfs-fuse and adcli. This \
              is a heuristic: it finds the command's name, which may run in a container or not at \
              all.",
    remedy: "Call python3, run the program in a container, or add its package to a layered image.",
};

pub(super) static MULTIPATH: Rule = Rule {
    id: "multipath-options",
    severity: Severity::Warning,
    title: "multipath.conf sets options that are gone",
    meaning: "RHEL 10 ignores `config_dir`, `bindings_file`, `wwids_file` and `prkeys_file` and \
              reads the default paths, so multipath devices may get other names.",
    remedy: "Move the files to their default paths under /etc/multipath and remove the options.",
};

pub(super) static DISK_UNSEEN: Rule = Rule {
    id: "disk-format-unknown",
    severity: Severity::Unchecked,
    title: "The disks of the hosts were not inspected",
    meaning: "Hosts that move in place keep their file systems and bootloader, which no cluster \
              object describes. RHEL 10 cannot mount XFS v4.",
    remedy: "Look on the oldest host, or move to new machines.",
};

pub(super) static CONFIG_UNSEEN: Rule = Rule {
    id: "host-config-unknown",
    severity: Severity::Unchecked,
    title: "Some host configuration could not be read",
    meaning: "A ConfigMap or MachineConfig of the pool is not in the source, or a file in one is \
              remote or damaged. It may select runc or hold any other hazard.",
    remedy: "Add the objects to the source, or read the files yourself.",
};

pub(in crate::checks) static STREAM_UNKNOWN: Rule = Rule {
    id: "stream-hazards-unknown",
    severity: Severity::Unchecked,
    title: "No hazards are known for this stream",
    meaning: "This version of osstream has no table of what changes with the target stream.",
    remedy: "Read the stream's release notes, and move one node first.",
};

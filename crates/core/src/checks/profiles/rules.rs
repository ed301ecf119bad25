//! The findings about workloads on another OS.

use crate::finding::{Rule, Severity};

pub(super) static CGROUP_FILES: Rule = Rule {
    id: "cgroup-v1-files",
    severity: Severity::Blocker,
    title: "A workload reads cgroup v1's files",
    meaning: "The new nodes have cgroup v2, where those files and directories do not exist. A hostPath \
              of type Directory keeps the pod from starting. Other signs warn.",
    remedy: "Read memory.max and cpu.max, or update the agent.",
};

pub(super) static LIMITS: Rule = Rule {
    id: "runtime-ignores-limits",
    severity: Severity::Blocker,
    title: "A language runtime would not see its memory limit",
    meaning: "Old versions of Java, Node.js and .NET cannot read cgroup v2, and Java can miss it on \
              kernel 6.12 too. They then size their heap by the node. The version is read from the \
              image's tag, or with --check-images from its configuration. It warns unless the \
              container runs `java` itself, since a script may set the heap.",
    remedy: "Update the runtime, or set the heap's size.",
};

pub(super) static CONTAINERD: Rule = Rule {
    id: "containerd-2",
    severity: Severity::Warning,
    title: "A workload depends on containerd 1",
    meaning: "containerd 2 has dropped CRI v1alpha2 and renamed its configuration's sections. It also \
              pulls no image of Docker's schema 1, which --check-images finds, and which blocks.",
    remedy: "Update the agent, or push the image again.",
};

pub(super) static HOST_FILES: Rule = Rule {
    id: "host-files",
    severity: Severity::Blocker,
    title: "A workload needs what the new OS lacks",
    meaning: "It mounts Docker's socket, makes a directory on a read-only root, or runs a package \
              manager or a shell on the host. Signs that are not certain warn, and so do those in \
              kube-system.",
    remedy: "Use a version made for the new OS, or put the tools in the image.",
};

pub(super) static SANDBOX: Rule = Rule {
    id: "host-sandboxing",
    severity: Severity::Blocker,
    title: "The new OS confines a workload differently",
    meaning: "Ubuntu 24.04 restricts user namespaces, which rootless builders need. Bottlerocket has \
              none and no AppArmor, and enforces SELinux. Early images of Azure Linux 3 lack AppArmor.",
    remedy: "Change the new nodes' settings, or the pod's security context.",
};

pub(super) static NETWORK: Rule = Rule {
    id: "host-network",
    severity: Severity::Blocker,
    title: "A workload depends on the old OS's network",
    meaning: "Amazon Linux 2023 renames eth0, writes nftables rules and needs a recent VPC CNI. In a \
              managed group, its pods no longer reach the instance metadata service by default.",
    remedy: "Do as the finding says.",
};

pub(super) static ARCHITECTURE: Rule = Rule {
    id: "image-architecture",
    severity: Severity::Blocker,
    title: "An image is not built for the new nodes' architecture",
    meaning: "Only --check-images can tell, so without it this is unchecked. A command that names the \
              old architecture warns.",
    remedy: "Build the image for both, and pin the index and not one platform's digest.",
};

pub(in crate::checks) fn rules() -> Vec<&'static Rule> {
    vec![&CGROUP_FILES, &LIMITS, &CONTAINERD, &HOST_FILES, &SANDBOX, &NETWORK, &ARCHITECTURE]
}

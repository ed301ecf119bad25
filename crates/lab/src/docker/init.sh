#!/bin/sh
# Stands in for the systemd of kind's images, and gives the kubelet the same files as its units do.
set -eu
trap "exit 0" TERM

mount --make-rshared /
for hierarchy in $(awk '$3 ~ /^cgroup2?$/ { print $2 }' /proc/mounts); do
  mount -o remount,bind,rw "$hierarchy"
  if [ -e "$hierarchy/cgroup.clone_children" ]; then
    echo 1 >"$hierarchy/cgroup.clone_children"
  fi
  mkdir -p "$hierarchy/kubelet" "$hierarchy/system.slice/containerd.service"
done
# Version 2 delegates controllers only from a group that holds no process.
if [ -e /sys/fs/cgroup/cgroup.controllers ]; then
  mkdir -p /sys/fs/cgroup/init.scope
  echo $$ >/sys/fs/cgroup/init.scope/cgroup.procs
  for group in /sys/fs/cgroup /sys/fs/cgroup/kubelet; do
    sed 's/[a-z_]\+/+&/g' "$group/cgroup.controllers" >"$group/cgroup.subtree_control"
  done
fi

# The kubelet would change these for the whole host, so it sees files that already hold its values.
for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
  kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
  file=$(mktemp)
  echo "${setting#*=}" >"$file"
  mount --bind "$file" "/proc/sys/${setting%=*}"
done
[ -e /dev/kmsg ] || ln -s /dev/null /dev/kmsg

containerd >/var/containerd.log 2>&1 &
until [ -S /run/containerd/containerd.sock ]; do sleep 0.1; done
ctr --namespace k8s.io images import /images.tar

. /var/lib/kubelet/kubeadm-flags.env
kubelet --bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf \
  --kubeconfig=/etc/kubernetes/kubelet.conf --config=/var/lib/kubelet/config.yaml \
  $KUBELET_KUBEADM_ARGS &
wait $!

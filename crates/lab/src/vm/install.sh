#!/bin/sh
# Makes a disk that boots an image, with the ostree of that image's own root. It mounts, so run it in
# a mount namespace.
# Usage: install.sh ROOT BOOTC CA_FILE IMAGE DISK
set -eu
root=$1
tree=$5.tree
certificates=$root/etc/containers/certs.d

mkdir "$tree"
mount --bind "$tree" "$root/sysroot"
mount --bind "$2" "$root/usr/bin/bootc"
mount -t proc proc "$root/proc"
mount --rbind /dev "$root/dev"
for dir in "$root/run" "$root/var" "$certificates"; do
  mount -t tmpfs tmpfs "$dir"
done
mkdir "$root/var/tmp" "$certificates/${4%%/*}"
cp "$3" "$certificates/${4%%/*}/ca.crt"

within() { chroot "$root" env -i PATH=/usr/sbin:/usr/bin OSTREE_SYSROOT_DEBUG=mutable-deployments "$@"; }
within ostree admin init-fs --modern /sysroot
within ostree config --repo=/sysroot/ostree/repo set sysroot.bootloader none
within ostree admin stateroot-init --sysroot=/sysroot default
within bootc internals ostree-container image deploy --sysroot=/sysroot --stateroot=default \
  --karg=root=/dev/vda --karg=rw --karg=console=ttyS0 --karg=net.ifnames=0 --karg=loglevel=3 \
  --imgref="ostree-unverified-registry:$4"
mke2fs -q -t ext4 -d "$tree" "$5" 6G
rm -r "${tree:?}"/*

#!/bin/sh
# Builds the root of an ostree host from Debian's packages, as DIR/root and as DIR/layer.tar.
# Usage: base.sh DIR KUBELET
set -eu
root=$1/root

# bootc needs podman and skopeo, and its stand-in needs curl and jq.
INITRD=No unshare --mount mmdebstrap --variant=essential --aptopt='Acquire::Check-Valid-Until "false"' \
  --dpkgopt='path-exclude=/usr/share/doc/*' --dpkgopt='path-exclude=/usr/share/man/*' \
  --dpkgopt='path-exclude=/usr/share/locale/*' --skip=chroot/mount/dev,chroot/mount/sys \
  --include=linux-image-cloud-amd64,dracut,systemd,systemd-sysv,udev,dbus,kmod,mount,iproute2 \
  --include=ostree,ostree-boot,containerd,runc,podman,skopeo,curl,jq \
  forky "$root"
cp "$2" "$root/usr/bin/kubelet"
cd "$root"
printf '[composefs]\nenabled = no\n[sysroot]\nreadonly = true\n' >usr/lib/ostree/prepare-root.conf

kernel=$(ls usr/lib/modules)
[ -e "usr/lib/modules/$kernel/vmlinuz" ] || cp "boot/vmlinuz-$kernel" "usr/lib/modules/$kernel/vmlinuz"
unshare --mount sh -ec "mount -t proc proc proc; chroot . dracut --no-hostonly --no-compress \
  --no-early-microcode --modules 'systemd systemd-initrd dracut-systemd base rootfs-block ostree' \
  --add-drivers 'virtio_pci virtio_blk ext4' /usr/lib/modules/$kernel/initramfs.img $kernel"
dpkg-query --root=. --show 'linux-image-*-cloud-amd64' systemd ostree containerd >../versions

# Only what the stories need starts, since an emulated boot is slow.
rm -r etc/systemd/system/*.wants
ln -sf /usr/lib/systemd/system/multi-user.target etc/systemd/system/default.target
ln -sf /dev/null etc/systemd/system/getty.target
ln -sf /dev/null etc/systemd/system/ldconfig.service
ln -sf /dev/null etc/systemd/system/systemd-hwdb-update.service
ln -sf /dev/null etc/systemd/system/systemd-firstboot.service
rm -f etc/resolv.conf etc/hostname
: >etc/resolv.conf
echo '127.0.0.1 localhost' >etc/hosts
echo 0123456789abcdef0123456789abcdef >etc/machine-id

rm -r boot dev home root usr/local var
mkdir -p boot dev sysroot var/tmp etc/containers/certs.d
ln -s sysroot/ostree ostree
ln -s var/home home
ln -s var/roothome root
ln -s ../var/usrlocal usr/local
printf 'd /var/%s\n' home roothome usrlocal/bin >usr/lib/tmpfiles.d/lab.conf
: >usr/bin/bootc
tar --create --numeric-owner --file=../layer.tar -- *

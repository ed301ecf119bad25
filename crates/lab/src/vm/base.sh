#!/bin/sh
# Builds the root of an ostree host from Debian's packages, as DIR/root and as DIR/layer.tar.
# Usage: base.sh DIR KUBELET
set -eu
root=$1/root

# bootc needs podman and skopeo, and its stand-in needs curl and jq.
INITRD=No unshare --mount mmdebstrap --variant=essential --aptopt='Acquire::Check-Valid-Until "false"' \
  --dpkgopt='path-exclude=/usr/share/doc/*' --dpkgopt='path-exclude=/usr/share/man/*' \
  --dpkgopt='path-exclude=/usr/share/locale/*' --skip=chroot/mount/dev,chroot/mount/sys \
  --include=linux-image-cloud-amd64,dracut,busybox-static,systemd,systemd-sysv,udev,dbus,kmod,mount,iproute2 \
  --include=ostree,ostree-boot,containerd,runc,podman,skopeo,curl,jq \
  forky "$root"
cp "$2" "$root/usr/bin/kubelet"
cd "$root"
printf '[composefs]\nenabled = no\n[sysroot]\nreadonly = true\n' >usr/lib/ostree/prepare-root.conf

kernel=$(ls usr/lib/modules)
[ -e "usr/lib/modules/$kernel/vmlinuz" ] || cp "boot/vmlinuz-$kernel" "usr/lib/modules/$kernel/vmlinuz"

# An emulated boot is slow, so the initramfs has no systemd or udev. It only runs ostree-prepare-root.
mkdir -p initramfs/dev initramfs/proc initramfs/run initramfs/sysroot
cat >initramfs/init <<'END'
#!/usr/bin/busybox sh
export PATH=/usr/bin
/usr/bin/busybox --install -s /usr/bin
mount -t proc proc /proc
mount -t devtmpfs dev /dev
mount -t tmpfs -o mode=755 run /run
insmod /virtio_blk.ko
mount -t ext4 /dev/vda /sysroot
/usr/lib/ostree/ostree-prepare-root /sysroot
mount --move /run /sysroot/run
exec switch_root /sysroot /usr/lib/systemd/systemd
END
chroot . sh -es "/usr/lib/modules/$kernel" <<'END'
cd /initramfs
chmod +x init
cp -L --parents /usr/bin/busybox /usr/lib/ostree/* $(ldd /usr/lib/ostree/ostree-prepare-root | grep -o '/[^ ]*') .
busybox xzcat "$1/kernel/drivers/block/virtio_blk.ko.xz" >virtio_blk.ko
find . | busybox cpio -o -H newc >"$1/initramfs.img"
END
dpkg-query --root=. --show 'linux-image-*-cloud-amd64' systemd ostree containerd >../versions

# For the same reason, only what the stories need starts.
rm -r etc/systemd/system/*.wants
find usr/lib/systemd/system-generators ! -type d ! -name 'ostree-*' ! -name '*-fstab-*' -delete
find usr/lib/systemd/system/sysinit.target.wants usr/lib/systemd/system/sockets.target.wants ! -type d \
  ! -name '*-journald*' ! -name '*-journal-flush.*' ! -name '*-tmpfiles-setup.*' ! -name 'dbus.*' -delete
ln -sf /usr/lib/systemd/system/multi-user.target etc/systemd/system/default.target
ln -sf /dev/null etc/systemd/system/getty.target
rm -f etc/resolv.conf etc/hostname
echo '127.0.0.1 localhost' >etc/hosts
echo 0123456789abcdef0123456789abcdef >etc/machine-id

rm -r boot dev home initramfs root usr/local var
mkdir -p boot dev sysroot var/tmp etc/containers/certs.d
ln -s sysroot/ostree ostree
ln -s var/home home
ln -s var/roothome root
ln -s ../var/usrlocal usr/local
printf 'd /var/%s\n' home roothome usrlocal/bin >usr/lib/tmpfiles.d/lab.conf
: >usr/bin/bootc
tar --create --numeric-owner --file=../layer.tar -- *

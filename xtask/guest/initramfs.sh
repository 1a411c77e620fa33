#!/busybox sh
# shellcheck shell=dash
# Mounts the root and the modules, unpacks the run's files into /lab, and hands over.
set -eu
/busybox mkdir -p /bin /dev /proc /root
/busybox mount -t proc proc /proc
/busybox --install -s /bin
export PATH=/bin
mount -t devtmpfs dev /dev
for module in /modules/*; do
    # An optional dependency may be for another CPU.
    insmod "$module" 2>/dev/null || true
done
until set -- "$LAB_DISKS"? && [ $# = 3 ]; do
    sleep 0.01
done
# Disks are numbered in the order in which they answer, so tell them by their contents.
for disk; do
    if ! mount -t ext4 "$disk" /root 2>/dev/null; then
        exchange=$disk
        continue
    fi
    if [ -d /root/etc ]; then root=$disk; else modules=$disk; fi
    umount /root
done
mount -t ext4 "$root" /root
mkdir -p /root/usr/lib/modules /root/lab /root/out
mount -t ext4 "$modules" /root/usr/lib/modules
mount -t tmpfs -o mode=755,size=100% lab /root/lab
mount -t tmpfs -o mode=777,size=100% out /root/out
# The root's own tar stops at the end of the archive; BusyBox's would read the whole disk.
chroot /root /usr/bin/tar -xof - -b 2048 -C /lab <"$exchange"
echo "$exchange" >/root/lab/exchange
umount /proc
mount --move /dev /root/dev
if [ -e /root/lab/systemd ]; then
    cp /root/lab/lab.service /root/etc/systemd/system/
    # These prepare nothing that the lab uses, and would double the time that a boot takes.
    for unit in ldconfig.service modprobe@.service kmod-static-nodes.service getty.target \
        dev-hugepages.mount dev-mqueue.mount sys-fs-fuse-connections.mount \
        sys-kernel-config.mount proc-sys-fs-binfmt_misc.automount; do
        ln -s /dev/null "/root/etc/systemd/system/$unit"
    done
    for service in binfmt journal-catalog-update journal-flush modules-load random-seed \
        remount-fs sysusers tmpfiles-setup-dev tmpfiles-setup-dev-early \
        udev-load-credentials udev-trigger update-done; do
        ln -s /dev/null "/root/etc/systemd/system/systemd-$service.service"
    done
    exec switch_root /root /sbin/init --unit=lab.service --show-status=no
fi
exec switch_root /root /bin/sh /lab/run.sh

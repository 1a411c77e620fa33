#!/bin/sh
# Runs the script, as init or as a systemd unit, then hands /out to the host and powers off.
export PATH=/lab/bin:/usr/sbin:/usr/bin HOME=/root LANG=C.UTF-8
if [ $$ = 1 ]; then
    mount -t proc proc /proc
    mount -t sysfs sys /sys
    mkdir -p /dev/pts /dev/shm
    ln -s /proc/self/fd /dev/fd
    ln -s fd/0 /dev/stdin
    ln -s fd/1 /dev/stdout
    ln -s fd/2 /dev/stderr
    mount -t devpts devpts /dev/pts
    for folder in /dev/shm /run /tmp; do
        mount -t tmpfs tmpfs $folder
    done
    mount -t tracefs tracefs /sys/kernel/tracing
    mount -t debugfs debugfs /sys/kernel/debug
    mount -t securityfs securityfs /sys/kernel/security
    mount -t cgroup2 cgroup2 /sys/fs/cgroup
    hostname lab
    ip link set lo up
fi
# sudo and systemd units find the binaries too.
ln -s /lab/bin/* /usr/local/bin/
cd /out || exit
bash -eu -o pipefail -c '. /lab/functions.sh; . /lab/setup.sh; . /lab/script.sh' </dev/null
echo $? >/out/exit-status
dmesg >/out/dmesg.txt
tar -cf - -C /out . | dd of="$(cat /lab/exchange)" bs=1M conv=fsync status=none
busybox poweroff -f

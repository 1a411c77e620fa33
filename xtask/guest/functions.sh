# shellcheck shell=bash
# What every lab script may call.

export XDG_RUNTIME_DIR=/run/user/0

# wait_until COMMAND...: polls for up to two minutes of guest time.
wait_until() {
    local deadline=$((SECONDS + 120))
    until "$@"; do
        if ((SECONDS > deadline)); then
            echo "gave up waiting for: $*" >&2
            return 1
        fi
        sleep 0.2
    done
}

start_udev() {
    if [ ! -e /run/udev/control ]; then
        /usr/lib/systemd/systemd-udevd --daemon 2>/dev/null
        udevadm trigger --action=add -s drm -s input
    fi
    udevadm settle
}

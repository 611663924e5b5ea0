#!/bin/sh
# libvirt runs this in place of QEMU, to serve the host's knobs, and as its hook, to note that a guest has ended.
# A hook could not hold a spawn: libvirt would answer no list of domains meanwhile.
home=$(cat /etc/lab-home)

record() {
    printf '{"at": %s, "kind": "%s", "host": "%s", "guest": "%s"}\n' \
        "$(date +%s.%N)" "$1" "${home##*/}" "$2" >> "$home/../../events.jsonl"
}

is_set() {
    grep -qsv '^0.0$' "$home/$1"
}

# Open vSwitch's userspace datapath reads a new tap's flags, and writes them back with PROMISC added. If libvirt
# sets the tap up in between, it goes down again for good. ovs-vswitchd answers only when it is not between the two.
set_taps_up() {
    ovs-appctl --timeout=60 version > /dev/null || return
    for tap in $(grep -hs '^iff:' /proc/$$/fdinfo/* | cut -f2); do
        ip link set "$tap" up || return
    done
}

if [ "$0" = /etc/libvirt/hooks/qemu ]; then
    [ "$2" != stopped ] || record guest-stop "$(sed -n 's|^ *<uuid>\(.*\)</uuid>$|\1|p')"
    exit 0
fi

guest=$(printf '%s\n' "$@" | sed -n '/^-uuid$/{n;p}')
if [ -n "$guest" ]; then  # otherwise libvirt is only asking what QEMU can do
    record spawn-begin "$guest"
    if is_set spawn_seconds; then sleep "$(cat "$home/spawn_seconds")"; fi
    while is_set hold_spawn; do sleep 0.5; done
    if is_set fail_spawn; then echo "the hypervisor refused the guest" >&2; exit 1; fi
    set_taps_up || exit 1
fi
exec /usr/bin/qemu-system-x86_64 "$@"

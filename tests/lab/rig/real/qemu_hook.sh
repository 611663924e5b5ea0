#!/bin/sh
# libvirt runs this around each guest's life, with the guest's XML as input. It serves the host's knobs.
home=$(cat /etc/lab-home)
guest=$(sed -n 's|^ *<uuid>\(.*\)</uuid>$|\1|p')

record() {
    printf '{"at": %s, "kind": "%s", "host": "%s", "guest": "%s"}\n' \
        "$(date +%s.%N)" "$1" "${home##*/}" "$guest" >> "$home/../../events.jsonl"
}

is_set() {
    grep -qsv '^0.0$' "$home/$1"
}

case $2 in
prepare)
    record spawn-begin
    if is_set spawn_seconds; then sleep "$(cat "$home/spawn_seconds")"; fi
    while is_set hold_spawn; do sleep 0.3; done
    ! is_set fail_spawn
    ;;
stopped) record guest-stop ;;
esac

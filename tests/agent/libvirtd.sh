#!/bin/sh
# Process 1 of new namespaces: `libvirtd.sh HOME`. It starts libvirtd again whenever that ends.
set -eu
[ $$ = 1 ] || { echo "libvirtd.sh changes mounts, and runs only in new namespaces" >&2; exit 1; }
home=$1

# libvirt writes under /etc, /run and /var, and would use the machine's cgroups and KVM if it saw them.
mount -t overlay -o "lowerdir=/etc,upperdir=$home/etc,workdir=$home/etc.work" overlay /etc
for folder in /var/lib /var/log /var/cache /run; do mount -t tmpfs -o mode=755 none $folder; done
umount --lazy /sys
mount -t sysfs -o ro sysfs /sys
mkdir /run/dev
mount -t tmpfs -o mode=755 dev /run/dev
for node in null zero random urandom; do cp -a "/dev/$node" /run/dev; done
mount --move /run/dev /dev

while true; do
    until [ ! -e "$home/stay-down" ]; do sleep 0.05; done
    libvirtd &
    wait $! || true  # and reap QEMU, which libvirt leaves to process 1
done

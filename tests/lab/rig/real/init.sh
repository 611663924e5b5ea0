#!/bin/sh
# Process 1 of a compute host, in namespaces of its own: `init.sh HOME`
# HOME is the host's disk. Everything else is new at each boot, and dies with this process.
set -eu
[ $$ = 1 ] || { echo "init.sh changes mounts, and runs only in new namespaces" >&2; exit 1; }
home=$1

# libvirt and os-brick write under /etc and /var, and would use the machine's cgroups and KVM if they saw them.
mount -t overlay -o "lowerdir=/etc,upperdir=$home/etc,workdir=$home/etc.work" overlay /etc
for folder in lib log cache; do mount --bind "$home/var/$folder" "/var/$folder"; done
umount --lazy /sys
mount -t sysfs -o ro sysfs /sys
mount -t tmpfs -o mode=755 run /run
mkdir /run/dev /run/openvswitch
mount -t tmpfs -o mode=755 dev /run/dev
mkdir /run/dev/net /run/dev/pts /run/dev/shm
for node in null zero full random urandom tty net/tun fd stdin stdout stderr; do
    cp -a "/dev/$node" "/run/dev/$node"
done
mount -t devpts -o newinstance,ptmxmode=666 devpts /run/dev/pts
ln -s pts/ptmx /run/dev/ptmx
mount --move /run/dev /dev
mount --bind "$home/boot_id" /proc/sys/kernel/random/boot_id
hostname --file /etc/hostname

# A socket that keeps trying to say goodbye would keep the network namespace alive after a power-off.
echo 1 > /proc/sys/net/ipv4/tcp_orphan_retries
until [ -e "$home/cabled" ]; do sleep 0.02; done
ip -batch "$home/network.batch"

PATH=$home/bin:$PATH libvirtd &
[ -e "$home/ovs.db" ] || ovsdb-tool create "$home/ovs.db"
rm -f "$home/.ovs.db.~lock~"
ovsdb-server "$home/ovs.db" --remote=punix:/run/openvswitch/db.sock --remote=ptcp:6640:127.0.0.1 --pidfile --detach
ovs-vsctl --no-wait init -- --may-exist add-br br-tenant -- set bridge br-tenant datapath_type=netdev \
    -- --may-exist add-port br-tenant tenant
ovs-vswitchd --pidfile &
until [ -S /run/libvirt/libvirt-sock ]; do sleep 0.02; done  # nova-compute exits if it starts without libvirt
touch "$home/booted"

sleep infinity &
wait  # and reap QEMU, which libvirt leaves to process 1

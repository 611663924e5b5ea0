"""The parts that make the real lab: namespaces, libvirt, QEMU, Ceph, Cinder and Neutron."""

# Required: hacontroller_wheel, the path of the wheel on the machine that runs Ansible.

# More arguments for `pip install`, such as [--no-index, --find-links, /srv/wheels].
hacontroller_pip_arguments: []
hacontroller_python: /usr/bin/python3

# hacontroller.conf, as section -> option -> value. The first is for every machine, so put no
# controller's secret in it. The other two are merged over it.
hacontroller_settings: {}
hacontroller_controller_settings: {}
hacontroller_agent_settings: {}

# More files for /etc/hacontroller, as name -> text. In the settings, give only the name, with no folder.
hacontroller_files: {}
hacontroller_controller_files: {}
hacontroller_agent_files: {}

# All that is under `clouds:` in /etc/openstack/clouds.yaml. If it is empty, that file is left alone.
hacontroller_clouds: {}

# `defaults:` of the devices file. The rest of that file comes from three variables of each compute host:
#   hacontroller_host            its name in Nova; default: its name in the inventory
#   hacontroller_fence_devices   its entry under `hosts:`
#   hacontroller_probes          its entry under `probes:`
hacontroller_fence_defaults: {}

# More lines for [Service] in each unit, such as [StateDirectory=hacontroller].
hacontroller_controller_unit_options: []
hacontroller_agent_unit_options: []

# Compute hosts that are known to be down, by their names in the inventory. They are skipped, and
# their faults in `check` do not stop the run. Set it for all hosts, or with --extra-vars.
hacontroller_hosts_down: []

# These are the names in Debian and Ubuntu.
hacontroller_controller_packages: [python3-venv, fence-agents, iputils-ping]
hacontroller_agent_packages: [python3-venv]
hacontroller_libvirt_packages: [python3-libvirt]  # only where libvirt_uri is set

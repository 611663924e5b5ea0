# Each compute host's fence devices. This file holds passwords: let only the controller read it.
# Every key but "agent" and "password_file" is an option of the fence agent. See docs/fencing.md.

# A device inherits each of these that its agent takes.
defaults:
  agent: fence_ipmilan
  lanplus: 1
  username: admin

hosts:
  # One BMC.
  compute1:
    - {ip: 192.0.2.11, password: change-me}

  # Levels, tried in turn: the BMC, and then the host's only power outlet.
  compute2:
    - ip: 192.0.2.12
      password: change-me
    - agent: fence_apc_snmp
      ip: 192.0.2.201
      plug: 2
      community: change-me

  # Two power feeds go in a nested list, which counts as off only when both are.
  compute3:
    - {ip: 192.0.2.13, password: change-me}
    - - {agent: fence_apc_snmp, ip: 192.0.2.201, plug: 3, community: change-me}
      - {agent: fence_apc_snmp, ip: 192.0.2.202, plug: 3, community: change-me}

# Optional: each host's addresses on its other networks. A host that answers is not powered off.
# ADDRESS:PORT is a TCP connection, and a bare address is pinged. Never name a BMC here.
probes:
  compute1: [198.51.100.11:22, 203.0.113.11]

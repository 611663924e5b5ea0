# Copy this file, and keep its passwords in Ansible Vault.
# roles/hacontroller/defaults/main.yml explains every variable.
all:
  vars:
    hacontroller_wheel: /srv/hacontroller/hacontroller-0.2.0-py3-none-any.whl
    hacontroller_settings:
      etcd:
        endpoints: [https://192.0.2.1:2379, https://192.0.2.2:2379, https://192.0.2.3:2379]
        ca_file: etcd-ca.pem
    hacontroller_files:
      etcd-ca.pem: "{{ lookup('file', '/srv/hacontroller/etcd-ca.pem') }}"

hacontroller_controllers:
  hosts:
    control1:
    control2:
  vars:
    hacontroller_controller_settings:
      etcd: {username: hacontroller, password: change-me}
      openstack: {cloud: mycloud}
      recovery: {ephemeral_storage: local}
    hacontroller_clouds:
      mycloud:
        region_name: RegionOne
        auth:
          auth_url: https://192.0.2.10:5000/v3
          username: hacontroller
          password: change-me
          project_name: service
          user_domain_id: default
          project_domain_id: default
    hacontroller_fence_defaults: {agent: fence_ipmilan, lanplus: 1, username: admin}

hacontroller_agents:
  hosts:
    compute1:
      hacontroller_fence_devices: {ip: 192.0.2.11, password: change-me}
      hacontroller_probes: [198.51.100.11]
    compute2:
      hacontroller_host: compute2.example.org
      hacontroller_fence_devices: {ip: 192.0.2.12, password: change-me}
      hacontroller_probes: [198.51.100.12]
  vars:
    hacontroller_agent_settings:
      etcd: {username: hacontroller-agent, password: change-me}

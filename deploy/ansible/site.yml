# Installs, reconfigures, upgrades or rolls back hacontroller. See docs/install.md and docs/upgrade.md.

# The agents come first, because `check` on a controller looks for them.
- name: Agents, one host first and then a fifth at a time
  hosts: hacontroller_agents
  serial: [1, 20%]
  max_fail_percentage: 0
  gather_facts: false
  become: true
  tasks:
    - name: Deploy the agent
      ansible.builtin.include_role:
        name: hacontroller
        tasks_from: agent
      when: inventory_hostname not in hacontroller_hosts_down | default([])

- name: Find the leader
  hosts: hacontroller_controllers
  any_errors_fatal: true
  gather_facts: false
  become: true
  tasks:
    - name: Ask systemd what the controller does
      ansible.builtin.command: systemctl show --value --property StatusText hacontroller.service
      register: hacontroller_activity
      changed_when: false
      check_mode: false

# With the leader last, leadership moves once, and never back to the release that is being replaced.
- name: Controllers that stand by, one at a time
  hosts: hacontroller_controllers
  serial: 1
  any_errors_fatal: true
  gather_facts: false
  become: true
  tasks:
    - name: Deploy the controller
      ansible.builtin.include_role:
        name: hacontroller
        tasks_from: controller
      when: hacontroller_activity.stdout is not match('leading')

- name: The leader
  hosts: hacontroller_controllers
  serial: 1
  any_errors_fatal: true
  gather_facts: false
  become: true
  tasks:
    - name: Deploy the controller
      ansible.builtin.include_role:
        name: hacontroller
        tasks_from: controller
      when: hacontroller_activity.stdout is match('leading')

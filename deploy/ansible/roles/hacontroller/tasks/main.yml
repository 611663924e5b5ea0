# For a playbook of your own. Copy the order of site.yml: the agents, and then one controller at a time.

- name: Deploy the agent
  ansible.builtin.include_tasks: agent.yml
  when: "'hacontroller_agents' in group_names and inventory_hostname not in hacontroller_hosts_down"

- name: Deploy the controller
  ansible.builtin.include_tasks: controller.yml
  when: "'hacontroller_controllers' in group_names"

- name: Deploy the agent
  vars:
    _hacontroller_unit: hacontroller-agent.service
    _hacontroller_unit_options: "{{ hacontroller_agent_unit_options }}"
    _hacontroller_ready: beating
    _hacontroller_inputs: [/etc/default/hacontroller-agent]
    _hacontroller_name: "{{ hacontroller_host | default(inventory_hostname) }}"
    _hacontroller_conf: "{{ hacontroller_settings | combine(hacontroller_agent_settings, recursive=true) }}"
    _hacontroller_texts: >-
      {{ hacontroller_files | combine(hacontroller_agent_files,
           {'hacontroller.conf': _hacontroller_conf | hacontroller_conf}) }}
    _hacontroller_packages: >-
      {{ hacontroller_agent_packages
         + (hacontroller_libvirt_packages if _hacontroller_conf.agent.libvirt_uri is defined else []) }}
  block:
    - name: Check the inventory
      ansible.builtin.assert:
        quiet: true
        that:
          - inventory_hostname not in groups.hacontroller_controllers | default([])
          - _hacontroller_name is match('[A-Za-z0-9_.-]+\\Z')
          - _hacontroller_conf | hacontroller_conf | length > 0
        fail_msg: >-
          A compute host cannot be a controller too, and hacontroller_host may have only letters, digits,
          dots, dashes and underscores. Correct the inventory.

    - ansible.builtin.import_tasks: install.yml

    - ansible.builtin.import_tasks: write_settings.yml

    - name: Give the agent its host's name
      ansible.builtin.copy:
        content: |
          AGENT_OPTIONS=--host={{ _hacontroller_name }}
        dest: /etc/default/hacontroller-agent
        mode: "0644"

    - ansible.builtin.import_tasks: start.yml

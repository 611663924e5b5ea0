- name: Deploy the controller
  vars:
    _hacontroller_unit: hacontroller.service
    _hacontroller_unit_options: "{{ hacontroller_controller_unit_options }}"
    _hacontroller_ready: leading|standing by
    _hacontroller_inputs: [/etc/openstack/clouds.yaml]
    _hacontroller_packages: "{{ hacontroller_controller_packages }}"
    _hacontroller_conf: "{{ hacontroller_settings | combine(hacontroller_controller_settings, recursive=true) }}"
    _hacontroller_texts: >-
      {{ hacontroller_files | combine(hacontroller_controller_files, {
           'hacontroller.conf': _hacontroller_conf | hacontroller_conf,
           'fencing.yaml': hacontroller_fence_defaults | hacontroller_devices(groups.hacontroller_agents, hostvars),
         }) }}
  block:
    # The tasks that write these files hide their errors along with the secrets.
    - name: Check the inventory
      ansible.builtin.assert:
        quiet: true
        that: _hacontroller_texts | length > 0

    - ansible.builtin.import_tasks: install.yml
    - ansible.builtin.import_tasks: check.yml
    - ansible.builtin.import_tasks: write_settings.yml

    - name: Make the folder of clouds.yaml
      ansible.builtin.file:
        path: /etc/openstack
        state: directory

    - name: Write clouds.yaml
      ansible.builtin.copy:
        content: "{{ {'clouds': hacontroller_clouds} | hacontroller_yaml }}"
        dest: /etc/openstack/clouds.yaml
        mode: "0600"
        backup: true
      when: hacontroller_clouds | length > 0
      no_log: true

    - ansible.builtin.import_tasks: start.yml

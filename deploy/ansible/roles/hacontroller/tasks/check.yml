# Runs the new release's `check` on a trial copy of the settings, so a fault leaves the controller as it was.
# It runs in the unit's sandbox, because a probe or a fence agent may work only outside it.

- name: Try the release and its settings
  vars:
    _hacontroller_clouds_file: "{{ _hacontroller_trial if hacontroller_clouds else '/etc/openstack' }}/clouds.yaml"
  check_mode: false
  block:
    - name: Make a folder for the trial
      ansible.builtin.file:
        path: "{{ _hacontroller_trial }}"
        state: directory
        group: hacontroller
        mode: "0750"
      changed_when: false

    - name: Write the settings for the trial
      vars:
        _hacontroller_all: >-
          {{ _hacontroller_texts | combine({'clouds.yaml': {'clouds': hacontroller_clouds} | hacontroller_yaml}) }}
      ansible.builtin.copy:
        content: "{{ _hacontroller_all[item] }}"
        dest: "{{ _hacontroller_trial }}/{{ item }}"
        group: hacontroller
        mode: "0640"
      loop: "{{ _hacontroller_all | list }}"
      changed_when: false
      no_log: true

    - name: Run hacontroller check
      ansible.builtin.command:
        argv: >-
          {{ ['systemd-run', '--wait', '--pipe', '--quiet', '--collect', '--unit=hacontroller-check',
              '--property=LoadCredential=clouds.yaml:' ~ _hacontroller_clouds_file,
              '--setenv=OS_CLIENT_CONFIG_FILE=/run/credentials/hacontroller-check.service/clouds.yaml']
             + hacontroller_unit_file.content | b64decode | hacontroller_sandbox(_hacontroller_unit_options)
             + [_hacontroller_release ~ '/bin/hacontroller', 'check', '--json',
                '--config-file', _hacontroller_trial ~ '/hacontroller.conf'] }}
      register: hacontroller_check
      changed_when: false
      failed_when: not hacontroller_check.stdout

    - name: Stop at any fault
      vars:
        _hacontroller_faults: "{{ hacontroller_check.stdout | hacontroller_faults(hacontroller_hosts_down, hostvars) }}"
      ansible.builtin.fail:
        msg: "{{ _hacontroller_faults }}"
      when: _hacontroller_faults | length > 0
  always:
    - name: Remove the trial's folder
      ansible.builtin.file:
        path: "{{ _hacontroller_trial }}"
        state: absent
      changed_when: false

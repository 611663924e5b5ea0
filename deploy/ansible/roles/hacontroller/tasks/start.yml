- name: Install the unit
  ansible.builtin.copy:
    content: |
      {{ hacontroller_unit_file.content | b64decode }}
      # From the Ansible inventory.
      [Service]
      {{ _hacontroller_unit_options | join(_hacontroller_newline) }}
    dest: /etc/systemd/system/{{ _hacontroller_unit }}
    mode: "0644"
  vars:
    _hacontroller_newline: "\n"

- name: Put the commands on the PATH
  ansible.builtin.file:
    src: "{{ _hacontroller_release }}/bin/{{ item }}"
    dest: /usr/local/bin/{{ item }}
    state: link
    follow: false
  loop: [hacontroller, fence_hacontroller]

# Not a handler, which is forgotten if the run is interrupted before it.
- name: Look for files that have changed since the last good start
  ansible.builtin.command:
    argv: >-
      {{ ['find', '/etc/hacontroller', '/etc/systemd/system/' ~ _hacontroller_unit] + _hacontroller_inputs
         + ['-type', 'f', '-cnewer', '/opt/hacontroller/started'] }}
  register: hacontroller_news
  changed_when: false
  failed_when: false
  check_mode: false

- name: Start the service, or restart it if anything has changed
  ansible.builtin.systemd:
    name: "{{ _hacontroller_unit }}"
    daemon_reload: "{{ _hacontroller_is_stale }}"
    enabled: true
    state: "{{ 'restarted' if _hacontroller_is_stale else 'started' }}"

- name: Wait until it works
  ansible.builtin.command: systemctl show --value --property StatusText {{ _hacontroller_unit }}
  register: hacontroller_state
  until: hacontroller_state.stdout is match(_hacontroller_ready)
  retries: 30
  delay: 2
  changed_when: false

- name: Note the good start
  ansible.builtin.file:
    path: /opt/hacontroller/started
    state: touch
    mode: "0644"
  when: _hacontroller_is_stale

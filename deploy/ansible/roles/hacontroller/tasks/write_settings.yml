- name: Make the folder of the settings
  ansible.builtin.file:
    path: /etc/hacontroller
    state: directory
    group: hacontroller
    mode: "0750"

- name: Write the settings
  ansible.builtin.copy:
    content: "{{ _hacontroller_texts[item] }}"
    dest: /etc/hacontroller/{{ item }}
    group: hacontroller
    mode: "0640"
  loop: "{{ _hacontroller_texts | list }}"
  no_log: true

# Puts the release on the machine. Nothing that runs is touched.

- name: Find the wheel
  ansible.builtin.stat:
    path: "{{ hacontroller_wheel }}"
    checksum_algorithm: sha256
  register: hacontroller_wheel_file
  delegate_to: localhost
  become: false

- name: Stop if there is no wheel
  ansible.builtin.fail:
    msg: There is no file {{ hacontroller_wheel }} here. Set hacontroller_wheel to the wheel's absolute path.
  when: not hacontroller_wheel_file.stat.isreg | default(false)

- name: Install the packages
  ansible.builtin.package:
    name: "{{ _hacontroller_packages }}"

- name: Look for this release
  ansible.builtin.stat:
    path: "{{ _hacontroller_release }}/complete"
  register: hacontroller_complete

- name: Install this release
  when: not hacontroller_complete.stat.exists
  block:
    - name: Make the folder of the releases
      ansible.builtin.file:
        path: /opt/hacontroller/releases
        state: directory
        mode: "0755"

    - name: Copy the wheel
      ansible.builtin.copy:
        src: "{{ hacontroller_wheel }}"
        dest: /opt/hacontroller/releases/
        mode: "0644"

    # The system's packages are visible for libvirt's sake. Every other library is the release's own.
    - name: Install the wheel in a virtual environment
      ansible.builtin.shell: |
        set -e
        umask 022
        {{ hacontroller_python | quote }} -m venv --clear --system-site-packages {{ _hacontroller_release }}
        cd {{ _hacontroller_release }}
        bin/pip install --quiet --ignore-installed {{ hacontroller_pip_arguments | map('quote') | join(' ') }} \
            ../{{ hacontroller_wheel | basename | quote }}
        bin/hacontroller write-files files
        install -D -m 644 files/systemd/hacontroller.sysusers /etc/sysusers.d/hacontroller.conf
        systemd-sysusers hacontroller.conf
        touch complete
      changed_when: true

- name: Read this release's unit
  ansible.builtin.slurp:
    src: "{{ _hacontroller_release }}/files/systemd/{{ _hacontroller_unit }}"
  register: hacontroller_unit_file

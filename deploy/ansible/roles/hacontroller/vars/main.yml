# Each wheel gets a folder of its own, so no file changes under a running process, and a rollback is quick.
_hacontroller_release: /opt/hacontroller/releases/{{ hacontroller_wheel_file.stat.checksum[:12] }}
_hacontroller_trial: /etc/hacontroller-trial
_hacontroller_is_stale: "{{ hacontroller_news.rc != 0 or hacontroller_news.stdout != '' }}"

galaxy_info:
  description: Installs and upgrades hacontroller's controllers and agents.
  license: Apache-2.0
  min_ansible_version: "2.14"

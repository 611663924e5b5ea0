<primitive id="fence-compute-hosts" class="stonith" type="fence_hacontroller"
           description="Fences compute hosts and starts their recovery. See docs/pacemaker.md.">
  <instance_attributes id="fence-compute-hosts-options">
    <nvpair id="fence-compute-hosts-config" name="config_file" value="/etc/hacontroller/hacontroller.conf"/>
    <nvpair id="fence-compute-hosts-off-timeout" name="pcmk_off_timeout" value="180s"/>
    <nvpair id="fence-compute-hosts-reboot-timeout" name="pcmk_reboot_timeout" value="180s"/>
    <nvpair id="fence-compute-hosts-limit" name="pcmk_action_limit" value="-1"/>
  </instance_attributes>
  <operations>
    <op id="fence-compute-hosts-monitor" name="monitor" interval="60s"/>
  </operations>
</primitive>

FencingConfig:
  compute-0.example.test:
    agent: ipmi
    ipaddr: 192.0.2.10
    ipport: "623"
    login: admin
    passwd: "hunter2 #é\"\\"
  compute-1:
    agent: redfish
    ipaddr: 192.0.2.11
    login: root
    passwd: 0123hunter2
    tls: "true"
    timeout: 40
  compute-2:
    agent: bmh
    host: compute-2
    namespace: metal
    token: hunter2

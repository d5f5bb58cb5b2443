listen: ":7400"
key_file: fabric.key
state_dir: state
api: {listen: "127.0.0.1:7401"}
etcd: {endpoints: ["http://192.0.2.5:2379"], prefix: /lightpath, lease: 2s, user: u, password_file: switch.password}
campaign: campaign.yaml
min_rate: 100mbit
idle_timeout: 3s
keep_idle: true
max_wait: 1m
max_backoff: 1m
switches:
  - {name: s1, driver: accelerator, serial: /dev/ttyUSB0, baud: 9600, password_file: switch.password, ports: [1-2, 3=nas/ib0], no_agent: [3], no_trials: false}
  - {name: s2, driver: polatis, address: 192.0.2.2, ports: {1: a/eth2, 2: b/eth2}, fibres: {2: {ingress: 2, egress: 40}}, max_batch: 8, timeout: 5s, poll_interval: 2s, link_up_timeout: 5s}
  - {name: s3, driver: polatis, protocol: netconf, address: 192.0.2.3, user: u, password_file: switch.password, host_key: "SHA256:Wq0dCnMbgeZbfFMXZ6dIhS0kBZDUNbiLeyKvvd0pmXo", egress_offset: 32, ports: [1, 2]}
  - {name: s4, driver: calient, address: 192.0.2.4, user: u, password_file: switch.password, ports: {1.1.1: a/eth3, 1.1.2: b/eth3}}
  - {name: s5, driver: openflow, listen: ":6653", datapath_id: a1, ports: [1, 2]}
  - {name: s6, driver: exec, command: [sh, robot.sh], ports: [1, 2]}

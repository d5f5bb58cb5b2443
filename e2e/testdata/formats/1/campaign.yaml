cron: "7 * * * *"
at_once: true
skip_above: 2gbit
drop: 30%
history: history.db
keep: forever
tests:
  - {kind: throughput, time: 10s, warm_up: 2s, direction: receive, streams: 4, window: 8MiB, dscp: cs1, congestion: cubic}
  - latency
  - {kind: copy, name: rsync, command: [rsync, -WI, "{file}", "{host}:/tmp/"], file: sample.bin, port: 22, timeout: 1m}
sites:
  - dtn1.example.org
  - {name: Karlsruhe, host: "192.0.2.7:5202", streams: 8, window: 32MiB, dscp: le, tests: [throughput, latency]}
counters:
  every: 5s
  interfaces: [eth0]
  snmp:
    - {address: sw1, ports: [1], community_file: switch.password}
    - {address: "sw2:1161", name: core, ports: xe-0/0/1, user: u, context: c, auth: sha256, auth_password_file: switch.password, privacy: aes, privacy_password_file: switch.password}

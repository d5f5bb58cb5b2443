key_file: fabric.key
port: [eth1, eth2]
primary: eth0
controller: ["192.0.2.254:7400"]
name: a
mode: stripe
headroom: 10%
speed: {eth1: 10gbit}
advertise: [10.1.0.0/16]
routed: true
observe: false
bypass_filters: true
metrics: ":7402"
state_dir: state
elephant_size: 2MiB
elephant_window: 2s
elephant_hold: 5s
max_backoff: 1m
interface_wait: 1s
shape: true
scavenger_floor: 2%
rules:
  - {match: {src: 10.1.0.0/16, dst: 192.0.2.2, proto: udp, src_port: 1-2, dst_port: 5405, dscp: ef}, move: never}
  - {match: {dst_port: 5432}, class: reserve, rate: 100mbit, ceil: 200mbit}
  - {match: {elephant: true}, class: scavenge, mark: le}

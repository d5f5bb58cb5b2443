# The values with which the tests run the image in the lab.
image:
  tag: lab
ports: [eth1]
config:
  speed: [eth0=200mbit, eth1=200mbit]
  rules:
    - {match: {proto: udp, dst_port: 5405}, move: never}
    - {match: {dst_port: 6800-7300}, move: always}

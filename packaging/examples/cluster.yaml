# For each node of a storage cluster that is cabled as a ring. Copy to /etc/lightpath/agent.yaml.
key_file: fabric.key
port: [eth1, eth2]
rules:
  - {match: {proto: udp, dst_port: 5405-5412}, move: never}    # Corosync's heartbeat, even in a burst

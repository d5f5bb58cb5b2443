# Copy to /etc/lightpath/controller.yaml, or let `lightpath controller init --config` write it there.
# Paths are relative to this file; the commented values are the defaults.
listen: ":7400"
key_file: fabric.key
switches:
  - name: ocs1
    driver: accelerator
    address: 192.0.2.253:7423
    password_file: switch.password
    ports: {1: a/eth1, 2: b/eth1, 3: c/eth1}    # or [1-3], and the cabling is found

# state_dir: /var/lib/lightpath
# api: {listen: "127.0.0.1:7401"}
# min_rate: 50mbit
# idle_timeout: 2s

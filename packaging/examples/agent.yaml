# Copy to /etc/lightpath/agent.yaml. Paths are relative to this file; the commented values are the defaults.
key_file: fabric.key
port: [eth1]

# mode: offload                    # or balance, or stripe
# routed: false
# no_relay: false
# observe: false

# With a circuit switch, add a line such as:
#   controller: [192.0.2.254:7400]

# Copy to /etc/lightpath/campaign.yaml. Paths are relative to this file; the commented values are the defaults.
history: /var/lib/lightpath-campaign/history.db
sites:
  - dtn1.example.org
  - {name: Karlsruhe, host: "192.0.2.7:5202", streams: 4}

# every: 1h
# tests: [throughput, latency]
# keep: forever
# drop: 25%
# loss: 1%

#!/bin/sh
# Stops the services at a removal, which dpkg calls "remove" and rpm 0, but not at an upgrade. Configs and state stay.
set -eu
if { [ "${1-}" = remove ] || [ "${1-}" = 0 ]; } && [ -d /run/systemd/system ]; then
	systemctl disable --now lightpath-agent lightpath-controller lightpath-campaign lightpath-measure || true
fi

#!/bin/sh
# Stops the services at a removal, which dpkg calls "remove" and rpm 0, but not at an upgrade. Configs and state stay.
set -eu
if { [ "${1-}" = remove ] || [ "${1-}" = 0 ]; } && [ -d /run/systemd/system ]; then
	# One at a time, since systemctl stops none if one is missing, as when `make uninstall` meets an older install.
	# postremove.sh reloads.
	for unit in agent controller campaign measure softswitch; do
		systemctl disable --no-reload --now lightpath-$unit || true
	done
fi

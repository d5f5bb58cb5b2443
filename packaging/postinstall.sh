#!/bin/sh
# Makes the units' users. It starts, enables and restarts nothing.
set -eu
if command -v systemd-sysusers >/dev/null; then
	systemd-sysusers lightpath.conf
else
	echo "lightpath: systemd-sysusers is missing, so the users of the services were not made" >&2
fi
if [ -d /run/systemd/system ]; then
	systemctl daemon-reload || true
fi

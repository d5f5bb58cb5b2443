#!/bin/sh
# A program for the exec driver. It makes a circuit switch of this host's spare interfaces, with a Linux bridge for
# each circuit. Its arguments are the interfaces of ports 1, 2 and so on:
#
#   command: [./bridges.sh, eth1, eth2, eth3]
#
# For a patch robot or a wide-area service, replace the three functions.
set -eu
interfaces=$*

interface_of() {
	echo "$interfaces" | awk -v port="$1" '$port == "" { print "there is no port " port > "/dev/stderr"; exit 1 } { print $port }'
}

list() {
	ip -json link show | jq -c '. as $links | {circuits: [
		.[].ifname | . as $bridge | capture("^lp(?<a>[0-9]+)-(?<b>[0-9]+)$") | map_values(tonumber)
		| .half = ([$links[] | select(.master == $bridge)] | length < 2)
	]}'
}

connect() {
	ip link add "lp$1-$2" up type bridge ageing_time 0 mcast_snooping 0
	for port in "$1" "$2"; do
		interface=$(interface_of "$port")
		ip link set "$interface" master "lp$1-$2" up
	done
}

disconnect() {
	ip link delete "lp$1-$2"
}

request=$(cat)
action=$(echo "$request" | jq -r .action)
case $action in
list) list ;;
connect | disconnect)
	echo "$request" | jq -r '.circuits[] | "\(.a) \(.b)"' | while read -r a b; do
		"$action" "$a" "$b"
	done
	;;
*) echo "unknown action $action" >&2 && exit 1 ;;
esac

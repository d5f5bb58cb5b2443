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
	ip -json link show | jq -c --arg ports "$interfaces" '. as $links | "^lp(?<a>[0-9]+)-(?<b>[0-9]+)$" as $ours | {circuits: [
		(.[].ifname | . as $bridge | capture($ours) | map_values(tonumber)
			| .half = ([$links[] | select(.master == $bridge)] | length < 2)),
		# A port in another bridge or a bond is in use.
		(.[] | select(.master and (.master | test($ours) | not)) | .ifname as $name
			| $ports | split(" ") | index([$name]) | values | {a: (. + 1), b: 0})
	]}'
}

connect() {
	ip link add "lp$1-$2" type bridge ageing_time 0 mcast_snooping 0
	ip link set "lp$1-$2" addrgenmode none
	ip link set "lp$1-$2" arp off up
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

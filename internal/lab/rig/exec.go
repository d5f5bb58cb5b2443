package rig

import (
	"encoding/json"
	"fmt"
	"io"
	"os"

	"lightpath/internal/controller/driver"
)

// siteProgram passes its request to a server. A reply that starts with ! is a refusal, and with { a result.
const siteProgram = `exec 3<>"/dev/tcp/127.0.0.1/$1"
cat >&3
while read -r line <&3; do
	case $line in
	'{'*) echo "$line"; exit ;;
	'!'*) echo "$line" >&2; exit 1 ;;
	*) echo "$line" >&2 ;;
	esac
done
kill -KILL $$
`

func (r *Rig) exec() error {
	optics := NewOptics()
	r.Batches = true
	r.order = `"action":"connect"`
	r.chatter = "the robot is warming up\n"
	address, err := r.relayToStandIn(optics, func(conn io.ReadWriter) {
		var request struct {
			Action   string
			Circuits []struct{ A, B int }
		}
		if json.NewDecoder(conn).Decode(&request) != nil {
			return
		}
		for _, c := range request.Circuits {
			for _, fibre := range []driver.Fibre{{From: c.A, To: c.B}, {From: c.B, To: c.A}} {
				if request.Action == "disconnect" {
					optics.disconnect(fibre)
				} else if c.B == Broken || !optics.connect(fibre) {
					_, _ = io.WriteString(conn, "! the arm cannot reach that port\n")
					return
				}
			}
		}
		circuits := []map[string]int{}
		fibres, _ := optics.table()
		for _, c := range driver.Circuits(fibres) {
			circuits = append(circuits, map[string]int{"a": c.A, "b": c.B})
		}
		_ = json.NewEncoder(conn).Encode(map[string]any{"circuits": circuits})
	})
	if err != nil {
		return err
	}

	r.Meddle = func(f driver.Fibre) error {
		optics.connect(f.Reverse())
		return optics.meddle(f)
	}
	r.Config = fmt.Sprintf("driver: exec, command: [bash, robot.sh, %d]", address.Port)
	return os.WriteFile(r.lab.Path("robot.sh"), []byte(siteProgram), 0o600)
}

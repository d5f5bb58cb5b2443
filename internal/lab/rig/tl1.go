package rig

import (
	"bufio"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"

	"lightpath/internal/config"
	"lightpath/internal/controller/driver"
)

const tl1Header = "\r\n\n   STANDIN 26-01-31 12:00:00\r\n"

func tl1Port(n int) string { return fmt.Sprintf("%d.%d.%d", (n-1)/64+1, (n-1)/8%8+1, (n-1)%8+1) }

func tl1Number(port string) (n int) {
	var a, b, c int
	_, _ = fmt.Sscanf(port, "%d.%d.%d", &a, &b, &c)
	return (a-1)*64 + (b-1)*8 + c
}

// Calient gives a new rig a stand-in that speaks TL1, with telnet's echo, and knows only the short form of DLT-CRS.
func (r *Rig) Calient(optics *Optics) error {
	password, err := config.ReadSecret(r.passwordFile())
	if err != nil {
		return err
	}
	device := &calient{optics: optics, password: password, connections: map[string]*crossConnect{}}
	r.OneWay, r.order, r.chatter = true, "ENT-CRS", tl1Header+"** 17 REPT ALM CRS\r\n   \"1.1.1>1.1.2:MJ,LOS;\"\r\n;"
	r.Label, r.Port = tl1Port, func(n int) int { return number(strings.ReplaceAll(tl1Port(n), ".", "")) }
	address, err := r.relayToStandIn(optics, device.serve)
	r.Config = fmt.Sprintf("driver: calient, address: '%v', user: admin, password_file: switch.password", address)
	r.Table, r.Meddle, r.Clear = device.table, device.meddle, device.clear
	return err
}

type calient struct {
	optics   *Optics
	password string

	mu          sync.Mutex
	connections map[string]*crossConnect
}

type crossConnect struct {
	fibres      []driver.Fibre
	group, kind string
	active      bool
}

func (c *calient) serve(conn io.ReadWriter) {
	loggedIn := false
	for lines := bufio.NewScanner(conn); lines.Scan(); {
		fields := append(strings.Split(strings.TrimSuffix(lines.Text(), ";"), ":"), make([]string, 6)...)
		verb, target, tag, parameters := fields[0], fields[2], fields[3], fields[5]
		var rows []string
		denial := "Login Not Active"
		if verb == "ACT-USER" && target == "admin" && parameters == c.password {
			loggedIn, denial = true, ""
		} else if loggedIn {
			rows, denial = c.run(verb, strings.Split(target+",", ","), strings.Split(parameters+",", ","))
		}
		body := "COMPLD\r\n"
		if denial != "" {
			body = "DENY\r\n   IIAC\r\n   /* " + denial + " */\r\n"
		}
		for _, row := range rows {
			body += "   " + strconv.Quote(row) + "\r\n"
		}
		_, _ = io.WriteString(conn, "\xff\xfb\x01"+lines.Text()+tl1Header+"M  "+tag+" "+body+";\r\nagent> ")
	}
}

func (c *calient) run(verb string, ports, parameters []string) (rows []string, denial string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	name := parameters[0]
	switch found := c.connections[name]; {
	case verb == "RTRV-NE":
		return []string{"STANDIN:SERIALNUMBER=C0,SWPACKAGE=stand-in,STATUS=OK,CHASSISTYPE=S320"}, ""
	case verb == "RTRV-PORT":
		for n := 1; n <= size; n++ {
			rows = append(rows, tl1Port(n)+":WX,NONE,NONE:INAS=OOS-NP,INOS=OOS")
		}
	case verb == "RTRV-PORT-SUM":
		return []string{ports[0] + ":ALIAS=NONE,INPWR=" + lit + ",OUTPWR=" + dark}, ""
	case verb == "RTRV-CRS" && name == "ALL":
		for _, name := range slices.Sorted(maps.Keys(c.connections)) {
			rows = append(rows, c.describe(name))
		}
	case verb == "ENT-CRS":
		return nil, c.enter(driver.Fibre{From: tl1Number(ports[0]), To: tl1Number(ports[1])}, parameters[0], parameters[1])
	case found == nil:
		return nil, "Invalid Connection"
	case verb == "RTRV-CRS":
		return []string{c.describe(name)}, ""
	case verb == "ACT-CRS" && !slices.ContainsFunc(found.fibres, func(f driver.Fibre) bool { return f.To == Broken }):
		for _, fibre := range found.fibres {
			found.active = c.optics.connect(fibre)
		}
	case verb == "CANC-CRS" && found.active:
		found.active = false
		for _, fibre := range found.fibres {
			c.optics.disconnect(fibre)
		}
	case verb == "DLT-CRS" && !found.active:
		delete(c.connections, name)
	default:
		return nil, "Invalid State"
	}
	return rows, ""
}

func (c *calient) enter(fibre driver.Fibre, group, kind string) (denial string) {
	name, fibres := tl1Port(fibre.From)+">"+tl1Port(fibre.To), []driver.Fibre{fibre}
	if kind == "2WAY" {
		name, fibres = strings.Replace(name, ">", "-", 1), append(fibres, fibre.Reverse())
	}
	for _, other := range c.connections {
		for _, held := range other.fibres {
			if slices.ContainsFunc(fibres, func(f driver.Fibre) bool { return f.From == held.From || f.To == held.To }) {
				return "Invalid Connection"
			}
		}
	}
	c.connections[name] = &crossConnect{fibres: fibres, group: group, kind: kind}
	return ""
}

func (c *calient) describe(name string) string {
	found, state := c.connections[name], "AS=UMA,OS=RDY"
	if found.active {
		state = "AS=IS,OS=IS"
	}
	return fmt.Sprintf("%s:SRCPORT=%s,DSTPORT=%s,GRPNAME=%s,CONNNAME=%[1]s,CONNTYPE=%[5]s,%s,OC=OK",
		name, tl1Port(found.fibres[0].From), tl1Port(found.fibres[0].To), found.group, found.kind, state)
}

// table counts what is only entered too, since that holds its ports.
func (c *calient) table() (fibres []driver.Fibre, _ error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, found := range c.connections {
		fibres = append(fibres, found.fibres...)
	}
	return fibres, nil
}

func (c *calient) meddle(fibre driver.Fibre) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if denial := c.enter(fibre, "THEIRS", "1WAY"); denial != "" {
		return fmt.Errorf("%v: %s", fibre, denial)
	}
	c.connections[tl1Port(fibre.From)+">"+tl1Port(fibre.To)].active = c.optics.connect(fibre)
	return nil
}

func (c *calient) clear() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	clear(c.connections)
	return c.optics.clear()
}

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

const (
	tl1Header = "\r\n\n   STANDIN 26-01-31 12:00:00\r\n"
	tl1Alarm  = tl1Header + "** 17 REPT ALM CRS\r\n   \"1.1.1>1.1.2:MJ,LOS;\"\r\n;"
	// tl1BlockRows keeps a block below TL1's 4096 bytes.
	tl1BlockRows = 20
)

// dialect is what the public clients of one generation of switches send. A stand-in denies every other form.
type dialect struct {
	label  func(n int) string
	number func(n int) int
	// forms has the target and the parameters of each command, with ENDS and NAME for those of a connection.
	forms map[string]string
	// list is the form of RTRV-CRS that asks for all.
	list string
}

var sSeries = dialect{
	label:  func(n int) string { return fmt.Sprintf("%d.%d.%d", (n-1)/64+1, (n-1)/8%8+1, (n-1)%8+1) },
	number: func(n int) int { return 111 + (n-1)/64*100 + (n-1)/8%8*10 + (n-1)%8 },
	list:   ":ALL",
	forms: map[string]string{
		"ACT-CRS":  "ENDS:NAME,SYSTEM",
		"RTRV-CRS": "ENDS:NAME",
		"CANC-CRS": ":NAME",
		"DLT-CRS":  ":NAME",
	},
}

// diamondWave joins the port names of some older clients to the commands of another.
var diamondWave = dialect{
	label:  func(n int) string { return fmt.Sprintf("10.%d%c.%d", (n-1)/16+1, 'a'+(n-1)/8%2, (n-1)%8+1) },
	number: func(n int) int { return 26015 + n },
	list:   ",:",
	forms: map[string]string{
		"ACT-CRS":  "ENDS:NAME",
		"RTRV-CRS": "ENDS:NAME",
		"CANC-CRS": "ENDS:NAME",
		"DLT-CRS":  "ENDS:,SYSTEM,NAME",
	},
}

// Calient gives a new rig a stand-in for an S320. It speaks TL1, with telnet's echo.
func (r *Rig) Calient(optics *Optics) error { return r.calient(optics, sSeries) }

func (r *Rig) calient(optics *Optics, speaks dialect) error {
	password, err := config.ReadSecret(r.passwordFile())
	if err != nil {
		return err
	}
	device := &calient{
		dialect:     speaks,
		optics:      optics,
		password:    password,
		ports:       map[string]int{},
		connections: map[string]*crossConnect{},
	}

	for n := 1; n <= size; n++ {
		device.ports[speaks.label(n)] = n
	}
	r.OneWay = true
	r.order = "ENT-CRS"
	r.chatter = tl1Alarm
	r.Label = speaks.label
	r.Port = speaks.number
	address, err := r.relayToStandIn(optics, device.serve)
	r.Config = fmt.Sprintf("driver: calient, address: '%v', user: admin, password_file: switch.password", address)
	r.Table = device.table
	r.Meddle = device.meddle
	r.Clear = device.clear
	return err
}

type calient struct {
	dialect
	optics   *Optics
	password string
	ports    map[string]int

	mu          sync.Mutex
	connections map[string]*crossConnect
}

type crossConnect struct {
	name, ends  string
	group, kind string
	fibres      []driver.Fibre
	active      bool
}

func (c *calient) serve(conn io.ReadWriter) {
	loggedIn := false
	for lines := bufio.NewScanner(conn); lines.Scan(); {
		fields := append(strings.Split(strings.TrimSuffix(lines.Text(), ";"), ":"), make([]string, 6)...)
		verb := fields[0]
		target := fields[2]
		tag := fields[3]
		parameters := fields[5]
		var rows []string
		denial := "Login Not Active"
		if verb == "ACT-USER" && target == "admin" && parameters == c.password {
			loggedIn = true
			denial = ""
		} else if loggedIn {
			rows, denial = c.run(verb, target, parameters)
		}
		_, _ = io.WriteString(conn, "\xff\xfb\x01"+lines.Text()+tl1Reply(tag, rows, denial)+"\r\nagent> ")
	}
}

// tl1Reply puts an alarm between the blocks of a long reply, as TL1 allows.
func tl1Reply(tag string, rows []string, denial string) string {
	header := tl1Header + "M  " + tag
	if denial != "" {
		return header + " DENY\r\n   IIAC\r\n   /* " + denial + " */\r\n;"
	}
	var reply strings.Builder
	reply.WriteString(header + " COMPLD\r\n")
	for i, row := range rows {
		if i > 0 && i%tl1BlockRows == 0 {
			reply.WriteString(">" + tl1Alarm + header + " COMPLD\r\n")
		}
		reply.WriteString("   " + strconv.Quote(row) + "\r\n")
	}
	return reply.String() + ";"
}

func (c *calient) run(verb, target, parameters string) (rows []string, denial string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	form := target + ":" + parameters
	switch {
	case verb == "RTRV-NE" && form == ":":
		return []string{"STANDIN:SERIALNUMBER=C0,SWPACKAGE=stand-in,STATUS=OK,CHASSISTYPE=S320"}, ""
	case verb == "RTRV-PORT" && form == "0:":
		for n := 1; n <= size; n++ {
			rows = append(rows, c.label(n)+":WX,NONE,NONE:INAS=OOS-NP,INOS=OOS")
		}
		return rows, ""
	case verb == "RTRV-PORT-SUM" && c.ports[target] != 0:
		return []string{target + ":ALIAS=NONE,INPWR=" + lit + ",OUTPWR=" + dark}, ""
	case verb == "RTRV-CRS" && form == c.list:
		for _, name := range slices.Sorted(maps.Keys(c.connections)) {
			rows = append(rows, c.connections[name].describe())
		}
		return rows, ""
	case verb == "ENT-CRS":
		from, to, _ := strings.Cut(target, ",")
		group, kind, _ := strings.Cut(parameters, ",")
		_, denial = c.enter(driver.Fibre{From: c.ports[from], To: c.ports[to]}, group, kind)
		return nil, denial
	}

	for _, found := range c.connections {
		wanted := strings.ReplaceAll(strings.ReplaceAll(c.forms[verb], "ENDS", found.ends), "NAME", found.name)
		if form == wanted {
			return c.runOn(found, verb)
		}
	}
	return nil, "Invalid Connection"
}

func (c *calient) runOn(found *crossConnect, verb string) (rows []string, denial string) {
	broken := slices.ContainsFunc(found.fibres, func(f driver.Fibre) bool { return f.To == Broken })
	switch {
	case verb == "RTRV-CRS":
		return []string{found.describe()}, ""
	case verb == "ACT-CRS" && !broken:
		for _, fibre := range found.fibres {
			found.active = c.optics.connect(fibre)
		}
	case verb == "CANC-CRS" && found.active:
		found.active = false
		for _, fibre := range found.fibres {
			c.optics.disconnect(fibre)
		}
	case verb == "DLT-CRS" && !found.active:
		delete(c.connections, found.name)
	default:
		return nil, "Invalid State"
	}
	return nil, ""
}

func (c *calient) enter(fibre driver.Fibre, group, kind string) (_ *crossConnect, denial string) {
	if fibre.From == 0 || fibre.To == 0 {
		return nil, "Invalid Port"
	}
	from := c.label(fibre.From)
	to := c.label(fibre.To)
	entered := &crossConnect{name: from + ">" + to, ends: from + "," + to, group: group, kind: kind}
	entered.fibres = []driver.Fibre{fibre}
	if kind == "2WAY" {
		entered.name = from + "-" + to
		entered.fibres = append(entered.fibres, fibre.Reverse())
	}
	for _, other := range c.connections {
		for _, held := range other.fibres {
			clashes := func(f driver.Fibre) bool { return f.From == held.From || f.To == held.To }
			if slices.ContainsFunc(entered.fibres, clashes) {
				return nil, "Invalid Connection"
			}
		}
	}
	c.connections[entered.name] = entered
	return entered, ""
}

func (x *crossConnect) describe() string {
	state := "AS=UMA,OS=RDY"
	if x.active {
		state = "AS=IS,OS=IS"
	}
	from, to, _ := strings.Cut(x.ends, ",")
	return fmt.Sprintf("%s:SRCPORT=%s,DSTPORT=%s,GRPNAME=%s,CONNNAME=%[1]s,CONNTYPE=%[5]s,%s,OC=OK",
		x.name, from, to, x.group, x.kind, state)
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
	entered, denial := c.enter(fibre, "THEIRS", "1WAY")
	if denial != "" {
		return fmt.Errorf("%v: %s", fibre, denial)
	}
	entered.active = c.optics.connect(fibre)
	return nil
}

func (c *calient) clear() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	clear(c.connections)
	return c.optics.clear()
}

package polatis

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"lightpath/internal/controller/driver"
	"lightpath/internal/controller/driver/netconf"
)

const (
	namespace = "http://www.polatis.com/yang/optical-switch"
	// pairRevision is the revision of the model that renamed its list from pairs to pair, and added port-config.
	pairRevision = "2017-08-04"
)

var (
	modelSizePattern = regexp.MustCompile(`(\d{1,5})x(\d{1,5})`)
	revisionPattern  = regexp.MustCompile(`^` + regexp.QuoteMeta(namespace) + `\?.*revision=([\d-]+)`)
)

// NETCONF is a driver.Device, a driver.Meter and a driver.Inspector.
type NETCONF struct {
	session *netconf.Session
	offset  int
}

// NewNETCONF returns a device on a session. With an egress offset of zero, it asks the switch.
func NewNETCONF(session *netconf.Session, egressOffset int) *NETCONF {
	return &NETCONF{session, egressOffset}
}

type pair struct {
	Ingress uint16 `xml:"ingress"`
	Egress  uint16 `xml:"egress"`
}

type portStatus struct {
	Port      int    `xml:"port-id"`
	Status    string `xml:"status"`
	OldStatus string `xml:"port-status"`
}

// data is the part of Polatis's model that is read.
type data struct {
	Pair    []pair `xml:"cross-connects>pair"`
	OldPair []pair `xml:"cross-connects>pairs"`
	Model   string `xml:"product-information>model-name"`
	Version string `xml:"product-information>software-version"`
	Meters  []struct {
		Port  int      `xml:"port-id"`
		Power *float64 `xml:"power"`
	} `xml:"opm-power>port"`
	Ports    []portStatus `xml:"port-config>port"`
	OldPorts []portStatus `xml:"ports>port"`
}

func (n *NETCONF) get(ctx context.Context, container, selection string) (found data, refusal string, _ error) {
	var reply struct {
		Data *data `xml:"data"`
	}
	const query = `<get><filter type="subtree"><%s xmlns="%s">%s</%[1]s></filter></get>`
	refusal, err := n.session.Call(ctx, fmt.Sprintf(query, container, namespace, selection), &reply)
	if refusal != "" || err != nil {
		return data{}, refusal, err
	}
	if reply.Data == nil {
		return data{}, "", errors.New("its reply has no data element")
	}
	return *reply.Data, "", nil
}

// Identify implements driver.Device.
func (n *NETCONF) Identify(ctx context.Context) (driver.Identity, error) {
	found, _, err := n.get(ctx, "product-information", "")
	if err != nil {
		return driver.Identity{}, err
	}
	if found.Model == "" && !strings.Contains(strings.Join(n.session.Capabilities, " "), namespace) {
		return driver.Identity{}, errors.New("it speaks NETCONF, but does not look like a Polatis switch; check `address`")
	}
	model := n.session.Quote(found.Model + " " + found.Version)
	size := modelSizePattern.FindStringSubmatch(found.Model)
	if size != nil {
		return identify(model, numbers(size[1])[0], numbers(size[2])[0], n.offset)
	}
	return identify(model, 0, 0, n.offset)
}

// List implements driver.Device.
func (n *NETCONF) List(ctx context.Context) (entries []driver.Entry, _ error) {
	found, refusal, err := n.get(ctx, "cross-connects", "")
	if refusal != "" {
		return nil, errors.New("it would not list its connections: " + refusal)
	}
	for _, p := range append(found.Pair, found.OldPair...) {
		entries = append(entries, driver.Entry{Fibre: driver.Fibre{From: int(p.Ingress), To: int(p.Egress)}})
	}
	return entries, err
}

// Connect implements driver.Device. Unlike a merge, a create fails on an ingress that has been taken meanwhile.
func (n *NETCONF) Connect(ctx context.Context, fibres []driver.Fibre) (string, error) {
	return n.edit(ctx, "create", fibres)
}

// Disconnect implements driver.Device.
func (n *NETCONF) Disconnect(ctx context.Context, fibres []driver.Fibre) (string, error) {
	return n.edit(ctx, "delete", fibres)
}

func (n *NETCONF) edit(ctx context.Context, operation string, fibres []driver.Fibre) (string, error) {
	list := "pair"
	if n.hasOldModel() {
		list = "pairs"
	}
	var pairs strings.Builder
	for _, fibre := range fibres {
		egress := ""
		if operation == "create" {
			egress = fmt.Sprintf("<egress>%d</egress>", fibre.To)
		}
		const item = `<%s nc:operation="%s"><ingress>%d</ingress>%s</%[1]s>`
		fmt.Fprintf(&pairs, item, list, operation, fibre.From, egress)
	}
	const edit = `<edit-config><target><running/></target><config>` +
		`<cross-connects xmlns="%s">%s</cross-connects></config></edit-config>`
	return n.session.Call(ctx, fmt.Sprintf(edit, namespace, pairs.String()), &struct{}{})
}

// Power implements driver.Meter.
func (n *NETCONF) Power(ctx context.Context, fibre driver.Fibre) (power driver.Power, _ error) {
	const ends = "<port><port-id>%d</port-id></port><port><port-id>%d</port-id></port>"
	found, _, err := n.get(ctx, "opm-power", fmt.Sprintf(ends, fibre.From, fibre.To))
	for _, meter := range found.Meters {
		switch {
		case meter.Power == nil || !driver.IsPower(*meter.Power):
		case meter.Port == fibre.From:
			power.In = meter.Power
		case meter.Port == fibre.To:
			power.Out = meter.Power
		}
	}
	return power, err
}

// States implements driver.Inspector. It asks only for the ports in a bad state, since a switch may have a thousand.
func (n *NETCONF) States(ctx context.Context) (map[int]string, error) {
	container := "port-config"
	filter := "<port><status>%s</status><port-id/></port>"
	if n.hasOldModel() {
		container = "ports"
		filter = "<port><port-status>PO_%s</port-status><port-id/></port>"
	}
	found, refusal, err := n.get(ctx, container, fmt.Sprintf(filter, "DISABLED")+fmt.Sprintf(filter, "FAILED"))
	if err != nil {
		return nil, err
	}
	if refusal != "" {
		return nil, errors.New("it refused to list its ports' states: " + refusal)
	}
	states := map[int]string{}
	for _, port := range append(found.Ports, found.OldPorts...) {
		switch strings.TrimSpace(port.Status + port.OldStatus) {
		case "DISABLED", "PO_DISABLED":
			states[port.Port] = driver.Disabled
		case "FAILED", "PO_FAILED":
			states[port.Port] = driver.Failed
		}
	}
	return states, nil
}

func (n *NETCONF) hasOldModel() bool {
	return slices.ContainsFunc(n.session.Capabilities, func(capability string) bool {
		match := revisionPattern.FindStringSubmatch(capability)
		return match != nil && match[1] < pairRevision
	})
}

// Close implements driver.Device.
func (n *NETCONF) Close() { n.session.Close() }

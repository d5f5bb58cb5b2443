package polatis

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"lightpath/internal/controller/driver"
	"lightpath/internal/controller/driver/netconf"
)

const (
	namespace = "http://www.polatis.com/yang/optical-switch"
	// pairRevision is the revision of the model that renamed its list from pairs to pair.
	pairRevision = "2017-08-04"
)

var (
	modelSizePattern = regexp.MustCompile(`(\d{1,5})x(\d{1,5})`)
	revisionPattern  = regexp.MustCompile(`^` + regexp.QuoteMeta(namespace) + `\?.*revision=([\d-]+)`)
)

// NETCONF is a driver.Device and a driver.Meter.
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
}

func (n *NETCONF) get(ctx context.Context, container, selection string) (found data, refusal string, _ error) {
	var reply struct {
		Data *data `xml:"data"`
	}
	query := fmt.Sprintf(`<get><filter type="subtree"><%s xmlns="%s">%s</%[1]s></filter></get>`, container, namespace, selection)
	refusal, err := n.session.Call(ctx, query, &reply)
	if refusal != "" || err != nil {
		return data{}, refusal, err
	} else if reply.Data == nil {
		return data{}, "", errors.New("its reply has no data element")
	}
	return *reply.Data, "", nil
}

// Identify implements driver.Device.
func (n *NETCONF) Identify(ctx context.Context) (driver.Identity, error) {
	found, _, err := n.get(ctx, "product-information", "")
	if err != nil {
		return driver.Identity{}, err
	} else if found.Model == "" && !strings.Contains(strings.Join(n.session.Capabilities, " "), namespace) {
		return driver.Identity{}, errors.New("it speaks NETCONF, and shows no sign of Polatis's model; check `address`")
	}
	model := n.session.Quote(found.Model + " " + found.Version)
	if size := modelSizePattern.FindStringSubmatch(found.Model); size != nil {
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
	for _, capability := range n.session.Capabilities {
		if match := revisionPattern.FindStringSubmatch(capability); match != nil && match[1] < pairRevision {
			list = "pairs"
		}
	}
	var pairs strings.Builder
	for _, fibre := range fibres {
		egress := ""
		if operation == "create" {
			egress = fmt.Sprintf("<egress>%d</egress>", fibre.To)
		}
		fmt.Fprintf(&pairs, `<%s nc:operation="%s"><ingress>%d</ingress>%s</%[1]s>`, list, operation, fibre.From, egress)
	}
	const edit = `<edit-config><target><running/></target><config><cross-connects xmlns="%s">%s</cross-connects></config></edit-config>`
	return n.session.Call(ctx, fmt.Sprintf(edit, namespace, pairs.String()), &struct{}{})
}

// Power implements driver.Meter.
func (n *NETCONF) Power(ctx context.Context, fibre driver.Fibre) (power driver.Power, _ error) {
	found, _, err := n.get(ctx, "opm-power", fmt.Sprintf("<port><port-id>%d</port-id></port><port><port-id>%d</port-id></port>", fibre.From, fibre.To))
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

// Close implements driver.Device.
func (n *NETCONF) Close() { n.session.Close() }

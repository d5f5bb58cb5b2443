package controller

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"lightpath/internal/controller/circuits"
	"lightpath/internal/controller/driver"
	"lightpath/internal/fabric"
)

// Ports holds a switch's ports as they are written, each with what is plugged into it unless trials are to find that.
type Ports map[string]fabric.HostPort

var rangePattern = regexp.MustCompile(`^(\d{1,5}) ?- ?(\d{1,5})$`)

// Set adds an item of the list form: 1, 1-32 or 1=a/eth1.
func (p *Ports) Set(text string) (err error) {
	label, written, named := strings.Cut(text, "=")
	var end fabric.HostPort
	if named {
		end, err = fabric.ParseHostPort(strings.TrimSpace(written))
		if err != nil {
			return err
		}
	}
	labels := []string{strings.TrimSpace(label)}
	bounds := rangePattern.FindStringSubmatch(text)
	if bounds != nil {
		first, _ := strconv.Atoi(bounds[1])
		last, _ := strconv.Atoi(bounds[2])
		for labels = nil; first <= last; first++ {
			labels = append(labels, strconv.Itoa(first))
		}
	}
	if len(labels) == 0 || strings.ContainsAny(labels[0], ", ") {
		return fmt.Errorf("%q is neither a port nor a range; write a list like [1, 2, 9-16]", text)
	}
	if *p == nil {
		*p = Ports{}
	}
	for _, label := range labels {
		_, twice := (*p)[label]
		if twice {
			return fmt.Errorf("port %s is given twice; remove one", label)
		}
		(*p)[label] = end
	}
	return nil
}

func (sw *SwitchConfig) parsePorts(in section) error {
	sw.ports = map[int]circuits.Plug{}
	for _, text := range slices.Sorted(maps.Keys(sw.Ports)) {
		number, err := sw.kind.port(text)
		_, twice := sw.ports[number]
		if twice {
			err = fmt.Errorf("port %d is given twice; remove one", number)
		} else if sw.NoTrials && sw.Ports[text] == (fabric.HostPort{}) {
			err = fmt.Errorf("only trials could find who is on port %s; name its host, or remove `no_trials`", text)
		}
		if err != nil {
			return in.blame("ports."+text, "%w", err)
		}
		sw.ports[number] = circuits.Plug{Label: text, Written: sw.Ports[text]}
	}
	if len(sw.ports) < 2 {
		return in.blame("ports", "a switch needs at least two `ports`; write them like [1, 2] or {1: a/eth1, 2: b/eth1}")
	}
	for _, text := range sw.NoAgent {
		number, err := sw.kind.port(text)
		plug := sw.ports[number]
		if err != nil || plug.Written == (fabric.HostPort{}) {
			return in.blame("no_agent", "no_agent: port %s has no name; give it one in `ports`, like %[1]s: nas/ib0", text)
		}
		plug.NoAgent = true
		sw.ports[number] = plug
	}
	return nil
}

func (sw *SwitchConfig) parseFibres(in section) error {
	sw.fibres = map[int]driver.Pair{}
	for _, text := range slices.Sorted(maps.Keys(sw.Fibres)) {
		pair := sw.Fibres[text]
		number, badPort := sw.kind.port(text)
		ingress, badIngress := sw.kind.port(pair.Ingress)
		egress, badEgress := sw.kind.port(pair.Egress)
		err := cmp.Or(badPort, badIngress, badEgress)
		_, listed := sw.ports[number]
		if badPort == nil && !listed {
			err = fmt.Errorf("port %s is not among the `ports`; add it there, or remove it here", text)
		} else if pair.Ingress == "" || pair.Egress == "" {
			err = errors.New("a port has two fibres; write them like {ingress: 1, egress: 33}")
		}
		if err != nil {
			return in.blame("fibres."+text, "fibres: %w", err)
		}
		sw.fibres[number] = driver.Pair{Ingress: ingress, Egress: egress}
	}
	return nil
}

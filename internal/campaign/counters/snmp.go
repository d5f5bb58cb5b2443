package counters

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/gosnmp/gosnmp"
)

// From SNMPv2-MIB and IF-MIB.
const (
	sysUpTime                  = ".1.3.6.1.2.1.1.3.0"
	ifName                     = ".1.3.6.1.2.1.31.1.1.1.1"
	ifHCInOctets               = ".1.3.6.1.2.1.31.1.1.1.6"
	ifHCOutOctets              = ".1.3.6.1.2.1.31.1.1.1.10"
	ifCounterDiscontinuityTime = ".1.3.6.1.2.1.31.1.1.1.19"
)

// poller reads one switch.
type poller struct {
	Switch
	community, authPassword, privacyPassword string

	mu sync.Mutex
	// indexes gives each ifName its ifIndex. It is nil when it must be read again, since a restart may renumber the ports.
	indexes map[string]int
}

// dial starts afresh each time, so that v3 learns the engine's new clock after a restart.
func (p *poller) dial(ctx context.Context) (*gosnmp.GoSNMP, error) {
	client := &gosnmp.GoSNMP{
		Target: p.target.Host, Port: p.target.Port, Version: gosnmp.Version2c, Community: p.community,
		Context: ctx, Timeout: time.Second, Retries: 1, MaxRepetitions: 20,
	}
	if p.User != "" {
		user := &gosnmp.UsmSecurityParameters{
			UserName:                 p.User,
			AuthenticationProtocol:   authProtocols[p.Auth],
			AuthenticationPassphrase: p.authPassword,
			PrivacyProtocol:          gosnmp.NoPriv,
		}
		client.Version = gosnmp.Version3
		client.SecurityModel = gosnmp.UserSecurityModel
		client.MsgFlags = gosnmp.AuthNoPriv
		client.SecurityParameters = user
		client.ContextName = p.Context
		if p.privacyPassword != "" {
			client.MsgFlags = gosnmp.AuthPriv
			user.PrivacyProtocol = privacyProtocols[p.Privacy]
			user.PrivacyPassphrase = p.privacyPassword
		}
	}
	return client, client.Connect()
}

// silence is trouble with the whole switch, after which its other ports are not tried.
type silence struct{ error }

func (p *poller) read(ctx context.Context) (readings []Reading) {
	p.mu.Lock()
	defer p.mu.Unlock()
	client, err := p.dial(ctx)
	if err == nil {
		defer client.Close()
		err = p.listPorts(client)
	}

	for _, port := range p.Ports {
		var reading Reading
		if err == nil {
			reading = p.readPort(client, port)
		}
		silent, is := errors.AsType[silence](reading.Err)
		if is {
			err = silent.error
		}
		if err != nil {
			reading.Err = fmt.Errorf(
				"SNMP failed: %w; check the address, the community or the user and passwords, and the switch's access list", err)
		}
		reading.At = time.Now()
		readings = append(readings, reading)
	}
	if slices.ContainsFunc(readings, func(r Reading) bool { return r.Err != nil }) {
		p.indexes = nil
	}
	return readings
}

func (p *poller) listPorts(client *gosnmp.GoSNMP) error {
	const mostPorts = 100_000
	if p.indexes != nil {
		return nil
	}
	p.indexes = map[string]int{}
	return client.BulkWalk(ifName, func(entry gosnmp.SnmpPDU) error {
		name, _ := entry.Value.([]byte)
		index, err := strconv.Atoi(strings.TrimPrefix(entry.Name, ifName+"."))
		p.indexes[string(name)] = index
		if len(p.indexes) > mostPorts {
			return errors.New("the switch's list of ports never ends")
		}
		return err
	})
}

func (p *poller) readPort(client *gosnmp.GoSNMP, port string) Reading {
	index, byName := p.indexes[port]
	if !byName {
		var err error
		index, err = strconv.Atoi(port)
		if err != nil || index < 1 {
			return Reading{
				Err: fmt.Errorf("the switch has no port of this name; give an ifIndex, or an ifName such as %q", p.someNames()),
			}
		}
	}

	row := fmt.Sprint(".", index)
	asked := []string{sysUpTime, ifName + row, ifHCInOctets + row, ifHCOutOctets + row, ifCounterDiscontinuityTime + row}
	reply, err := client.Get(asked)
	if err != nil {
		return Reading{Err: silence{err}}
	}
	if reply.Error != gosnmp.NoError || len(reply.Variables) != len(asked) {
		return Reading{Err: silence{fmt.Errorf("the switch answered %v", reply.Error)}}
	}

	values := reply.Variables
	number := func(i int) uint64 { return gosnmp.ToBigInt(values[i].Value).Uint64() }
	name, _ := values[1].Value.([]byte)
	if byName && string(name) != port {
		return Reading{Err: errors.New("the switch has renumbered its ports")}
	}
	if values[2].Type != gosnmp.Counter64 || values[3].Type != gosnmp.Counter64 {
		const remedy = "check the port, and that the SNMP view has ifXTable"
		return Reading{Err: errors.New("the switch shows no 64-bit counters for this port; " + remedy)}
	}
	return Reading{Uptime: number(0), In: number(2), Out: number(3), Epoch: number(4)<<32 | uint64(index)}
}

func (p *poller) someNames() (names []string) {
	for name := range p.indexes {
		names = append(names, name)
	}
	slices.SortFunc(names, func(a, b string) int { return p.indexes[a] - p.indexes[b] })
	return names[:min(len(names), 6)]
}

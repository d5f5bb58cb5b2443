package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"lightpath/internal/fabric"
	"lightpath/internal/lab"
)

func withGuests(kind lab.GuestKind) option {
	return func(o *lab.Options) {
		o.Guests = 1
		o.GuestKind = kind
	}
}

func guests(b *bench) error {
	for _, part := range []struct {
		name string
		run  func() error
	}{{"rates", b.guestRates}, {"pauses", b.guestPauses}, {"churn", b.guestChurn}} {
		if !b.only.MatchString(part.name) {
			continue
		}
		err := errors.Join(part.run(), b.closeLabs())
		if err != nil {
			return err
		}
	}
	return nil
}

func (b *bench) guestRates() error {
	const column, hosts, overlay = "Lightpath", "Host to host", "Inside VXLAN"
	slowLAN := func(o *lab.Options) { o.Primary.Rate = 100 * fabric.Mbit }
	rates := b.table("Mb/s, with a LAN of 100 Mb/s and a cable of 1 Gb/s", 0)
	var rows []string
	var turns []func() error
	add := func(l *lab.Lab, row string, route lab.Route) {
		rows = append(rows, row)
		turns = append(turns, func() error {
			got, err := b.steady(l, route)
			rates.add(row, column, megabitsOf(got...))
			return err
		})
	}
	plain, err := b.build(cable, slowLAN)
	if err != nil {
		return err
	}

	add(plain, hosts, lab.Route{From: "a", To: "b"})
	for _, kind := range []lab.GuestKind{lab.Bridged, lab.Macvlan, lab.Routed} {
		l, err := b.build(cable, slowLAN, withGuests(kind))
		if err != nil {
			return err
		}
		add(l, fmt.Sprintf("Guest to guest, %s", kind), lab.Route{From: "a-1", To: "b-1"})
		if kind == lab.Bridged {
			add(l, "Guest to host", lab.Route{From: "a-1", To: "b"})
			add(l, "Host to guest", lab.Route{From: "a", To: "b-1"})
		}
	}

	for i, host := range plain.HostNames() {
		err = cmp.Or(err, b.sh(plain, host, `ip link add overlay up type vxlan id 7 dstport 4789 dev eth0 remote 198.18.0.%d
			ip address add 198.19.0.%d/24 dev overlay`, 2-i, 1+i))
	}
	add(plain, overlay, lab.Route{From: "a", To: "b", Addr: netip.MustParseAddr("198.19.0.2")})
	err = cmp.Or(err, interleave(b.runs, turns...))
	if err != nil {
		return err
	}
	for _, row := range rows[1:] {
		b.atLeast(0.97, rates.median(row, column)/rates.median(hosts, column), "%s, against host to host", row)
	}
	return nil
}

// guestPauses builds a lab for each try, since a router that has failed over stays so.
func (b *bench) guestPauses() error {
	type change func(*lab.Lab) (route lab.Route, happen func() error, err error)
	migration := func(from, to string) change {
		return func(l *lab.Lab) (lab.Route, func() error, error) {
			return lab.Route{From: from, To: to}, func() error { return l.Migrate("b-1", "b", "c") }, l.AddGuests(1, lab.Bridged)
		}
	}
	failover := func(virtualMAC bool) change {
		return func(l *lab.Lab) (lab.Route, func() error, error) {
			failOver, err := l.FloatingRouter(b.ctx, virtualMAC)
			return lab.BehindRouters, func() error {
				failOver()
				return nil
			}, err
		}
	}
	gaps := b.table("Longest wait between two reads, ms", 0)
	for _, test := range []struct {
		row     string
		prepare change
	}{
		{"The receiver migrates", migration("a-1", "b-1")}, {"The sender migrates", migration("b-1", "a-1")},
		{"A router's address fails over", failover(false)}, {"So does its virtual MAC", failover(true)},
	} {
		turn := func(column string, options ...option) func() error {
			return func() error {
				l, err := b.build(append(options, func(o *lab.Options) { o.Wiring = lab.SecondSwitch })...)
				if err != nil {
					return err
				}
				route, happen, err := test.prepare(l)
				if err != nil {
					return err
				}
				gap, err := b.pauseOf(l, route, column != noHelp, happen)
				gaps.add(test.row, column, milliseconds(gap))
				return errors.Join(err, b.closeLabs())
			}
		}
		err := interleave(b.runs, turn(noHelp, noAgents), turn("Lightpath"))
		if err != nil {
			return err
		}
		b.atMost(500, gaps.median(test.row, "Lightpath")-gaps.median(test.row, noHelp),
			"%s: ms more than on the LAN alone", test.row)
	}
	return nil
}

func (b *bench) pauseOf(l *lab.Lab, route lab.Route, moved bool, happen func() error) (time.Duration, error) {
	transfer, err := l.StartTransfer(b.ctx, route)
	if err != nil {
		return 0, err
	}
	b.sleep(time.Second)
	share, err := l.ShareMoved(route.From[:1], func() { b.sleep(200 * time.Millisecond) })
	if moved && share < 0.9 {
		flows, _ := l.Run(b.ctx, route.From[:1], "lightpath", "flows")
		err = cmp.Or(err, fmt.Errorf("only %v of the transfer had moved:\n%s", share, flows))
	}
	transfer.LongestGap()
	err = cmp.Or(err, happen())
	b.sleep(2 * time.Second)
	return transfer.LongestGap(), cmp.Or(err, transfer.Finish())
}

func (b *bench) guestChurn() error {
	const count, perSecond, length = 500, 50, 30 * time.Second
	l, err := b.build(cable, withGuests(lab.Bridged), func(o *lab.Options) {
		o.Primary.Rate = 100 * fabric.Mbit
		o.Ports[0].Rate = 200 * fabric.Mbit
	})
	if err != nil {
		return err
	}

	crowds := map[string]*lab.Crowd{}
	for host, other := range map[string]string{"a": "b", "b": "a"} {
		crowds[host], err = l.AddCrowd(host, other, count)
		if err != nil {
			return err
		}
	}

	transfer, err := l.StartTransfer(b.ctx, lab.Route{From: "a-1", To: "b-1"})
	if err != nil {
		return err
	}
	// A lease that lapses sends data over the LAN.
	err = cmp.Or(b.awaitMoved(l),
		b.sh(l, lab.Network, `nft 'add table bridge t; add chain bridge t c { type filter hook forward priority 0; }
		add rule bridge t c ip protocol tcp ip length > 200 counter'`))
	if err != nil {
		return err
	}

	ctx, cancel := context.WithTimeout(b.ctx, length)
	defer cancel()
	usage := b.table(fmt.Sprintf("%d guests on each host, and one transfer", count), 2)
	var churning errgroup.Group
	rows := make(chan func(), len(crowds))
	for host, crowd := range crowds {
		churning.Go(func() error {
			pid := l.Daemon(host).PID()
			started := time.Now()
			before := cpuTime(pid)
			replaced, err := crowd.Churn(ctx, perSecond)
			seconds := time.Since(started).Seconds()
			used := cpuTime(pid) - before
			status, failed := l.AgentStatus(b.ctx, host)
			rows <- func() {
				row := "Agent of " + host
				percent := 100 * used.Seconds() / seconds
				megabytes := residentBytes(pid) / 1e6
				usage.add(row, "Replaced a second", float64(replaced)/seconds)
				usage.add(row, "Guests known", float64(len(status.Guests)))
				usage.add(row, "% of a core", percent)
				usage.add(row, "Resident, MB", megabytes)
				b.atMost(3, percent, "%s, under churn: %% of a core", row)
				b.atMost(60, megabytes, "%s, under churn: resident, MB", row)
			}
			return cmp.Or(err, failed)
		})
	}

	err = churning.Wait()
	for range crowds {
		(<-rows)()
	}
	rules, failed := l.Run(b.ctx, lab.Network, "nft", "list", "ruleset")
	counted := regexp.MustCompile(`packets (\d+)`).FindStringSubmatch(rules)
	if counted == nil {
		return cmp.Or(err, failed, errors.New("the LAN has no counter"))
	}
	packets, _ := strconv.Atoi(counted[1])
	b.atMost(0, float64(packets), "Packets of the transfer that fell back to the LAN")
	return errors.Join(err, transfer.Finish())
}

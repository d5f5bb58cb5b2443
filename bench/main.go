// Command bench measures Lightpath beside what a user would pick instead, and writes bench/results.*.
// It needs root and a machine that does nothing else.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"regexp"
	"slices"
	"syscall"
	"time"

	"lightpath/internal/lab/stock"
)

type suite struct {
	name, about string
	run         func(*bench) error
}

var suites = []suite{
	{"accelerator", "the Accelerator's experiment, and the time to reach a new circuit", accelerator},
	{"turns", "transfers to two peers in turn, through one port", turns},
	{"links", "one peer over two links, beside the LAN alone, a static route and MPTCP", links},
	{"objects", "short transfers, a connection each, beside the LAN alone and a static route", objects},
	{"aggregate", "many modest flows to one peer, and pings beside them", aggregate},
	{"processor", "links so fast that the processor is the limit, beside a static route", processor},
	{"witnesses", "rsync of a tree and HTTP objects, beside the LAN alone and a static route", witnesses},
	{"nfs", "NFS with nconnect under Debian's kernel, beside the LAN alone and a static route", nfs},
	{"nics", "moved against unmoved transfers on emulated NICs, under Debian's kernel", nics},
	{"capacity", "ports that several flows, hosts or other traffic share", capacity},
	{"ring", "rings of four and eight, beside FRR and the optimum", ring},
	{"relay", "what a relay forwards for each core, beside the kernel's IP forwarding", relay},
	{"detour", "going round a cut or a dead relay, and using a new cable, beside FRR", detour},
	{"scale", "meshes of up to 64 real agents and 1,000 simulated ones", scale},
	{"duplex", "both directions at once", duplex},
	{"latency", "pings beside bulk, in each mode and with headroom", smallFlows},
	{"programs", "rsync, curl and MPI", programs},
	{"faults", "the longest pause of a transfer under each fault, and planned teardown", pauses},
	{"cut", "the pause on a silent cut, beside MPTCP's", silentCut},
	{"bystanders", "traffic that is not moved", bystanders},
	{"cost", "the egress program's time, and the agent's CPU and memory", cost},
	{"classes", "scavengers and reservations on a shared link", classes},
	{"gateways", "two sites through two gateways", gateways},
	{"guests", "guests, containers and pods: their rates, their migration, and many that come and go", guests},
	{"drivers", "the controller's own share of a set-up, and large batches, with each network driver", drivers},
	{"scheduler", "the time and the quality of one decision", scheduler},
	{"crowd", "a controller with 1,000 scripted agents, and one with 50 real ones", crowd},
	{"failover", "the loss of the leading controller", failover},
	{"etcd", "bookings while one of etcd's three members is silent", silentMember},
	{"cabling", "finding the cabling of 32 hosts", cabling},
	{"badcable", "how soon the controller names a bad cable, and sees its repair", badCable},
	{"marks", "how soon another host sees a bad cable of a ring, and its repair", marks},
	{"gain", "the time saved that `history` estimates, beside paused runs", gain},
	{"page", "how soon a change shows on the web page", page},
	{"simulator", "the simulator beside the lab", simulator},
	{"workloads", "what the simulator finds for public workloads; it needs -workloads", workloads},
	{"measure", "our client and server beside iperf3, and their readings on known links", measure},
	{"verdicts", "true causes against verdicts, in seeded cases", verdicts},
	{"tuning", "Karlsruhe's path before and after tuning, and `why` on a crowded host", tuning},
	{"campaign", "a campaign to 25 sites, one of which is slowed", campaign},
	{"charting", "the report on one and ten years of results", charting},
}

// slowSuites run each case three times by default. The others run five, unless they have a limit of their own.
var slowSuites = []string{
	"badcable", "duplex", "faults", "gain", "guests", "marks", "nfs", "nics", "processor", "relay", "witnesses",
}

func (s suite) defaultRuns() int {
	if slices.Contains(slowSuites, s.name) {
		return 3
	}
	return 5
}

func main() {
	b := &bench{}
	flag.StringVar(&b.binary, "binary", "bin/lightpath", "the program to measure")
	flag.IntVar(&b.runs, "runs", 0, "how often each case is run (default 5, or 3 in slow suites)")
	flag.DurationVar(&b.runTime, "time", 4*time.Second, "how long each transfer runs, in whole seconds")
	flag.StringVar(&b.workloads, "workloads",
		"", "the `directory` with the public workloads that bench/results.md names")
	only := flag.String("only", "", "run only the cases that match this `pattern`, and write nothing")
	root := flag.String("root", ".", "the checkout's `directory`, where the results and the chart go")
	flag.Usage = func() {
		fmt.Fprintln(os.Stderr, "usage: bench [flags] [suite...]")
		flag.PrintDefaults()
		for _, s := range suites {
			fmt.Fprintf(os.Stderr, "%-12s %s\n", s.name, s.about)
		}
	}
	flag.Parse()
	err := b.runAll(flag.Args(), *only, *root)
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func (b *bench) runAll(names []string, only, root string) (err error) {
	for _, name := range names {
		if !slices.ContainsFunc(suites, func(s suite) bool { return s.name == name }) {
			return fmt.Errorf("there is no suite %q; -h lists them", name)
		}
	}
	b.only, err = regexp.Compile(only)
	if err != nil {
		return err
	}
	b.binary, err = filepath.Abs(b.binary)
	if err != nil {
		return err
	}
	var stop context.CancelFunc
	b.ctx, stop = signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if !stock.InGuest() {
		letSleep, err := keepCoresAwake()
		defer letSleep()
		if err != nil {
			return fmt.Errorf("keeping the cores awake: %w", err)
		}
	}
	askedRuns := b.runs
	for _, s := range suites {
		if !slices.Contains(names, s.name) && (len(names) > 0 || (s.name == "workloads" && b.workloads == "")) {
			continue
		}
		fmt.Fprintf(os.Stderr, "%s: %s\n", s.name, s.about)
		b.runs = cmp.Or(askedRuns, s.defaultRuns())
		b.result = &Result{}
		stolen := stolenTime()
		started := time.Now()
		err := errors.Join(s.run(b), b.closeLabs())
		if err != nil {
			return fmt.Errorf("%s: %w", s.name, err)
		}
		b.result.Machine = machine((stolenTime() - stolen).Seconds() / time.Since(started).Seconds())
		fmt.Println(b.result.markdown())
		if only == "" {
			err := publish(root, s.name, b.result)
			if err != nil {
				return err
			}
		}
	}
	return nil
}

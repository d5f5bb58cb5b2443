package e2e

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"lightpath/internal/controller/api"
	"lightpath/internal/controller/calendar"
	"lightpath/internal/daemon"
	"lightpath/internal/health"
	"lightpath/internal/lab"
)

// operators book through both controllers at once, and remember what they were promised.
type operators struct {
	*testbed
	slots atomic.Int64

	mu sync.Mutex
	// kept holds the notes of the confirmed bookings, by number, and removed those whose removal was confirmed.
	kept      map[int]string
	removed   []int
	confirmed int
}

func (o *operators) call(node, method, route string, argument, result any) error {
	client, err := daemon.Connect(daemon.Controller, o.Path(node))
	if err != nil {
		return err
	}
	return client.Call(o.t.Context(), method, route, argument, result)
}

// work makes a booking, removes an old one, and changes the pins, so that the switch gets orders all the time.
func (o *operators) work(node string) {
	slot := o.slots.Add(1)
	start := time.Now().Add(24*time.Hour + time.Duration(slot)*time.Minute)
	request := api.NewBooking{Between: []string{"e", "f"}, Start: start, Length: 1, Note: fmt.Sprint(node, slot)}
	var made calendar.BookingStatus
	if o.call(node, http.MethodPost, api.BookingsRoute, request, &made) != nil {
		return
	}
	o.mu.Lock()
	_, twice := o.kept[made.ID]
	if twice || slices.Contains(o.removed, made.ID) {
		o.t.Errorf("booking %d was given out twice", made.ID)
	}
	o.kept[made.ID] = request.Note
	o.confirmed++
	// One whose removal is not confirmed may be there or not.
	old := made.ID - 200
	_, known := o.kept[old]
	delete(o.kept, old)
	partners := [][][2]string{{{"a", "b"}, {"c", "d"}}, {{"a", "c"}, {"b", "d"}}}[o.confirmed/3%2]
	o.mu.Unlock()

	if known && o.call(node, http.MethodDelete, api.BookingRoute(old), nil, &struct{}{}) == nil {
		o.mu.Lock()
		o.removed = append(o.removed, old)
		o.mu.Unlock()
	}
	_ = o.call(node, http.MethodPut, api.TopologyRoute, api.Topology{Circuits: partners}, &struct{}{})
}

func (o *operators) awaitBookings() {
	o.t.Helper()
	count := func() int {
		o.mu.Lock()
		defer o.mu.Unlock()
		return o.confirmed
	}
	before := count()
	o.await(func() error { return errorIf(count() < before+10, "no leader takes bookings") })
}

// wantPromisesKept holds the operators back meanwhile, so that they make no new ones.
func (o *operators) wantPromisesKept() {
	o.t.Helper()
	o.mu.Lock()
	defer o.mu.Unlock()
	var status api.Status
	o.await(func() (err error) {
		status, err = o.ControllerStatus(bounded(o.t))
		return err
	})
	listed := map[int]string{}
	for _, b := range status.Bookings {
		listed[b.ID] = b.Note
	}
	for id, note := range o.kept {
		if listed[id] != note {
			o.t.Fatalf("booking %d was confirmed as %q, and is %q in term %d", id, note, listed[id], status.Term)
		}
	}
	for _, id := range o.removed {
		if listed[id] != "" {
			o.t.Fatalf("booking %d is back in term %d", id, status.Term)
		}
	}
}

// ordersInTurn reads what reached the switch's console. A leader has one connection at a time, and the next leader
// makes a new one. So an order on a connection, after one on a later connection, is from a second leader.
func ordersInTurn(frames [][]byte) (orders, connections int, _ error) {
	type segment struct {
		from     netip.AddrPort
		sequence uint32
	}
	var opened []netip.AddrPort
	seen, latest := map[segment]bool{}, -1
	for _, frame := range frames {
		const syn = 0x02
		from := netip.AddrPortFrom(netip.AddrFrom4([4]byte(frame[26:])), binary.BigEndian.Uint16(frame[34:]))
		this := segment{from, binary.BigEndian.Uint32(frame[38:])}
		text := frame[34+4*int(frame[46]>>4):]
		if seen[this] {
			continue // It is a retransmission.
		}
		if frame[47]&syn != 0 {
			// The system may use a port again.
			i := slices.Index(opened, from)
			if i >= 0 {
				opened[i] = netip.AddrPort{}
			}
			seen[this], opened = true, append(opened, from)
		}
		if !bytes.Contains(text, []byte("connection ")) {
			continue
		}
		turn := slices.Index(opened, from)
		if turn < latest {
			return orders, connections, fmt.Errorf("%v ordered %q after %v had taken over", from, text, opened[latest])
		}
		if turn > latest {
			connections++
		}
		seen[this], latest, orders = true, turn, orders+1
	}
	return orders, connections, nil
}

// strike breaks one or two nodes, and returns the controllers that are spared, and whether etcd has a majority left.
func (o *operators) strike(random *rand.Rand, leader string) (spared []string, majority bool) {
	nodes := append(slices.Clone(o.EtcdMembers()), lab.Controller, lab.Standby)
	random.Shuffle(len(nodes), func(i, j int) { nodes[i], nodes[j] = nodes[j], nodes[i] })
	victims := nodes[:1+random.IntN(2)]
	// The leader's fall is what most can go wrong with.
	if random.IntN(3) == 0 && !slices.Contains(victims, leader) {
		victims[0] = leader
	}
	spared, members := o.Controllers(), 3
	for _, node := range victims {
		faults := []string{"kill", "freeze", "isolate"}
		if slices.Contains(o.EtcdMembers(), node) {
			faults, members = append(faults, "partition"), members-1
		}
		fault := faults[random.IntN(len(faults))]
		o.t.Log(fault, node, "while", leader, "leads")
		o.fault(fault, node)
		spared = slices.DeleteFunc(spared, func(other string) bool { return other == node })
		if fault == "isolate" && !slices.Contains(o.EtcdMembers(), node) {
			defer o.awaitWarning(node, health.NoLeader)
		}
	}
	return spared, members >= 2
}

func TestSoakEtcdAndControllersFailWhileBookingsAreMade(t *testing.T) {
	seed, _ := strconv.ParseUint(os.Getenv("LIGHTPATH_SEED"), 10, 64)
	random := rand.New(rand.NewPCG(seed, 24))
	b := upAlone(t, standby(t), threeMembers, idle("e", "f", lab.Controller, lab.Standby), func(o *lab.Options) {
		o.Hosts, o.Lease = 6, 0
	})
	console := b.capture(lab.Switch, lab.Primary, 128)
	o := &operators{testbed: b, kept: map[int]string{}}
	for _, node := range b.Controllers() {
		b.start(node)
		b.repeat(40*time.Millisecond, func() { o.work(node) })
	}
	o.awaitBookings()
	for range soakSize(8, 300) {
		spared, majority := o.strike(random, b.onLeader("list"))
		if majority && len(spared) > 0 {
			o.awaitBookings()
		} else {
			for _, node := range spared {
				b.awaitWarning(node, health.NoLeader)
			}
		}
		must(t, b.Repair())
		o.awaitBookings()
		o.wantPromisesKept()
	}
	orders, connections, err := ordersInTurn(console.matching(toTCPPort(7423)))
	must(t, err)
	o.mu.Lock()
	defer o.mu.Unlock()
	t.Logf("%d bookings were confirmed, and %d orders came over %d connections", o.confirmed, orders, connections)
	if connections < 2 {
		t.Error("no second leader gave an order, so the run shows nothing")
	}
}

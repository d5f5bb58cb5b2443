package picture

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"lightpath/internal/agent/overview"
)

// node is a host or a switch.
type node struct {
	Group
	host overview.Host
	// seat is a host's place round the ring.
	seat int
}

// nodes has the hosts in their order round the ring, and the switches inside it.
type nodes struct {
	hosts, switches []*node
	named           map[string]*node
}

func (n nodes) all() []*node { return slices.Concat(n.switches, n.hosts) }

func nodesOf(mesh overview.Overview) nodes {
	warnings := map[string]int{}
	for _, warning := range mesh.Warnings {
		warnings[warning.Host]++
	}
	n := nodes{named: map[string]*node{}}
	for seat, host := range seated(mesh) {
		group := Group{Kind: hostKind, Subject: host.Name, State: string(host.State), Box: &Box{}}
		group.Title = hostTitle(host, warnings[host.Name])
		if host.State == overview.InReach && warnings[host.Name] > 0 {
			group.State = warned
		}
		n.named[host.Name] = &node{group, host, seat}
		n.hosts = append(n.hosts, n.named[host.Name])
	}
	for _, cable := range mesh.Cables {
		// No host's name has a space, so none is a switch's.
		if cable.Switch == "" || n.named[cable.Switch] != nil {
			continue
		}
		box := &Box{Half: Point{textWidth(cable.Switch, smallSize)/2 + margin, 13}, Corner: 3}
		n.named[cable.Switch] = &node{Group: Group{Kind: switchKind, Subject: cable.Switch, Title: cable.Switch, Box: box}}
		n.switches = append(n.switches, n.named[cable.Switch])
	}
	return n
}

// seated orders the hosts so that cables join neighbours: it walks along them, always to the host that has the
// fewest ways left. A ring or a chain then shows as one. Hosts that share only a switch sit together.
func seated(mesh overview.Overview) (order []overview.Host) {
	neighbours := map[string][]string{}
	switchOf := map[string]string{}
	for _, cable := range mesh.Cables {
		from := cable.Ends[0].Host
		if cable.Switch != "" {
			switchOf[from] = cmp.Or(switchOf[from], cable.Switch)
			continue
		}
		to := cable.Ends[1].Host
		if !slices.Contains(neighbours[from], to) {
			neighbours[from] = append(neighbours[from], to)
			neighbours[to] = append(neighbours[to], from)
		}
	}
	left := slices.Clone(mesh.Hosts)
	last := ""
	for len(left) > 0 {
		distance := func(host overview.Host) int {
			if slices.Contains(neighbours[host.Name], last) {
				return 0
			}
			return 1
		}
		ways := func(host overview.Host) int { return len(neighbours[host.Name]) - 1 + distance(host) }
		next := slices.MinFunc(left, func(a, b overview.Host) int {
			return cmp.Or(
				cmp.Compare(distance(a), distance(b)),
				cmp.Compare(switchOf[a.Name], switchOf[b.Name]),
				cmp.Compare(ways(a), ways(b)))
		})
		for name, others := range neighbours {
			neighbours[name] = slices.DeleteFunc(others, func(other string) bool { return other == last })
		}
		left = slices.DeleteFunc(left, func(host overview.Host) bool { return host.Name == next.Name })
		order = append(order, next)
		last = next.Name
	}
	return order
}

// guestLines are what a box lists beneath its name.
func guestLines(host overview.Host) (lines []string) {
	const most = 3
	for _, guest := range host.Guests[:min(len(host.Guests), most)] {
		lines = append(lines, shorten(guest))
	}
	if len(lines) == 0 || host.GuestCount <= len(lines) {
		return lines
	}
	lines = lines[:min(len(lines), most-1)]
	return append(lines, fmt.Sprintf("and %d more", host.GuestCount-len(lines)))
}

// guestCount takes less room than guestLines.
func guestCount(host overview.Host) []string {
	switch host.GuestCount {
	case 0:
		return nil
	case 1:
		return []string{"1 guest"}
	}
	return []string{fmt.Sprint(host.GuestCount, " guests")}
}

// placeBoxes puts the hosts on an ellipse, which grows downward until there is room for a label between neighbours.
// If that would take too narrow a one, as on a phone, they go in two columns.
func (n nodes) placeBoxes(width float64, linesOf func(overview.Host) []string) (stacked bool) {
	var widest float64
	for _, h := range n.hosts {
		lines := linesOf(h.host)
		across := max(44, 1.1*textWidth(shorten(h.Subject), nameSize))
		for _, line := range lines {
			across = max(across, textWidth(line, smallSize))
		}
		h.Box.Half = Point{across/2 + margin, 16 + lineHeight*float64(len(lines))/2}.rounded()
		h.Box.Corner = 8
		widest = max(widest, h.Box.Half[0])
	}
	across := min(max(60, width/2-widest-2*margin), 130+25*float64(len(n.hosts)))
	radii := Point{across, max(90, 0.65*across)}
	for n.spread(radii); n.cramped(); n.spread(radii) {
		radii[1] *= 1.04
		if radii[1] > 2*radii[0] {
			n.stack(across, widest)
			stacked = true
			break
		}
	}
	for _, h := range n.all() {
		top := h.Box.Centre.minus(Point{0, h.Box.Half[1] - 16})
		if h.Kind == switchKind {
			h.Texts = []Text{{Text: h.Subject, At: h.Box.Centre, Size: smallSize, Anchor: "middle", Quiet: true}}
			continue
		}
		h.Texts = []Text{{Text: shorten(h.Subject), At: top, Size: nameSize, Anchor: "middle"}}
		for i, line := range linesOf(h.host) {
			at := top.plus(Point{0, 2 + lineHeight*float64(i+1)})
			h.Texts = append(h.Texts, Text{Text: line, At: at, Size: smallSize, Anchor: "middle", Quiet: true})
		}
	}
	return stacked
}

// spread puts the hosts at equal distances along an ellipse, clockwise from the top, and the switches inside.
func (n nodes) spread(radii Point) {
	const steps = 4096
	at := func(turns float64) Point {
		return Point{radii[0] * math.Sin(2*math.Pi*turns), -radii[1] * math.Cos(2*math.Pi*turns)}
	}
	lengths := make([]float64, steps+1)
	for i := range steps {
		lengths[i+1] = lengths[i] + at(float64(i+1)/steps).minus(at(float64(i)/steps)).length()
	}
	for i, h := range n.hosts {
		share := float64(i) / float64(len(n.hosts))
		if len(n.hosts) == 2 && radii[0] > radii[1] {
			share = 0.75 - share
		}
		step, _ := slices.BinarySearch(lengths, share*lengths[steps])
		h.Box.Centre = at(float64(step) / steps).rounded()
	}
	if len(n.all()) == 1 {
		n.hosts[0].Box.Centre = Point{}
	}
	n.placeSwitches(radii[1])
}

// stack has one host at the top and one at the bottom. The others go down the right side, and up the left.
// No two neighbours are level, so each cable has room for its label.
func (n nodes) stack(across, widest float64) {
	across = max(across, widest+2*margin)
	for _, s := range n.switches {
		across = max(across, widest+s.Box.Half[0]+3*margin)
	}
	bottom := (len(n.hosts) + 1) / 2
	for height := 120.0; ; height *= 1.04 {
		for i, h := range n.hosts {
			switch {
			case i == 0 || i == bottom:
				h.Box.Centre = Point{0, height * (float64(i/bottom) - 0.5)}.rounded()
			case i < bottom:
				h.Box.Centre = Point{across, height * (float64(i)/float64(bottom) - 0.5)}.rounded()
			default:
				h.Box.Centre = Point{-across, height * (0.5 - float64(i-bottom)/float64(len(n.hosts)-bottom))}.rounded()
			}
		}
		n.placeSwitches(height / 2)
		if !n.cramped() {
			return
		}
	}
}

// placeSwitches spreads them over some height, one below the other.
func (n nodes) placeSwitches(height float64) {
	count := float64(len(n.switches))
	for i, s := range n.switches {
		s.Box.Centre = Point{0, (float64(i) - (count-1)/2) * height / count}.rounded()
	}
}

func (n nodes) cramped() bool {
	all := n.all()
	for i, a := range all {
		for _, b := range all[:i] {
			gap := Point{2 * margin, 2 * margin}
			if a.Kind == hostKind && b.Kind == hostKind && n.adjacent(a, b) {
				gap = labelHalf.times(2).plus(Point{margin, 44})
			}
			if a.Box.touches(*b.Box, gap) {
				return true
			}
		}
	}
	return false
}

func (n nodes) adjacent(a, b *node) bool {
	apart := max(a.seat, b.seat) - min(a.seat, b.seat)
	return apart == 1 || apart == len(n.hosts)-1
}

// placeDots puts the hosts on a circle, with their names pointing outward, and the number of their guests.
// On a narrow screen the circle is drawn out downward.
func (n nodes) placeDots(width float64) {
	const leastApart, leastRadius, largestRadius = 15, 52, 280
	const roomForSwitch = 40
	var longest float64
	labels := make([]string, len(n.hosts))
	for i, h := range n.hosts {
		labels[i] = shorten(h.Subject)
		if h.host.GuestCount > 0 {
			labels[i] += fmt.Sprintf(" +%d", h.host.GuestCount)
		}
		longest = max(longest, textWidth(labels[i], smallSize))
	}
	radius := min(max(leastRadius, width/2-longest-5*margin), largestRadius)
	radii := Point{radius, max(radius, roomForSwitch*float64(len(n.switches)))}
	if len(n.switches) > 0 {
		radii = Point{max(radii[0], 2*roomForSwitch), max(radii[1], 2*roomForSwitch)}
	}
	for circumference(radii) < leastApart*float64(len(n.hosts)) {
		radii[1] *= 1.04
	}
	n.spread(radii)
	dot := min(6, circumference(radii)/float64(len(n.hosts))/4)
	for i, h := range n.hosts {
		h.Box.Half = Point{dot, dot}.rounded()
		h.Box.Corner = h.Box.Half[0]
		outward := Point{h.Box.Centre[0] / radii[0] / radii[0], h.Box.Centre[1] / radii[1] / radii[1]}.unit()
		text := Text{Text: labels[i], At: h.Box.Centre.plus(outward.times(dot + margin)).rounded(), Size: smallSize}
		text.Anchor = "start"
		if outward[0] < 0 {
			text.Anchor = "end"
			outward = outward.times(-1)
		}
		text.Turn = math.Round(math.Atan2(outward[1], outward[0]) * 180 / math.Pi)
		h.Texts = []Text{text}
	}
	for _, s := range n.switches {
		s.Texts = []Text{{Text: s.Subject, At: s.Box.Centre, Size: smallSize, Anchor: "middle", Quiet: true}}
	}
}

// markEnds gives the state of bad cables to their hosts. In a crowd, such a cable may be too short to be seen.
func (n nodes) markEnds(cables []overview.Cable) {
	for _, cable := range cables {
		for _, end := range cable.Ends {
			h := n.named[end.Host]
			if cable.State == overview.Bad && h.host.State == overview.InReach {
				h.State = string(overview.Bad)
			}
		}
	}
}

// circumference is Ramanujan's approximation for an ellipse.
func circumference(radii Point) float64 {
	a, b := radii[0], radii[1]
	return math.Pi * (3*(a+b) - math.Sqrt((3*a+b)*(a+3*b)))
}

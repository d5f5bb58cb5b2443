package picture

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"lightpath/internal/agent/overview"
	"lightpath/internal/fabric"
	"lightpath/internal/health"
)

// leastLoad is above what acknowledgements and stragglers make.
const leastLoad = 100 * fabric.Kbit

// labelHalf has room for "9.99 Gb/s".
var labelHalf = Point{40, 10}

// curve is a quadratic one.
type curve struct{ from, control, to Point }

func (c curve) at(share float64) Point {
	rest := 1 - share
	return c.from.times(rest * rest).plus(c.control.times(2 * rest * share)).plus(c.to.times(share * share)).rounded()
}

// between is the part that the boxes at its ends leave in view.
func (c curve) between(first, last Box) curve {
	const step = 0.01
	start, end := 0.0, 1.0
	for start < end && first.touches(Box{Centre: c.at(start)}, Point{}) {
		start += step
	}
	for start < end && last.touches(Box{Centre: c.at(end)}, Point{}) {
		end -= step
	}
	from, to := c.at(start), c.at(end)
	return curve{from, c.at((start + end) / 2).times(2).minus(from.plus(to).times(0.5)), to}
}

// curves gives each cable its way. Those between far hosts bend inward, and parallel ones apart.
func curves(cables []overview.Cable, n nodes, apart float64) []curve {
	between := map[[2]*node][]int{}
	for i, cable := range cables {
		between[n.endsOf(cable)] = append(between[n.endsOf(cable)], i)
	}
	all := make([]curve, len(cables))
	for ends, parallel := range between {
		from, to := ends[0].Box.Centre, ends[1].Box.Centre
		middle := from.plus(to).times(0.5)
		if n.crosses(cables[parallel[0]]) {
			middle = middle.minus(middle.unit().times(min(middle.length()/2, to.minus(from).length()/2)))
		}
		along := to.minus(from).unit()
		for place, i := range parallel {
			aside := 2 * apart * (float64(place) - float64(len(parallel)-1)/2)
			all[i] = curve{from, middle.plus(Point{-along[1], along[0]}.times(aside)), to}
		}
	}
	return all
}

func (n nodes) endsOf(cable overview.Cable) [2]*node {
	return [2]*node{n.named[cable.Ends[0].Host], n.named[cmp.Or(cable.Switch, cable.Ends[len(cable.Ends)-1].Host)]}
}

// crosses reports whether a cable joins hosts that are not neighbours on the ring.
func (n nodes) crosses(cable overview.Cable) bool {
	ends := n.endsOf(cable)
	return ends[1].Kind == hostKind && !n.adjacent(ends[0], ends[1])
}

// drawCables gives labels the room that they need even while they show nothing, so that none jumps as loads change.
// In a crowd, only trouble gets a label.
func drawCables(cables []overview.Cable, n nodes, crowded bool) (lines, labels []Group, taken room) {
	apart, thickest := 30.0, 9.0
	if crowded {
		apart, thickest = 4, 5
	}
	for _, other := range n.all() {
		taken = append(taken, *other.Box)
	}
	ways := curves(cables, n, apart)
	inView := make([]curve, len(cables))
	for i, cable := range cables {
		ends := n.endsOf(cable)
		inView[i] = ways[i].between(*ends[0].Box, *ends[1].Box)
	}
	// Trouble comes first to the room.
	order := make([]int, len(cables))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(urgency(cables[b]), urgency(cables[a])) })
	for _, i := range order {
		cable := cables[i]
		line := drawLine(cable, ways[i], thickest)
		lines = append(lines, line)
		if crowded && urgency(cable) == 0 {
			continue
		}
		box, fits := taken.along(inView[i], labelHalf, 0.5, 0.4, 0.6, 0.3, 0.7, 0.22, 0.78)
		if crowded && !fits {
			box.Centre = box.Centre.minus(box.Centre.unit().times(labelHalf[0] + 2*margin)).rounded()
		}
		if labelOf(cable) != "" && (fits || urgency(cable) > 0) {
			text := Text{Text: labelOf(cable), At: box.Centre, Size: smallSize, Anchor: "middle"}
			labels = append(labels, Group{labelKind, cable.ID, line.State, line.Title, nil, &box, []Text{text}})
		}
	}
	for i := 0; i < len(cables) && !crowded; i++ {
		others := slices.Delete(slices.Clone(inView), i, i+1)
		labels = append(labels, drawPorts(cables[i], inView[i], others, &taken)...)
	}
	// Trouble is painted over load, and that over idle cables.
	layers := map[string]int{string(overview.Bad): 3, string(overview.Recovering): 2, loaded: 1}
	slices.SortStableFunc(lines, func(a, b Group) int { return cmp.Compare(layers[a.State], layers[b.State]) })
	slices.Reverse(labels)
	return lines, labels, taken
}

func urgency(cable overview.Cable) int {
	switch cable.State {
	case overview.Bad:
		return 2
	case overview.Recovering:
		return 1
	}
	return 0
}

func drawLine(cable overview.Cable, way curve, thickest float64) Group {
	const thinnest = 2
	load := max(cable.SendRate, cable.ReceiveRate)
	group := Group{Kind: cableKind, Subject: cable.ID, State: string(cable.State), Line: &Line{Width: thinnest}}
	switch {
	case cable.State == overview.Up && load >= leastLoad:
		group.State = loaded
		share := min(1, float64(load)/float64(cmp.Or(cable.Speed, load)))
		group.Line.Width = Point{thinnest + 1 + share*(thickest-thinnest-1)}.rounded()[0]
	case cable.State == overview.Up:
		group.State = idle
	case cable.State == overview.Bad:
		group.Line.Width = 2 * thinnest
	}
	far := cmp.Or(cable.Switch, cable.Ends[len(cable.Ends)-1].String())
	group.Title = fmt.Sprintf("%v to %s: %s", cable.Ends[0], far, cmp.Or(labelOf(cable), idle))
	if group.State == loaded {
		group.Title = fmt.Sprintf("%v to %s: %v there, %v back", cable.Ends[0], far, cable.SendRate, cable.ReceiveRate)
	}
	segments := 12
	if way.control == way.from.plus(way.to).times(0.5) {
		segments = 1
	}
	for i := range segments + 1 {
		group.Line.Points = append(group.Line.Points, way.at(float64(i)/float64(segments)))
	}
	return group
}

// labelOf is the load in the busier direction, or the trouble.
func labelOf(cable overview.Cable) string {
	load := max(cable.SendRate, cable.ReceiveRate)
	switch {
	case cable.State == overview.Bad:
		words := map[health.Code]string{health.Silent: "silent", health.NoCarrier: "no link", health.Lossy: "lossy"}
		return cmp.Or(words[health.Code(cable.Code)], "bad")
	case cable.State != overview.Up:
		return string(cable.State)
	case load >= leastLoad:
		return load.String()
	}
	return ""
}

// drawPorts names each end beside the cable, just outside its host, if there is room that no other cable comes near.
func drawPorts(cable overview.Cable, way curve, others []curve, taken *room) (groups []Group) {
	var shares []float64
	for share := 0.0; share < 0.36; share += 0.02 {
		shares = append(shares, share)
	}
	along := way.to.minus(way.from).unit()
	side := Point{-along[1], along[0]}
	outward := way.control.minus(way.from.plus(way.to).times(0.5))
	if outward.length() < margin {
		outward = way.control
	}
	if outward.minus(side).length() > outward.plus(side).length() {
		side = side.times(-1)
	}
	for _, end := range cable.Ends {
		half := Point{textWidth(end.Port, smallSize-1) / 2, 6}
		aside := side.times(margin + math.Abs(side[0])*half[0] + math.Abs(side[1])*half[1])
		var places []Box
		for _, offset := range []Point{aside, aside.times(-1)} {
			for _, share := range shares {
				places = append(places, Box{Centre: way.at(share).plus(offset).rounded(), Half: half})
			}
		}
		places = slices.DeleteFunc(places, func(place Box) bool { return slices.ContainsFunc(others, place.isNear) })
		box, fits := taken.take(places)
		if fits {
			text := Text{Text: end.Port, At: box.Centre, Size: smallSize - 1, Anchor: "middle", Quiet: true}
			groups = append(groups, Group{Kind: portKind, Subject: end.String(), Texts: []Text{text}})
		}
		way.from, way.to = way.to, way.from
	}
	return groups
}

// room lists the places that are taken.
type room []Box

// along takes the first free one of some places on a curve. With none free, it returns the first.
func (r *room) along(way curve, half Point, shares ...float64) (box Box, fits bool) {
	var places []Box
	for _, share := range shares {
		places = append(places, Box{way.at(share), half, half[1]})
	}
	box, fits = r.take(places)
	if !fits {
		return places[0], false
	}
	return box, true
}

func (r *room) take(places []Box) (box Box, fits bool) {
	for _, place := range places {
		if !slices.ContainsFunc(*r, func(other Box) bool { return place.touches(other, Point{2, 2}) }) {
			*r = append(*r, place)
			return place, true
		}
	}
	return Box{}, false
}

func (b Box) isNear(way curve) bool {
	const steps = 64
	for step := range steps {
		if b.touches(Box{Centre: way.at(float64(step) / steps)}, Point{margin + 2, margin + 2}) {
			return true
		}
	}
	return false
}

// Package picture lays a mesh out as shapes. The web page shows those, and Render draws the same into a file.
package picture

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"lightpath/internal/agent/overview"
)

// Picture is in pixels, with y going down. Its groups are in the order in which they are painted.
type Picture struct {
	Left   float64 `json:"left"`
	Top    float64 `json:"top"`
	Width  float64 `json:"width"`
	Height float64 `json:"height"`
	Groups []Group `json:"groups"`
}

// Group is a cable, its label, a switch or a host.
type Group struct {
	Kind string `json:"kind"`
	// Subject is the cable's ID or the name, and State that of the cable or the host.
	Subject string `json:"subject"`
	State   string `json:"state"`
	// Title says more, to someone who points at it.
	Title string `json:"title"`

	Line  *Line  `json:"line,omitempty"`
	Box   *Box   `json:"box,omitempty"`
	Texts []Text `json:"texts,omitempty"`
}

// The kinds of group, and the states that only a picture has.
const (
	cableKind  = "cable"
	labelKind  = "label"
	portKind   = "port"
	switchKind = "switch"
	hostKind   = "host"
	// A cable that is up is idle or loaded, and a host that is up may have warnings.
	idle, loaded, warned = "idle", "loaded", "warned"
)

// Point is x and y.
type Point [2]float64

// Line runs through some points.
type Line struct {
	Points []Point `json:"points"`
	Width  float64 `json:"width"`
}

// Box has round corners. Half is half of its width and height.
type Box struct {
	Centre Point   `json:"centre"`
	Half   Point   `json:"half"`
	Corner float64 `json:"corner"`
}

// Text has its middle, its start or its end at a point, and is turned about that by Turn degrees.
type Text struct {
	Text   string  `json:"text"`
	At     Point   `json:"at"`
	Size   float64 `json:"size"`
	Anchor string  `json:"anchor"`
	Turn   float64 `json:"turn,omitempty"`
	Quiet  bool    `json:"quiet,omitempty"`
}

const (
	nameSize, smallSize = 14, 12
	lineHeight          = 16
	// Up to mostBoxes hosts are boxes that list their guests. More are dots on a circle.
	mostBoxes = 12
	margin    = 6
)

// Draw fits a mesh into some width, as far as that leaves it readable.
func Draw(mesh overview.Overview, width float64) Picture {
	nodes := nodesOf(mesh)
	crowded := len(mesh.Hosts) > mostBoxes
	if crowded {
		nodes.placeDots(width)
		nodes.markEnds(mesh.Cables)
	} else if nodes.placeBoxes(width, guestLines) && slices.ContainsFunc(mesh.Cables, nodes.crosses) {
		// Two columns of wide boxes would hide the cables that cross between them.
		nodes.placeBoxes(width, guestCount)
	}
	lines, labels, taken := drawCables(mesh.Cables, nodes, crowded)
	picture := Picture{Groups: lines}
	for _, n := range nodes.all() {
		picture.Groups = append(picture.Groups, n.Group)
	}
	picture.Groups = append(picture.Groups, labels...)
	picture.frame(taken)
	return picture
}

// frame finds the rectangle that holds all, and the labels that may appear.
func (p *Picture) frame(taken room) {
	var low, high Point
	hold := func(centre, half Point) {
		for axis := range 2 {
			low[axis] = min(low[axis], centre[axis]-half[axis])
			high[axis] = max(high[axis], centre[axis]+half[axis])
		}
	}
	for _, box := range taken {
		hold(box.Centre, box.Half)
	}
	for _, group := range p.Groups {
		if group.Box != nil {
			hold(group.Box.Centre, group.Box.Half)
		}
		if group.Line != nil {
			for _, point := range group.Line.Points {
				hold(point, Point{lineHeight, lineHeight})
			}
		}
		for _, text := range group.Texts {
			if text.Anchor == "middle" {
				hold(text.At, Point{textWidth(text.Text, text.Size) / 2, text.Size / 2})
			} else {
				hold(text.farEnd(), Point{margin, margin})
			}
		}
	}
	p.Left = math.Floor(low[0]) - margin
	p.Top = math.Floor(low[1]) - margin
	p.Width = math.Ceil(high[0]) + margin - p.Left
	p.Height = math.Ceil(high[1]) + margin - p.Top
}

// farEnd is the other end of a text that has its start or its end at its point.
func (t Text) farEnd() Point {
	turn := t.Turn * math.Pi / 180
	length := textWidth(t.Text, t.Size)
	if t.Anchor == "end" {
		length = -length
	}
	return t.At.plus(Point{math.Cos(turn), math.Sin(turn)}.times(length))
}

// textWidth is generous, since the reader's font is not known.
func textWidth(text string, size float64) float64 { return 0.64 * size * float64(len([]rune(text))) }

// shorten keeps both ends of a name, since names often differ only in their last digits.
func shorten(name string) string {
	const most, tail = 16, 8
	letters := []rune(name)
	if len(letters) <= most {
		return name
	}
	return string(letters[:most-tail-1]) + "…" + string(letters[len(letters)-tail:])
}

func hostTitle(host overview.Host, warnings int) string {
	states := map[overview.HostState]string{overview.Lost: " does not answer", overview.Stopped: ": its agent was stopped"}
	lines := []string{host.Name + states[host.State]}
	if warnings > 0 {
		lines = append(lines, fmt.Sprintf("Warnings: %d", warnings))
	}
	if host.GuestCount > 0 {
		lines = append(lines, fmt.Sprintf("Guests (%d): %s", host.GuestCount, strings.Join(host.Guests, ", ")))
	}
	return strings.Join(lines, "\n")
}

func (p Point) plus(q Point) Point         { return Point{p[0] + q[0], p[1] + q[1]} }
func (p Point) minus(q Point) Point        { return Point{p[0] - q[0], p[1] - q[1]} }
func (p Point) times(factor float64) Point { return Point{p[0] * factor, p[1] * factor} }
func (p Point) length() float64            { return math.Hypot(p[0], p[1]) }
func (p Point) unit() Point                { return p.times(1 / cmp.Or(p.length(), 1)) }
func (p Point) rounded() Point             { return Point{math.Round(p[0]*10) / 10, math.Round(p[1]*10) / 10} }

// touches reports whether two boxes are closer than some gap.
func (b Box) touches(other Box, gap Point) bool {
	apart := b.Centre.minus(other.Centre)
	return math.Abs(apart[0]) < b.Half[0]+other.Half[0]+gap[0] && math.Abs(apart[1]) < b.Half[1]+other.Half[1]+gap[1]
}

package picture

import (
	"bytes"
	"encoding/json"
	"encoding/xml"
	"errors"
	"fmt"
	"image/png"
	"io"
	"math"
	"reflect"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"lightpath/internal/agent/overview"
	"lightpath/internal/fabric"
	"lightpath/internal/health"
)

// meshOf has idle cables between hosts, which are given by their place among the names.
func meshOf(names []string, pairs ...[2]int) overview.Overview {
	mesh := overview.Overview{Name: names[0]}
	for _, name := range names {
		mesh.Hosts = append(mesh.Hosts, overview.Host{Name: name, State: overview.InReach})
	}
	for i, pair := range pairs {
		port := fmt.Sprint("eth", i)
		ends := []fabric.HostPort{{Host: names[pair[0]], Port: port}, {Host: names[pair[1]], Port: port}}
		cable := overview.Cable{ID: fmt.Sprint(ends), Ends: ends, State: overview.Up, Speed: 10 * fabric.Gbit}
		mesh.Cables = append(mesh.Cables, cable)
	}
	return mesh
}

func drawNames(t *rapid.T, least int) []string {
	count := rapid.OneOf(rapid.IntRange(least, mostBoxes), rapid.IntRange(mostBoxes+1, 64)).Draw(t, "hosts")
	return rapid.SliceOfNDistinct(rapid.StringMatching(`[a-z][a-z0-9-]{0,30}`), count, count, rapid.ID).Draw(t, "names")
}

// drawMesh has any cables, parallel ones too, and up to six switches.
func drawMesh(t *rapid.T) overview.Overview {
	names := drawNames(t, 1)
	var pairs [][2]int
	for range rapid.IntRange(0, 3*(len(names)-1)).Draw(t, "cables") {
		from := rapid.IntRange(0, len(names)-1).Draw(t, "from")
		pairs = append(pairs, [2]int{from, (from + rapid.IntRange(1, len(names)-1).Draw(t, "step")) % len(names)})
	}
	mesh := meshOf(names, pairs...)
	for i := range mesh.Hosts {
		mesh.Hosts[i].Guests = rapid.SliceOfN(rapid.StringN(1, 24, -1), 0, 5).Draw(t, "guests")
		mesh.Hosts[i].GuestCount = len(mesh.Hosts[i].Guests) * rapid.IntRange(1, 50).Draw(t, "times")
	}
	states := []overview.CableState{overview.Up, overview.Bad, overview.Recovering, overview.Unused}
	for i := range mesh.Cables {
		cable := &mesh.Cables[i]
		cable.State = rapid.SampledFrom(states).Draw(t, "state")
		cable.SendRate = fabric.Rate(rapid.IntRange(0, 10_000).Draw(t, "load")) * fabric.Mbit
		if rapid.IntRange(0, 3).Draw(t, "kind") == 3 {
			cable.Switch = fmt.Sprint("switch ", rapid.IntRange(1, 6).Draw(t, "switch"))
			cable.Ends = cable.Ends[:1]
		}
	}
	return mesh
}

func drawWidth(t *rapid.T) float64 { return float64(rapid.IntRange(240, 1600).Draw(t, "width")) }

func (p Picture) of(kinds ...string) []Group {
	return slices.DeleteFunc(slices.Clone(p.Groups), func(g Group) bool { return !slices.Contains(kinds, g.Kind) })
}

// corners are the points that a group reaches to.
func (g Group) corners() (points []Point) {
	if g.Box != nil {
		points = g.Box.outline()
	}
	if g.Line != nil {
		points = append(points, g.Line.Points...)
	}
	for _, text := range g.Texts {
		half := Point{textWidth(text.Text, text.Size) / 2, text.Size / 2}
		if text.Anchor == "middle" {
			points = append(points, text.At.minus(half), text.At.plus(half))
		} else {
			points = append(points, text.At, text.farEnd())
		}
	}
	return points
}

func TestAllIsDrawnOnceAndInsideTheFrame(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		mesh, width := drawMesh(t), drawWidth(t)
		p := Draw(mesh, width)
		if len(p.of(hostKind)) != len(mesh.Hosts) || len(p.of(cableKind)) != len(mesh.Cables) {
			t.Fatalf("drew %d hosts and %d cables", len(p.of(hostKind)), len(p.of(cableKind)))
		}
		frame := Box{Centre: Point{p.Left + p.Width/2, p.Top + p.Height/2}, Half: Point{p.Width / 2, p.Height / 2}}
		drawn := map[[2]string]bool{}
		for _, group := range p.Groups {
			if drawn[[2]string{group.Kind, group.Subject}] {
				t.Fatalf("the %s %s is there twice", group.Kind, group.Subject)
			}
			drawn[[2]string{group.Kind, group.Subject}] = true
			for _, point := range group.corners() {
				if !frame.touches(Box{Centre: point}, Point{}) {
					t.Fatalf("the %s %s reaches %v, outside %+v", group.Kind, group.Subject, point, frame)
				}
			}
		}
		for _, cable := range mesh.Cables {
			if cable.State == overview.Bad && !drawn[[2]string{labelKind, cable.ID}] {
				t.Fatalf("the bad cable %s has no label", cable.ID)
			}
		}
		_, err := json.Marshal(p)
		if err != nil || !reflect.DeepEqual(p, Draw(mesh, width)) {
			t.Fatalf("the picture cannot be sent, or differs at the next look: %v", err)
		}
	})
}

func TestHostsAndSwitchesDoNotOverlap(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		all := Draw(drawMesh(t), drawWidth(t)).of(hostKind, switchKind)
		for i, a := range all {
			for _, b := range all[:i] {
				if a.Box.touches(*b.Box, Point{}) {
					t.Fatalf("%s at %v covers %s at %v", a.Subject, a.Box, b.Subject, b.Box)
				}
			}
		}
	})
}

func TestNothingMovesWithTheLoad(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		mesh, width := drawMesh(t), drawWidth(t)
		busy := Draw(mesh, width)
		for i := range mesh.Cables {
			mesh.Cables[i].SendRate = 0
		}
		quiet := Draw(mesh, width)
		if !reflect.DeepEqual(busy.of(hostKind, switchKind, portKind), quiet.of(hostKind, switchKind, portKind)) {
			t.Fatal("a host, a switch or a port has moved")
		}
		busy.Groups, quiet.Groups = nil, nil
		if !reflect.DeepEqual(busy, quiet) {
			t.Fatalf("the frame went from %+v to %+v", busy, quiet)
		}
	})
}

func TestARingOrAChainIsSeatedAsCabled(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		names := drawNames(t, 3)
		var pairs [][2]int
		for i := range len(names) - rapid.IntRange(0, 1).Draw(t, "missing") {
			pairs = append(pairs, [2]int{i, (i + 1) % len(names)})
		}
		mesh := meshOf(names, pairs...)
		mesh.Hosts = rapid.Permutation(mesh.Hosts).Draw(t, "order")
		n := nodesOf(mesh)
		for _, cable := range mesh.Cables {
			ends := n.endsOf(cable)
			if !n.adjacent(ends[0], ends[1]) {
				t.Fatalf("%s joins the seats %d and %d", cable.ID, ends[0].seat, ends[1].seat)
			}
		}
	})
}

func TestRingsFitAPhone(t *testing.T) {
	const width = 310
	for hosts := 2; hosts <= 64; hosts++ {
		var names []string
		var pairs [][2]int
		for i := range hosts {
			names = append(names, fmt.Sprintf("pve-%02d", i))
			pairs = append(pairs, [2]int{i, (i + 1) % hosts})
		}
		mesh := meshOf(names, pairs...)
		for i := range mesh.Hosts {
			mesh.Hosts[i].Guests = []string{"192.168.100.200"}
			mesh.Hosts[i].GuestCount = 1
		}
		got := Draw(mesh, width).Width
		if got > width {
			t.Errorf("%d hosts take %v pixels", hosts, got)
		}
	}
}

func TestInACrowdABadCablesHostsAreMarked(t *testing.T) {
	var names []string
	for i := range mostBoxes + 1 {
		names = append(names, fmt.Sprint("host", i))
	}
	mesh := meshOf(names, [2]int{0, 1}, [2]int{1, 2})
	mesh.Cables[0].State = overview.Bad
	for _, host := range Draw(mesh, 900).of(hostKind) {
		if (host.State == "bad") != slices.Contains(names[:2], host.Subject) {
			t.Errorf("%s is %s", host.Subject, host.State)
		}
	}
}

func TestACableShowsItsLoadOrItsTrouble(t *testing.T) {
	for _, test := range []struct {
		cable        overview.Cable
		state, label string
		width        float64
	}{
		{overview.Cable{State: overview.Up, SendRate: fabric.Kbit}, idle, "", 2},
		{overview.Cable{State: overview.Up, ReceiveRate: fabric.Gbit, Speed: 2 * fabric.Gbit}, loaded, "1 Gb/s", 6},
		{overview.Cable{State: overview.Up, SendRate: fabric.Gbit}, loaded, "1 Gb/s", 9},
		{overview.Cable{State: overview.Bad, Code: string(health.NoCarrier)}, "bad", "no link", 4},
		{overview.Cable{State: overview.Bad, Code: "of_a_later_release"}, "bad", "bad", 4},
		{overview.Cable{State: overview.Recovering}, "recovering", "recovering", 2},
	} {
		mesh := meshOf([]string{"a", "b"}, [2]int{0, 1})
		test.cable.Ends = mesh.Cables[0].Ends
		mesh.Cables[0] = test.cable
		p := Draw(mesh, 900)
		label := ""
		for _, group := range p.of(labelKind) {
			label += group.Texts[0].Text
		}
		line := p.of(cableKind)[0]
		if line.State != test.state || label != test.label || line.Line.Width != test.width {
			t.Errorf("%+v is %s, %v wide, with the label %q", test, line.State, line.Line.Width, label)
		}
	}
}

func TestABoxCountsTheGuestsThatItDoesNotName(t *testing.T) {
	for _, test := range []struct {
		host overview.Host
		want []string
	}{
		{overview.Host{}, nil},
		{overview.Host{Guests: []string{"a", "b", "c"}, GuestCount: 3}, []string{"a", "b", "c"}},
		{overview.Host{Guests: []string{"a", "b", "c", "d"}, GuestCount: 40}, []string{"a", "b", "and 38 more"}},
		{overview.Host{Guests: []string{"a"}, GuestCount: 5}, []string{"a", "and 4 more"}},
		{overview.Host{Guests: []string{"postgres-replica-07"}, GuestCount: 1}, []string{"postgre…plica-07"}},
	} {
		got := guestLines(test.host)
		if !slices.Equal(got, test.want) {
			t.Errorf("%+v gave %q", test, got)
		}
	}
}

// textsOf reads an SVG file, which may have no other elements than those of a picture.
func textsOf(svg []byte) (texts []string, _ error) {
	decoder := xml.NewDecoder(bytes.NewReader(svg))
	for {
		token, err := decoder.Token()
		if errors.Is(err, io.EOF) {
			return texts, nil
		}
		if err != nil {
			return nil, err
		}
		switch token := token.(type) {
		case xml.CharData:
			texts = append(texts, string(token))
		case xml.StartElement:
			if !slices.Contains([]string{"svg", "path", "text"}, token.Name.Local) {
				return nil, fmt.Errorf("it has the element %s", token.Name.Local)
			}
		}
	}
}

func TestNamesStayTextInSVG(t *testing.T) {
	markup := []string{"<script/>", "</text><a>", "a&b", "&amp;", `"'`, "]]>", "<!--", "%s", "é€日本"}
	rapid.Check(t, func(t *rapid.T) {
		name := rapid.OneOf(rapid.SampledFrom(markup), rapid.StringMatching(`[!-~]{1,10}`)).Draw(t, "name")
		mesh := meshOf([]string{"a", "b"}, [2]int{0, 1})
		mesh.Hosts[0].Guests = []string{name}
		mesh.Hosts[0].GuestCount = 1
		mesh.Cables[0].Ends[1].Port = name
		svg, err := Render("svg", mesh)
		if err != nil {
			t.Fatal(err)
		}
		texts, err := textsOf(svg)
		named := slices.DeleteFunc(texts, func(text string) bool { return text != name })
		if err != nil || len(named) < 2 {
			t.Fatalf("want a guest and a port named %q, got %s (%v)", name, svg, err)
		}
	})
}

func TestAnyGuestsNameLeavesTheSVGReadable(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		mesh := meshOf([]string{"a"})
		odd := rapid.SampledFrom([]string{"\x00", "\uffff", "\xff", "\x1b[0m"})
		mesh.Hosts[0].Guests = []string{rapid.OneOf(odd, rapid.String()).Draw(t, "name")}
		svg, err := Render("svg", mesh)
		if err == nil {
			_, err = textsOf(svg)
		}
		if err != nil {
			t.Fatal(err)
		}
	})
}

func TestAPNGIsRedOnlyForABadCable(t *testing.T) {
	for state, want := range map[overview.CableState]bool{overview.Up: false, overview.Bad: true} {
		mesh := meshOf([]string{"a", "b", "c"}, [2]int{0, 1}, [2]int{1, 2})
		mesh.Cables[0].State = state
		file, err := Render("png", mesh)
		if err != nil {
			t.Fatal(err)
		}
		image, err := png.Decode(bytes.NewReader(file))
		if err != nil {
			t.Fatal(err)
		}
		size, red := image.Bounds().Size(), false
		for pixel := range size.X * size.Y {
			r, g, _, _ := image.At(pixel%size.X, pixel/size.X).RGBA()
			red = red || r > g+math.MaxUint16/2
		}
		if red != want {
			t.Errorf("with a cable that is %s, red is %v", state, red)
		}
	}
}

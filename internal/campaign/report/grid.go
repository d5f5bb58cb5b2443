package report

import (
	"slices"

	"lightpath/internal/campaign/history"
	"lightpath/internal/campaign/plan"
	"lightpath/internal/fabric"
	"lightpath/internal/measure/throughput"
)

// Tester is a site of a mesh, with how the others stand as seen from there.
type Tester struct {
	Name  string
	Sites []Site
	Err   error
}

// Mesh is the latest results of all sites.
type Mesh struct {
	Grids []Grid `json:"grids"`
	// Missing are the sites whose results could not be had.
	Missing []Missing `json:"missing"`
}

// Missing is a site, and why.
type Missing struct {
	Site   string `json:"site"`
	Reason string `json:"reason"`
}

// Grid is one test, with a row for each sender and a column for each receiver.
type Grid struct {
	Test      string   `json:"test"`
	Receivers []string `json:"receivers"`
	Rows      []Row    `json:"rows"`
}

// Row has nil where the sender does not test that receiver.
type Row struct {
	Sender string  `json:"sender"`
	Cells  []*Cell `json:"cells"`
}

// Cell is how one test between two sites stands.
type Cell struct {
	Sender   string          `json:"sender"`
	Receiver string          `json:"receiver"`
	Health   history.Status  `json:"health"`
	Latest   *history.Result `json:"latest,omitempty"`
}

// Unknown is the health of a test whose site gives no results.
const Unknown history.Status = "unknown"

// NewMesh lays out what the testers know. Given a site, it keeps only the tests to and from that.
func NewMesh(p *plan.Plan, testers []Tester, site string) *Mesh {
	m := &Mesh{Grids: []Grid{}, Missing: []Missing{}}
	for _, tester := range testers {
		if tester.Err != nil {
			m.Missing = append(m.Missing, Missing{tester.Name, tester.Err.Error()})
		}
	}

	for _, test := range p.Tests {
		cells := map[[2]string]*Cell{}
		for _, tester := range testers {
			for _, member := range p.Mesh.Members {
				cell := tester.cell(member, test, p.Loss)
				if cell != nil && (site == "" || site == cell.Sender || site == cell.Receiver) {
					cells[[2]string{cell.Sender, cell.Receiver}] = cell
				}
			}
		}
		if len(cells) > 0 {
			m.Grids = append(m.Grids, newGrid(test.Name, p.Mesh.Members, cells))
		}
	}
	return m
}

func (t Tester) cell(other plan.Site, test plan.Test, leastLoss fabric.Share) *Cell {
	isThisTest := func(own plan.Test) bool { return own.Name == test.Name }
	if other.Name == t.Name || !slices.ContainsFunc(other.Tests, isThisTest) {
		return nil
	}
	cell := &Cell{Sender: t.Name, Receiver: other.Name, Health: Untested}
	if test.Direction == throughput.Receive {
		cell.Sender, cell.Receiver = cell.Receiver, cell.Sender
	}
	if t.Err != nil {
		cell.Health = Unknown
	}

	for _, site := range t.Sites {
		for _, standing := range site.Tests {
			if site.Name == other.Name && standing.Name == test.Name {
				cell.Health = standing.Health
				cell.Latest = standing.Latest
			}
		}
	}
	// The way back has a cell of its own, if that site tests too.
	if cell.Latest != nil && cell.Health == cell.Latest.Status &&
		!other.Passive && cell.Latest.BadOnlyOnTheWayBack(leastLoss) {
		cell.Health = history.OK
	}
	return cell
}

// newGrid leaves out the rows and columns that would be empty.
func newGrid(test string, members []plan.Site, cells map[[2]string]*Cell) Grid {
	sends := map[string]bool{}
	receives := map[string]bool{}
	for pair := range cells {
		sends[pair[0]] = true
		receives[pair[1]] = true
	}

	grid := Grid{Test: test}
	for _, member := range members {
		if receives[member.Name] {
			grid.Receivers = append(grid.Receivers, member.Name)
		}
	}

	for _, member := range members {
		if !sends[member.Name] {
			continue
		}
		row := Row{Sender: member.Name}
		for _, receiver := range grid.Receivers {
			row.Cells = append(row.Cells, cells[[2]string{member.Name, receiver}])
		}
		grid.Rows = append(grid.Rows, row)
	}
	return grid
}

// Figure is a cell's result in short. Of a one-way test, it is that from the sender to the receiver.
func (c *Cell) Figure() string {
	r := c.Latest
	if r == nil || r.Value() == nil {
		return ""
	}
	var text string
	loss := r.LossShare
	switch {
	case r.Goodput != nil:
		text = r.Goodput.String()
	case r.Forward != nil && r.Forward.Delay != nil:
		text = fabric.FormatSeconds(*r.Forward.Delay)
	default:
		text = fabric.FormatSeconds(*r.RoundTrip) + " RTT"
	}
	if r.Forward != nil && r.Forward.LossShare != nil {
		loss = r.Forward.LossShare
	}
	if loss != nil && *loss > 0 {
		text += ", " + fabric.Share(*loss).String() + " lost"
	}
	return text
}

// Troubled lists the cells that have something to say for themselves.
func (m *Mesh) Troubled() (cells []*Cell) {
	for _, grid := range m.Grids {
		for _, row := range grid.Rows {
			for _, cell := range row.Cells {
				if cell != nil && cell.Latest != nil && cell.Latest.Reason != "" &&
					(cell.Health != history.OK || cell.Latest.Status == history.OK) {
					cells = append(cells, cell)
				}
			}
		}
	}
	return cells
}

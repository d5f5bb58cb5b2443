package sweep

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"lightpath/internal/fabric"
)

type axis struct {
	name  string
	label func(Setting) string
}

var axes = []axis{
	{"send", func(s Setting) string {
		if s.ZeroCopy {
			return "zero-copy"
		}
		return "copy"
	}},
	{"window", func(s Setting) string { return sizeLabel(s.Window) }},
	{"streams", func(s Setting) string { return strconv.Itoa(s.Streams) }},
	{"length", func(s Setting) string { return sizeLabel(s.Length) }},
}

// sizeLabel is exact, and can be given back as a flag.
func sizeLabel(size fabric.Size) string {
	switch {
	case size == 0:
		return "auto"
	case size%fabric.MiB == 0:
		return fmt.Sprintf("%dM", size/fabric.MiB)
	case size%fabric.KiB == 0:
		return fmt.Sprintf("%dK", size/fabric.KiB)
	}
	return strconv.Itoa(int(size))
}

// Flags spells a setting as `measure throughput` takes it.
func (s Setting) Flags() string {
	flags := fmt.Sprintf("-P %d -l %s", s.Streams, sizeLabel(s.Length))
	if s.Window > 0 {
		flags = "-w " + sizeLabel(s.Window) + " " + flags
	}
	if s.ZeroCopy {
		flags += " -Z"
	}
	return flags
}

// Layout puts the cells into a table: the last setting that varies across, and all others down.
type Layout struct {
	Down, Across  string
	Rows, Columns []string
	// Cells are by row and column, and nil where nothing was measured.
	Cells [][]*Cell
}

// Layout arranges the result, which has at least one cell.
func (r Result) Layout() (layout Layout) {
	varied := slices.DeleteFunc(slices.Clone(axes), func(a axis) bool {
		return !slices.ContainsFunc(r.Cells, func(c Cell) bool { return a.label(c.Setting) != a.label(r.Cells[0].Setting) })
	})
	if len(varied) == 0 {
		varied = axes[len(axes)-1:]
	}

	down := varied[:len(varied)-1]
	across := varied[len(varied)-1]
	join := func(part func(axis) string) string {
		var parts []string
		for _, a := range down {
			parts = append(parts, part(a))
		}
		return strings.Join(parts, ", ")
	}
	place := func(labels *[]string, label string) int {
		if !slices.Contains(*labels, label) {
			*labels = append(*labels, label)
		}
		return slices.Index(*labels, label)
	}
	layout.Down = join(func(a axis) string { return a.name })
	layout.Across = across.name
	for _, cell := range r.Cells {
		place(&layout.Columns, across.label(cell.Setting))
	}

	for i, cell := range r.Cells {
		row := place(&layout.Rows, join(func(a axis) string { return a.label(cell.Setting) }))
		if row == len(layout.Cells) {
			layout.Cells = append(layout.Cells, make([]*Cell, len(layout.Columns)))
		}
		layout.Cells[row][place(&layout.Columns, across.label(cell.Setting))] = &r.Cells[i]
	}
	return layout
}

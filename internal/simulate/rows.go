package simulate

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Columns are those of a trace in CSV.
var Columns = []string{"start_s", "src", "dst", "bytes"}

// titleLines is how far down a header may stand.
const titleLines = 50

// sheet is CSV from some line on.
type sheet struct {
	text      []byte
	separator rune
	// skipped counts the lines before text.
	skipped int
}

// rows yields each row that holds anything, with its line.
func (s sheet) rows(each func(line int, cells []string) error) error {
	reader := csv.NewReader(bytes.NewReader(s.text))
	reader.Comma = s.separator
	reader.FieldsPerRecord = -1
	reader.TrimLeadingSpace = s.separator != '\t'
	reader.ReuseRecord = true
	for {
		cells, err := reader.Read()
		malformed, isParse := errors.AsType[*csv.ParseError](err)
		if isParse {
			return atLine(s.skipped+malformed.StartLine, "%v; close the quotes, and double those inside a cell", malformed.Err)
		}
		if errors.Is(err, io.EOF) {
			return nil
		}
		for i := range cells {
			cells[i] = strings.TrimSpace(cells[i])
		}
		// A spreadsheet's #N/A has no space after its mark.
		comment := cells[0] == "#" || strings.HasPrefix(cells[0], "# ")
		line, _ := reader.FieldPos(0)
		if !comment && slices.ContainsFunc(cells, func(cell string) bool { return cell != "" }) {
			err := each(s.skipped+line, cells)
			if err != nil {
				return err
			}
		}
	}
}

func heading(cell string) string {
	isGap := func(r rune) bool { return strings.ContainsRune(" _-()\"\u00a0\ufeff", r) }
	return strings.Join(strings.FieldsFunc(strings.ToLower(cell), isGap), "_")
}

// findHeader looks for a line that names some of the columns, and so learns the separator.
func findHeader(text []byte) (sheet, bool) {
	for skipped := 0; skipped < titleLines && len(text) > 0; skipped++ {
		line, rest, _ := bytes.Cut(text, []byte("\n"))
		for _, separator := range ",;\t|" {
			named := slices.DeleteFunc(strings.Split(string(line), string(separator)), func(cell string) bool {
				return !slices.Contains(Columns, heading(cell))
			})
			if len(named) >= 2 {
				return sheet{text, separator, skipped}, true
			}
		}
		text = rest
	}
	return sheet{}, false
}

// placeColumns finds each of Columns in a header.
func placeColumns(line int, cells []string) (places []int, _ error) {
	for _, column := range Columns {
		is := func(cell string) bool { return heading(cell) == column }
		place := slices.IndexFunc(cells, is)
		if place < 0 {
			return nil, atLine(line, "the column %s is missing; the header needs %s", column, strings.Join(Columns, ", "))
		}
		places = append(places, place)
		if slices.ContainsFunc(cells[place+1:], is) {
			return nil, atLine(line, "two columns are named %s; rename one", column)
		}
	}
	return places, nil
}

func (t *Trace) parseRows(s sheet) error {
	var places []int
	var width int
	marks := map[bool]bool{}
	return s.rows(func(line int, cells []string) (err error) {
		// Files that were joined have their header again.
		if places == nil || (len(cells) > places[0] && heading(cells[places[0]]) == Columns[0]) {
			places, err = placeColumns(line, cells)
			width = len(cells)
			return err
		}
		if len(cells) <= slices.Max(places) || strings.Join(cells[min(width, len(cells)):], "") != "" {
			return atLine(line, "the row ends at cell %d, and the header at %d; "+
				"complete or remove it, and quote a number that has a comma", len(cells), width)
		}
		start, badStart := parseDecimal(cells[places[0]], s.separator)
		text := cells[places[0]]
		if s.separator != ',' && strings.Count(text, ".")+strings.Count(text, ",") == 1 {
			marks[strings.Contains(text, ",")] = true
			if len(marks) == 2 {
				badStart = fmt.Errorf("%q has a different decimal mark from the rows above; "+
					"use one mark for fractions, and no thousands separators", text)
			}
		}
		size, badSize := parseCount(cells[places[3]], s.separator)
		src := strings.ToLower(cells[places[1]])
		dst := strings.ToLower(cells[places[2]])
		switch {
		case badStart != nil:
			return atLine(line, "start_s: %w", badStart)
		case src == "" || dst == "":
			return atLine(line, "src or dst is empty; name both hosts")
		case badSize != nil:
			return atLine(line, "bytes: %w", badSize)
		}
		return t.add(start, src, dst, size)
	})
}

var (
	plainPattern = regexp.MustCompile(`^\+?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$`)
	// Each matches a number whose thousands are grouped by one mark, and whose fraction follows the other.
	commaGroups = regexp.MustCompile(`^[1-9]\d{0,2}(,\d{3})+(\.\d+)?$`)
	pointGroups = regexp.MustCompile(`^[1-9]\d{0,2}(\.\d{3})+(,\d+)?$`)
	spaceGroups = regexp.MustCompile(`^[1-9]\d{0,2}([ '’\x{a0}\x{202f}]\d{3})+([.,]\d+)?$`)
	groupSpaces = strings.NewReplacer(" ", "", "'", "", "’", "", "\u00a0", "", "\u202f", "")
)

// parseDecimal reads a number as spreadsheets write them. Where a single mark could part either thousands or
// a fraction, a point is a fraction, and a comma is one where commas do not separate the cells.
func parseDecimal(text string, separator rune) (float64, error) {
	plain := text
	marks := strings.Count(text, ",") + strings.Count(text, ".")
	switch {
	case plainPattern.MatchString(text):
	case commaGroups.MatchString(text) && marks == 1 && separator == ',':
		return 0, fmt.Errorf("%q has a comma that could separate thousands or a fraction; "+
			"write it without the comma, or with a point", text)
	case commaGroups.MatchString(text) && marks > 1:
		plain = strings.ReplaceAll(text, ",", "")
	case pointGroups.MatchString(text):
		plain = strings.ReplaceAll(text, ".", "")
	case spaceGroups.MatchString(text):
		plain = groupSpaces.Replace(text)
	}
	plain = strings.Replace(plain, ",", ".", 1)
	value, err := strconv.ParseFloat(plain, 64)
	if err != nil || !plainPattern.MatchString(plain) {
		return 0, fmt.Errorf("%q is not a number of zero or more; write it like 1500 or 0.25, without a unit", text)
	}
	return value, nil
}

// parseCount reads a whole number, in which a single mark before three digits can only part thousands,
// unless those are zeros.
func parseCount(text string, separator rune) (float64, error) {
	whole, rest, _ := strings.Cut(strings.Replace(text, ",", ".", 1), ".")
	if len(rest) == 3 && (commaGroups.MatchString(text) || pointGroups.MatchString(text)) {
		if rest == "000" && (separator != ',' || !strings.Contains(text, ",")) {
			return 0, fmt.Errorf("%q could be %s or %[2]s000; write it without the separator", text, whole)
		}
		text = whole + rest
	}
	value, err := parseDecimal(text, separator)
	if err == nil && (value != math.Trunc(value) || value > maxBytes) {
		return 0, fmt.Errorf("%q is not a whole number of up to 10^15; give bytes", text)
	}
	return value, err
}

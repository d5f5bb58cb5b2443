package cli

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"lightpath/internal/demo"
	"lightpath/internal/fabric"
)

func TestTheDemosFiguresStandUnderTheirHeadings(t *testing.T) {
	rates := demo.Published[demo.Automatic]
	var p page
	describeDemo(&p, demo.Result{Rows: []demo.Row{{Case: demo.Automatic, Measured: rates, Published: rates}}})
	const want = "" +
		"                   MEASURED HERE          THE ACCELERATOR\n" +
		"                   a > b  a > c  total    a > b  a > c  total\n" +
		"Automatic circuit    734    626   1360      734    626   1360\n"
	got := strings.Join(p.blocks, "")
	if !strings.Contains(got, want) {
		t.Errorf("got\n%s", got)
	}
}

func TestTheDemosColumnsLineUpAtAnyRate(t *testing.T) {
	var result demo.Result
	for i, rate := range []fabric.Rate{0, 95 * fabric.Mbit, 40 * fabric.Gbit} {
		name := demo.Cases[i]
		measured := demo.Rates{Flow1: rate, Flow2: rate, Total: 2 * rate}
		result.Rows = append(result.Rows, demo.Row{Case: name, Measured: measured, Published: demo.Published[name]})
	}
	var p page
	describeDemo(&p, result)
	lines := strings.Split(strings.TrimSuffix(p.blocks[1], "\n"), "\n")
	groups, headings, rows := lines[0], lines[1], lines[2:]

	if strings.Index(groups, "MEASURED") != strings.Index(headings, "a > b") ||
		strings.Index(groups, "THE") != strings.LastIndex(headings, "a > b") {
		t.Errorf("a group's heading does not start at its first column:\n%s", p.blocks[1])
	}

	ends := func(pattern, line string) (columns []int) {
		for _, match := range regexp.MustCompile(pattern).FindAllStringIndex(line, -1) {
			columns = append(columns, match[1])
		}
		return columns
	}
	want := ends(`a > .|total`, headings)
	for _, row := range rows {
		if len(want) != 6 || !slices.Equal(ends(`\d+`, row), want) {
			t.Errorf("the figures do not end where their headings do:\n%s\n%s", headings, row)
		}
	}
}

func TestLabUpsPageFlagTakesNoValue(t *testing.T) {
	flag := labUpCommand(new(string)).Flags().Lookup("page")
	placeholder, usage := pflag.UnquoteUsage(flag)
	if placeholder != "" || !strings.Contains(usage, "takes no value") {
		t.Errorf("its help is --page %s %s", placeholder, usage)
	}
}

package cli

import (
	"strings"
	"testing"

	"lightpath/internal/demo"
)

func TestTheDemosFiguresStandUnderTheirHeadings(t *testing.T) {
	rates := demo.Published[demo.Automatic]
	var p page
	describeDemo(&p, demo.Result{Rows: []demo.Row{{Case: demo.Automatic, Measured: rates, Published: rates}}})
	const want = "" +
		"                      MEASURED HERE         THE ACCELERATOR\n" +
		"                   a > b  a > c  total    a > b  a > c  total\n" +
		"Automatic circuit    734    626   1360      734    626   1360\n"
	got := strings.Join(p.blocks, "")
	if !strings.Contains(got, want) {
		t.Errorf("got\n%s", got)
	}
}

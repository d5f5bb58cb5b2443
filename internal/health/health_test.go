package health

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func TestTheManualListsEveryCode(t *testing.T) {
	page, err := os.ReadFile("../../docs/troubleshooting.md")
	if err != nil {
		t.Fatal(err)
	}
	warnings, _, _ := strings.Cut(string(page), "## Why an elephant")
	var listed []Code
	for _, match := range regexp.MustCompile("(?m)^\\| `([a-z_]+)` \\|").FindAllStringSubmatch(warnings, -1) {
		listed = append(listed, Code(match[1]))
	}
	if slices.Sort(listed); !slices.Equal(listed, Codes()) {
		t.Errorf("the page lists\n%v\nand the program has\n%v", listed, Codes())
	}
}

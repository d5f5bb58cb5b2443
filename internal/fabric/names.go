package fabric

import (
	"cmp"
	"strings"
)

// CompareNames orders names as people do, with pve9 before pve10.
func CompareNames(a, b string) int {
	const digits = "0123456789"
	stemA := strings.TrimRight(a, digits)
	stemB := strings.TrimRight(b, digits)
	return cmp.Or(cmp.Compare(stemA, stemB), cmp.Compare(len(a), len(b)), cmp.Compare(a, b))
}

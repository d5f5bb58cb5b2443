package fabric

import "fmt"

// Printable makes a name from outside short, and safe for a terminal.
func Printable(text string) string {
	quoted := fmt.Sprintf("%.100q", text)
	return quoted[1 : len(quoted)-1]
}

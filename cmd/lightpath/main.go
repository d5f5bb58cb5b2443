// Lightpath moves bulk transfers, while they run, onto a second link.
package main

import (
	"os"

	"lightpath/internal/cli"
)

func main() { os.Exit(cli.Main(os.Args)) }

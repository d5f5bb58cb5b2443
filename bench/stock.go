package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"strconv"
	"strings"

	"lightpath/internal/lab/stock"
)

const resultLine = "result: "

// underStockKernel runs this program again in a guest, and takes a suite's result from the console.
func (b *bench) underStockKernel(suite string, drivers []string, inGuest func() error) error {
	if stock.InGuest() {
		err := inGuest()
		if err != nil {
			return err
		}
		fmt.Print(resultLine)
		return json.NewEncoder(os.Stdout).Encode(b.result)
	}

	program, err := os.Executable()
	if err != nil {
		return err
	}
	var console bytes.Buffer
	err = stock.Run(b.ctx, stock.Job{
		Program: program,
		Args: []string{
			"-binary", stock.Path(b.binary), "-runs", strconv.Itoa(b.runs), "-time", b.runTime.String(),
			"-only", cmp.Or(b.only.String(), "."), suite,
		},
		Files:   []string{b.binary},
		Drivers: drivers,
		Output:  &console,
	})
	_, result, found := strings.Cut(console.String(), resultLine)
	if err != nil || !found {
		return fmt.Errorf("%w\n%s", err, &console)
	}
	return json.NewDecoder(strings.NewReader(result)).Decode(b.result)
}

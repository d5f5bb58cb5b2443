// Command manuals writes the man pages and the shell completions, as they lie under /usr/share.
package main

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"lightpath/internal/cli"
)

func main() {
	if len(os.Args) != 2 {
		fmt.Fprintln(os.Stderr, "usage: manuals DIR")
		os.Exit(2)
	}
	root, dir := cli.Root(), os.Args[1]
	err := errors.Join(writePages(dir, root),
		write(dir, "bash-completion/completions/lightpath", func(out io.Writer) error {
			return root.GenBashCompletionV2(out, true)
		}),
		write(dir, "zsh/vendor-completions/_lightpath", root.GenZshCompletion),
		write(dir, "zsh/site-functions/_lightpath", root.GenZshCompletion),
		write(dir, "fish/vendor_completions.d/lightpath.fish", func(out io.Writer) error {
			return root.GenFishCompletion(out, true)
		}))
	if err != nil {
		fmt.Fprintln(os.Stderr, "manuals:", err)
		os.Exit(1)
	}
}

func writePages(dir string, cmd *cobra.Command) error {
	err := write(dir, "man/man1/"+pageName(cmd)+".1.gz", func(out io.Writer) error {
		packed := gzip.NewWriter(out)
		_, err := io.WriteString(packed, page(cmd))
		return errors.Join(err, packed.Close())
	})
	for _, member := range members(cmd) {
		err = errors.Join(err, writePages(dir, member))
	}
	return err
}

func write(dir, name string, fill func(io.Writer) error) error {
	var text bytes.Buffer
	path := filepath.Join(dir, name)
	err := errors.Join(fill(&text), os.MkdirAll(filepath.Dir(path), 0o755))
	if err != nil {
		return err
	}
	return os.WriteFile(path, text.Bytes(), 0o644)
}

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
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/cobra/doc"

	"lightpath/internal/cli"
)

func main() {
	if len(os.Args) != 2 {
		fmt.Fprintln(os.Stderr, "usage: manuals DIR")
		os.Exit(2)
	}
	root, dir := cli.Root(), os.Args[1]
	err := errors.Join(writePages(dir, root),
		write(dir, "bash-completion/completions/lightpath", func(out io.Writer) error { return root.GenBashCompletionV2(out, true) }),
		write(dir, "zsh/vendor-completions/_lightpath", root.GenZshCompletion),
		write(dir, "zsh/site-functions/_lightpath", root.GenZshCompletion),
		write(dir, "fish/vendor_completions.d/lightpath.fish", func(out io.Writer) error { return root.GenFishCompletion(out, true) }))
	if err != nil {
		fmt.Fprintln(os.Stderr, "manuals:", err)
		os.Exit(1)
	}
}

func writePages(dir string, cmd *cobra.Command) error {
	// The library reads these texts as Markdown, and would show a flag's placeholder as code and nothing more.
	cmd.DisableAutoGenTag, cmd.Long = true, strings.NewReplacer("_", `\_`, "*", `\*`).Replace(cmd.Long)
	err := write(dir, "man/man1/"+strings.ReplaceAll(cmd.CommandPath(), " ", "-")+".1.gz", func(out io.Writer) error {
		packed := gzip.NewWriter(out)
		return errors.Join(doc.GenMan(cmd, &doc.GenManHeader{Source: "Lightpath", Manual: "Lightpath manual"}, packed), packed.Close())
	})
	for _, member := range cmd.Commands() {
		if member.IsAvailableCommand() {
			err = errors.Join(err, writePages(dir, member))
		}
	}
	return err
}

func write(dir, name string, fill func(io.Writer) error) error {
	var text bytes.Buffer
	path := filepath.Join(dir, name)
	if err := errors.Join(fill(&text), os.MkdirAll(filepath.Dir(path), 0o755)); err != nil {
		return err
	}
	return os.WriteFile(path, text.Bytes(), 0o644)
}

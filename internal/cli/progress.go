package cli

import (
	"fmt"
	"os"
	"strings"

	"golang.org/x/term"
)

// progressLine gives each step one line on stderr. A terminal sees it change, and a log gets its last state.
type progressLine struct {
	terminal   bool
	step, text string
}

func newProgressLine() *progressLine {
	return &progressLine{terminal: term.IsTerminal(int(os.Stderr.Fd()))}
}

func (l *progressLine) update(step, news string) {
	if step != l.step {
		l.endLine()
	}
	l.step = step
	l.text = fmt.Sprintf("%-29s %s", step, news)
	if l.terminal {
		fmt.Fprintf(os.Stderr, "\r%s\x1b[K", l.text)
	}
}

func (l *progressLine) endLine() {
	if l.step != "" {
		fmt.Fprintln(os.Stderr, yesOr(l.terminal, "", l.text))
	}
}

func (l *progressLine) finish() {
	l.endLine()
	fmt.Fprintln(os.Stderr)
}

// passing shows a text until the next. A log gets each on a line.
func (l *progressLine) passing(text string) {
	fmt.Fprint(os.Stderr, yesOr(l.terminal, "\r"+text+"\x1b[K", text+"\n"))
}

func (l *progressLine) bar(done, all int, news string) {
	const width = 30
	filled := width * min(done, all) / all
	l.passing(fmt.Sprintf("[%s%s] %d/%d  %s",
		strings.Repeat("#", filled), strings.Repeat(".", width-filled), done, all, news))
}

func (l *progressLine) clear() {
	if l.terminal {
		l.passing("")
	}
}

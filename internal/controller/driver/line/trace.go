package line

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
)

const hidden = "[hidden]"

// Quote makes a switch's words fit for a log: short, on one line, and without the password, which it may have echoed.
func (s Settings) Quote(text string) string {
	return fmt.Sprintf("%.200q", strings.Join(strings.Fields(s.hide(text)), " "))
}

func (s Settings) hide(text string) string {
	if s.Password == "" {
		return text
	}
	// Hiding the user only where it is also the password would give that away.
	return strings.ReplaceAll(strings.ReplaceAll(text, s.Password, hidden), cmp.Or(s.User, s.Password), hidden)
}

// Show adds text to the trace, after a mark that says which way it went, or * for a remark.
func (s Settings) Show(mark, text string) {
	if s.Trace == nil {
		return
	}
	text = s.hide(text)
	// A connection may break in the middle of an echo. Shorter remains are more likely chance.
	for n := len(s.Password) - 1; n >= 3; n-- {
		before, cut := strings.CutSuffix(text, s.Password[:n])
		if cut {
			text = before + hidden
			break
		}
	}
	for line := range strings.Lines(text) {
		s.Trace(mark + " " + strings.ReplaceAll(strings.TrimSuffix(strconv.Quote(line)[1:], `"`), `\"`, `"`))
	}
}

func (l *Line) show(mark, text string) {
	if l.Trace != nil && l.Decode != nil {
		text = l.Decode(text)
	}
	l.Show(mark, text)
}

package line_test

import (
	"bufio"
	"context"
	"errors"
	"io"
	"strings"
	"testing"

	"lightpath/internal/controller/driver/line"
	"lightpath/internal/controller/driver/line/linetest"
)

func TestAnEchoedPasswordIsHidden(t *testing.T) {
	const password = `op"en\sesame`
	for _, echo := range []string{password + "\r\nOK", "login " + password[:8]} {
		var trace strings.Builder
		settings := linetest.Saying(echo)
		settings.Password = password
		settings.Trace = func(text string) { trace.WriteString(text + "\n") }
		_ = line.New(settings).Exchange(t.Context(), password+"\n", func(r *bufio.Reader) error {
			_, err := io.ReadAll(r)
			return err
		})
		got := trace.String() + settings.Quote(strings.Repeat("x", 195)+password)
		if strings.Contains(got, "op") || strings.Count(got, "[hidden]") != 2 {
			t.Errorf("the trace is %s", got)
		}
	}
}

func TestARefusedLoginIsNotRepeatedAtOnce(t *testing.T) {
	l := line.New(linetest.Saying(""))
	attempts := 0
	l.Greet = func(context.Context) error {
		attempts++
		return line.ErrLogin
	}
	for range 3 {
		err := l.Ready(t.Context())
		if !errors.Is(err, line.ErrLogin) || attempts != 1 {
			t.Fatalf("got %v after %d attempts", err, attempts)
		}
	}
}

func TestAnEndlessReplyEnds(t *testing.T) {
	l := line.New(linetest.Saying(strings.Repeat("x", line.MaxReply+1)))
	err := l.Exchange(t.Context(), "", func(r *bufio.Reader) error {
		_, err := line.ReadLine(r)
		return err
	})
	if err == nil || !strings.Contains(err.Error(), "16 MiB") {
		t.Errorf("got %v", err)
	}
}

// Package netconf is as much of a NETCONF client (RFC 6241 and 6242) as a driver needs.
package netconf

import (
	"bufio"
	"bytes"
	"context"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"lightpath/internal/controller/driver/line"
)

const (
	namespace    = "urn:ietf:params:xml:ns:netconf:base:1.0"
	base10       = "urn:ietf:params:netconf:base:1.0"
	base11       = "urn:ietf:params:netconf:base:1.1"
	endOfMessage = "]]>]]>"
)

// Session is one connection at a time to a server.
type Session struct {
	*line.Line
	// Capabilities are those of the last hello.
	Capabilities []string

	chunked bool
	lastID  int
}

// New returns a session on a line, which OverSSH usually makes.
func New(link *line.Line) *Session {
	s := &Session{Line: link}
	link.Greet = s.greet
	return s
}

func (s *Session) greet(ctx context.Context) error {
	const hello = `<?xml version="1.0" encoding="UTF-8"?><hello xmlns="` + namespace + `"><capabilities>` +
		`<capability>` + base10 + `</capability><capability>` + base11 + `</capability></capabilities></hello>`
	err := s.Exchange(ctx, hello+endOfMessage, func(reader *bufio.Reader) error {
		message, err := readDelimited(reader)
		if err != nil {
			return err
		}
		var theirs struct {
			XMLName      xml.Name `xml:"hello"`
			Capabilities []string `xml:"capabilities>capability"`
		}
		if xml.Unmarshal(message, &theirs) != nil {
			return fmt.Errorf("it greeted with %s, which is not NETCONF", s.Quote(string(message)))
		}
		s.Capabilities = strings.Fields(strings.Join(theirs.Capabilities, " "))
		s.chunked = slices.Contains(s.Capabilities, base11)
		return nil
	})
	if err != nil {
		return err
	}
	return s.rouse(ctx)
}

// rouse asks for nothing until the server answers. Some, such as netconfd, leave a request that arrives along with
// the hello unread until more comes. Call skips the replies.
func (s *Session) rouse(ctx context.Context) error {
	request := s.frame(`<get><filter type="subtree"/></get>`)
	return s.Exchange(ctx, request, func(reader *bufio.Reader) error {
		answered := make(chan error)
		go func() {
			_, err := s.read(reader)
			answered <- err
		}()
		for pause := 100 * time.Millisecond; ; pause *= 2 {
			select {
			case err := <-answered:
				return err
			case <-time.After(pause):
				_ = s.Send(request) // The read fails too.
			}
		}
	})
}

func (s *Session) read(reader *bufio.Reader) ([]byte, error) {
	if s.chunked {
		return readChunked(reader)
	}
	return readDelimited(reader)
}

func (s *Session) frame(operation string) string {
	s.lastID++
	message := fmt.Sprintf(`<rpc message-id="%d" xmlns="%s" xmlns:nc="%[2]s">%s</rpc>`, s.lastID, namespace, operation)
	if s.chunked {
		return fmt.Sprintf("\n#%d\n%s\n##\n", len(message), message)
	}
	return message + endOfMessage
}

type envelope struct {
	XMLName xml.Name
	ID      string `xml:"message-id,attr"`
	Errors  []struct {
		Severity string `xml:"error-severity"`
		Tag      string `xml:"error-tag"`
		Message  string `xml:"error-message"`
	} `xml:"rpc-error"`
}

// Call sends an operation, in which the prefix nc is NETCONF's, and decodes the rpc-reply.
// A refusal is its first rpc-error.
func (s *Session) Call(ctx context.Context, operation string, reply any) (refusal string, _ error) {
	err := s.Ready(ctx)
	if err != nil {
		return "", err
	}
	err = s.Exchange(ctx, s.frame(operation), func(reader *bufio.Reader) error {
		for {
			message, err := s.read(reader)
			if err != nil {
				return err
			}
			var head envelope
			if xml.Unmarshal(message, &head) != nil {
				return fmt.Errorf("it sent %s, which is not XML", s.Quote(string(message)))
			}
			// The reply to a request that the server could not parse has no id.
			if head.XMLName.Local != "rpc-reply" || (head.ID != "" && head.ID != strconv.Itoa(s.lastID)) {
				continue
			}
			for _, failure := range head.Errors {
				if strings.TrimSpace(failure.Severity) != "warning" {
					refusal = s.Quote(failure.Tag + " " + failure.Message)
					return nil
				}
			}
			err = xml.Unmarshal(message, reply)
			if err != nil {
				return fmt.Errorf("its reply does not match its YANG model: %s", s.Quote(err.Error()))
			}
			return nil
		}
	})
	return refusal, err
}

// Close ends the session.
func (s *Session) Close() { s.Line.Close(s.frame("<close-session/>")) }

func readDelimited(reader *bufio.Reader) (message []byte, _ error) {
	for !bytes.HasSuffix(message, []byte(endOfMessage)) {
		part, err := reader.ReadBytes('>')
		if err != nil {
			return nil, err
		}
		message = append(message, part...)
	}
	return bytes.TrimSpace(bytes.TrimSuffix(message, []byte(endOfMessage))), nil
}

func readChunked(reader *bufio.Reader) ([]byte, error) {
	var message bytes.Buffer
	for {
		header, err := reader.ReadString('\n')
		if err != nil {
			return nil, err
		}
		header = strings.TrimSpace(header)
		if header == "" {
			continue
		}
		if header == "##" {
			return message.Bytes(), nil
		}
		size, err := strconv.ParseUint(header[1:], 10, 32)
		if err != nil || header[0] != '#' {
			return nil, errors.New("it sent a malformed chunk")
		}
		_, err = io.CopyN(&message, reader, int64(size))
		if err != nil {
			return nil, err
		}
	}
}

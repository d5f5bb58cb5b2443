package api

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strings"
	"unicode/utf8"

	"github.com/danielgtaylor/huma/v2"

	"lightpath/internal/daemon"
)

const userLocation = "header.Lightpath-User"

// Caller is the part of a request that says who makes it.
type Caller struct {
	User   string `header:"Lightpath-User" doc:"A name for the log, percent-encoded. It is taken on trust."`
	author string
}

// Resolve implements huma.Resolver.
func (c *Caller) Resolve(ctx huma.Context) []error {
	name, err := decodeUser(c.User)
	if err != nil {
		return []error{&huma.ErrorDetail{Message: err.Error(), Location: userLocation, Value: c.User}}
	}
	name = cmp.Or(name, "someone")
	c.author = name + " on the controller's host"
	host, _, err := net.SplitHostPort(ctx.RemoteAddr())
	if err == nil {
		c.author = name + " at " + host
	}
	return nil
}

func decodeUser(header string) (string, error) {
	// Unlike a query's, this decoding leaves the plus in a+b@c.
	name, err := url.PathUnescape(header)
	switch {
	case err != nil || !utf8.ValidString(name):
		return "", errors.New("the user's name is not percent-encoded UTF-8; write it like Jos%C3%A9, and % as %25")
	case strings.ContainsFunc(name, daemon.UnfitForName):
		return "", errors.New("the user's name has a control character; use only printable ones")
	case utf8.RuneCountInString(name) > daemon.MaxUserName:
		return "", fmt.Errorf("the user's name is too long; use up to %d characters", daemon.MaxUserName)
	}
	return name, nil
}

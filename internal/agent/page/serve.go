package page

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"strconv"
	"syscall"

	"lightpath/internal/config"
	"lightpath/internal/daemon"
)

// UsualAddress is where the page is served unless that is taken, or another is given.
const UsualAddress = "127.0.0.1:7403"

// Settings say where the page is served, and to whom. Each may be empty.
type Settings struct {
	Listen                       config.Address
	TokenFile, CertFile, KeyFile string
}

// Check refuses to send the token over a network in clear.
func (s Settings) Check() error {
	if s.Listen != "" && !s.Listen.Loopback() && s.CertFile == "" {
		return errors.New("the token would cross the network in clear text; " +
			"give --cert-file and --key-file, or leave --listen out and use `ssh -L`")
	}
	return nil
}

// Serve serves the page of a running agent until the context ends. It first announces the link that opens it.
func Serve(ctx context.Context, stateDir string, settings Settings, announce func(link string) error) error {
	token, err := settings.token()
	if err != nil {
		return err
	}
	_, err = daemon.Connect(daemon.Agent, stateDir)
	if err != nil {
		return err
	}
	listener, err := settings.open()
	if err != nil {
		return err
	}
	defer listener.Close()
	err = announce(settings.link(listener.Addr().(*net.TCPAddr), token))
	if err != nil {
		return err
	}
	return daemon.Serve(ctx, listener, Handler(stateDir, token))
}

func (s Settings) token() (string, error) {
	if s.TokenFile == "" {
		return rand.Text(), nil
	}
	token, err := config.ReadSecret(s.TokenFile)
	if err != nil {
		return "", fmt.Errorf("--token-file: %w", err)
	}
	return token, nil
}

func (s Settings) open() (net.Listener, error) {
	secure := &tls.Config{MinVersion: tls.VersionTLS12}
	if s.CertFile != "" {
		certificate, err := config.ReadCertificate(s.CertFile, s.KeyFile)
		if err != nil {
			return nil, fmt.Errorf("--cert-file, --key-file: %w", err)
		}
		secure.Certificates = []tls.Certificate{*certificate}
	}
	listener, err := cmp.Or(s.Listen, UsualAddress).Listen()
	if s.Listen == "" && errors.Is(err, syscall.EADDRINUSE) {
		listener, err = config.Address("127.0.0.1:0").Listen()
	}
	if err != nil || s.CertFile == "" {
		return listener, err
	}
	return tls.NewListener(listener, secure), nil
}

// link has the token after its #, which a browser sends to no server. One from a file stays out of logs.
func (s Settings) link(bound *net.TCPAddr, token string) string {
	host, _, _ := net.SplitHostPort(string(cmp.Or(s.Listen, UsualAddress)))
	if bound.IP.IsUnspecified() {
		host, _ = os.Hostname()
	}
	link := url.URL{Scheme: "http", Host: net.JoinHostPort(host, strconv.Itoa(bound.Port)), Path: "/"}
	if s.CertFile != "" {
		link.Scheme = "https"
	}
	if s.TokenFile == "" {
		link.Fragment = "token=" + token
	}
	return link.String()
}

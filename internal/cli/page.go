package cli

import (
	"cmp"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"syscall"

	"github.com/spf13/cobra"

	agentpage "lightpath/internal/agent/page"
	"lightpath/internal/config"
	"lightpath/internal/daemon"
)

const usualPageAddress = "127.0.0.1:7403"

type pageFlags struct {
	listen                       config.Address
	tokenFile, certFile, keyFile string
}

type pageLink struct {
	URL string `json:"url"`
}

func pageCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "page",
		Short: "Serve a web page with the mesh, its warnings and this host's history",
		Long: "Prints a link that opens the page, and serves it until Ctrl-C. The page changes nothing.\n" +
			"From another machine, reach it with `ssh -L 7403:127.0.0.1:7403 HOST`.",
		Example: "  lightpath page\n  lightpath page --listen :7403 --cert-file host.crt --key-file host.key",
		Args:    cobra.NoArgs,
	}
	var f pageFlags
	cmd.Flags().Var(&f.listen, "listen", "the address to serve on (default "+usualPageAddress+", or else a free port)")
	cmd.Flags().StringVar(&f.tokenFile, "token-file", "", "a `FILE` with the token, so that it outlasts a restart")
	cmd.Flags().StringVar(&f.certFile, "cert-file", "", "serve HTTPS with the certificate in this `FILE`")
	cmd.Flags().StringVar(&f.keyFile, "key-file", "", "the `FILE` with that certificate's key")
	cmd.MarkFlagsRequiredTogether("cert-file", "key-file")
	return withAgentDir(cmd, func(stateDir string) error {
		if f.listen != "" && !f.listen.Loopback() && f.certFile == "" {
			return usageError{errors.New("the token would cross the network in clear; " +
				"give --cert-file and --key-file, or leave --listen out and use `ssh -L`")}
		}
		token, err := f.token()
		if err != nil {
			return err
		}
		_, err = daemon.Connect(daemon.Agent, stateDir)
		if err != nil {
			return err
		}
		listener, err := f.open()
		if err != nil {
			return err
		}
		defer listener.Close()
		err = printResult(cmd, pageLink{f.link(listener, token)}, f.describe)
		if err != nil {
			return err
		}
		return daemon.Serve(cmd.Context(), listener, agentpage.Handler(stateDir, token))
	})
}

func (f pageFlags) token() (string, error) {
	if f.tokenFile == "" {
		return rand.Text(), nil
	}
	token, err := config.ReadSecret(f.tokenFile)
	if err != nil {
		return "", fmt.Errorf("--token-file: %w", err)
	}
	return token, nil
}

func (f pageFlags) open() (net.Listener, error) {
	settings := &tls.Config{MinVersion: tls.VersionTLS12}
	if f.certFile != "" {
		certificate, err := config.ReadCertificate(f.certFile, f.keyFile)
		if err != nil {
			return nil, fmt.Errorf("--cert-file, --key-file: %w", err)
		}
		settings.Certificates = []tls.Certificate{*certificate}
	}
	listener, err := cmp.Or(f.listen, usualPageAddress).Listen()
	if f.listen == "" && errors.Is(err, syscall.EADDRINUSE) {
		listener, err = config.Address("127.0.0.1:0").Listen()
	}
	if err != nil || f.certFile == "" {
		return listener, err
	}
	return tls.NewListener(listener, settings), nil
}

// link has the token after its #, which a browser sends to no server. One from a file stays out of logs.
func (f pageFlags) link(listener net.Listener, token string) string {
	host, _, _ := net.SplitHostPort(string(cmp.Or(f.listen, usualPageAddress)))
	bound := listener.Addr().(*net.TCPAddr)
	if bound.IP.IsUnspecified() {
		host, _ = os.Hostname()
	}
	link := url.URL{Scheme: yesOr(f.certFile == "", "http", "https"), Path: "/"}
	link.Host = net.JoinHostPort(host, fmt.Sprint(bound.Port))
	if f.tokenFile == "" {
		link.Fragment = "token=" + token
	}
	return link.String()
}

func (f pageFlags) describe(p *page, link pageLink) {
	p.text("Open %s", link.URL)
	if f.tokenFile != "" {
		p.text("Sign in with the token in %s.", f.tokenFile)
	}
}

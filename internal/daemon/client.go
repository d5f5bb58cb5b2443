package daemon

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/user"
	"slices"
	"strings"
	"time"
	"unicode"

	"lightpath/internal/config"
)

const requestTimeout = 5 * time.Second

// ErrNoDaemon means that nothing listens where a daemon was looked for.
var ErrNoDaemon = errors.New("no daemon answers")

// Client asks one daemon.
type Client struct {
	Role        Role
	base, token string
	transport   *http.Transport
}

// Connect reaches the daemon of a role in a state directory.
func Connect(role Role, stateDir string) (*Client, error) {
	dial := func(context.Context, string, string) (net.Conn, error) {
		dir, err := os.Open(stateDir)
		if err != nil {
			return nil, err
		}
		defer dir.Close()
		return net.DialTimeout("unix", role.socketPath(dir), requestTimeout)
	}
	conn, err := dial(context.Background(), "", "")
	if errors.Is(err, fs.ErrPermission) {
		return nil, fmt.Errorf("this user may not connect to the daemon in %s; use sudo", stateDir)
	}
	if err != nil {
		const text = "%w as the %s in %s; run this on its host, check that it is started, or give its --state-dir"
		return nil, fmt.Errorf(text, ErrNoDaemon, role, stateDir)
	}
	return &Client{
		Role: role, base: "http://" + string(role), transport: &http.Transport{DialContext: dial, DisableKeepAlives: true},
	}, conn.Close()
}

// Find looks for an agent and then a controller in a state directory, or in their default ones.
func Find(stateDir string) (*Client, error) {
	var tried []string
	for _, role := range []Role{Agent, Controller} {
		dir := cmp.Or(stateDir, role.DefaultStateDir())
		client, err := Connect(role, dir)
		if !errors.Is(err, ErrNoDaemon) {
			return client, err
		}
		tried = append(tried, dir)
	}
	return nil, fmt.Errorf("%w in %s; start an agent or a controller, or give its --state-dir",
		ErrNoDaemon, strings.Join(slices.Compact(tried), " or "))
}

// Remote reaches a controller's API. It trusts the system's authorities, unless it is given others.
func Remote(address, token string, authority *x509.CertPool) (*Client, error) {
	parsed, err := url.Parse(address)
	if err != nil || parsed.Host == "" || (parsed.Scheme != "http" && parsed.Scheme != "https") {
		return nil, fmt.Errorf("%q is not a URL; write it like http://127.0.0.1:7401", address)
	}
	if parsed.Scheme == "http" && !config.Address(net.JoinHostPort(parsed.Hostname(), "80")).Loopback() {
		return nil, fmt.Errorf("the token would cross the network in clear text to %s; use https", parsed.Host)
	}
	transport := &http.Transport{
		DisableKeepAlives: true, TLSClientConfig: &tls.Config{RootCAs: authority, MinVersion: tls.VersionTLS12},
	}
	return &Client{Role: Controller, base: strings.TrimSuffix(address, "/"), token: token, transport: transport}, nil
}

// Problem is a daemon's refusal, in the form of RFC 9457.
type Problem struct {
	Status int
	Detail string
	Errors []struct {
		Message, Location string
		Value             any
	}
}

func (p *Problem) Error() string {
	if p.Detail == "validation failed" && len(p.Errors) > 0 {
		return fmt.Sprintf("%s: %s; correct it", p.Errors[0].Location, p.Errors[0].Message)
	}
	return p.Detail
}

// Get reads a route into result.
func (c *Client) Get(ctx context.Context, route string, result any) error {
	return c.Call(ctx, http.MethodGet, route, nil, result)
}

// Post invokes a route, and reads its reply into result.
func (c *Client) Post(ctx context.Context, route string, argument, result any) error {
	return c.Call(ctx, http.MethodPost, route, argument, result)
}

// Call is Post with any method. A refusal is a *Problem.
func (c *Client) Call(ctx context.Context, method, route string, argument, result any) (err error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	var body []byte
	if argument != nil {
		body, err = json.Marshal(argument)
		if err != nil {
			return err
		}
	}

	request, err := http.NewRequestWithContext(ctx, method, c.base+route, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header = http.Header{
		"Authorization": {"Bearer " + c.token}, "Content-Type": {"application/json"}, "Lightpath-User": {userName()},
	}
	response, err := c.transport.RoundTrip(request)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	if untrusted {
		return fmt.Errorf("%w; use a name that the certificate has, and give its CA certificate with --ca-file", err)
	}
	if err != nil {
		return fmt.Errorf("the %s does not answer (%w); check that it runs, and is not stopped or frozen", c.Role, err)
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusOK {
		return json.NewDecoder(response.Body).Decode(result)
	}

	reason, _ := io.ReadAll(io.LimitReader(response.Body, 4000))
	problem := &Problem{Status: response.StatusCode}
	if json.Unmarshal(reason, problem) != nil {
		problem.Detail = fmt.Sprintf("%s: %s", c.Role, strings.Join(strings.Fields(string(reason)), " "))
	}
	return problem
}

// userName is who runs the command, as the controller's API wants it for its log.
func userName() string {
	name := os.Getenv("SUDO_USER")
	current, err := user.Current()
	if name == "" && err == nil {
		name = current.Username
	}
	printable := slices.DeleteFunc([]rune(name), UnfitForName)
	return url.PathEscape(string(printable[:min(len(printable), MaxUserName)]))
}

// MaxUserName is the number of characters in the name of an author.
const MaxUserName = 64

// UnfitForName says that a character could forge or reorder a line of a log. Some scripts need the two joiners.
func UnfitForName(r rune) bool { return !unicode.IsGraphic(r) && !unicode.Is(unicode.Join_Control, r) }

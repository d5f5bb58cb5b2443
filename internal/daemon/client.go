package daemon

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"
)

const patience = 5 * time.Second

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
		return net.DialTimeout("unix", role.socketPath(dir), patience)
	}
	conn, err := dial(context.Background(), "", "")
	if errors.Is(err, fs.ErrPermission) {
		return nil, fmt.Errorf("this user may not ask the daemon in %s; use sudo", stateDir)
	} else if err != nil {
		return nil, fmt.Errorf("%w in %s; start the %s, or give its --state-dir", ErrNoDaemon, stateDir, role)
	}
	return &Client{Role: role, base: "http://" + string(role), transport: &http.Transport{DialContext: dial, DisableKeepAlives: true}}, conn.Close()
}

// Find looks for an agent and then a controller in a state directory, or in their default ones.
func Find(stateDir string) (*Client, error) {
	var tried []string
	for _, role := range []Role{Agent, Controller} {
		dir := cmp.Or(stateDir, role.DefaultStateDir())
		if client, err := Connect(role, dir); !errors.Is(err, ErrNoDaemon) {
			return client, err
		}
		tried = append(tried, dir)
	}
	return nil, fmt.Errorf("%w in %s; start an agent or a controller, or give its --state-dir", ErrNoDaemon, strings.Join(slices.Compact(tried), " or "))
}

// Remote reaches a controller's API.
func Remote(address, token string) (*Client, error) {
	if parsed, err := url.Parse(address); err != nil || parsed.Host == "" || (parsed.Scheme != "http" && parsed.Scheme != "https") {
		return nil, fmt.Errorf("%q is not a URL; write it like http://127.0.0.1:7401", address)
	}
	return &Client{Role: Controller, base: strings.TrimSuffix(address, "/"), token: token, transport: &http.Transport{DisableKeepAlives: true}}, nil
}

// Get reads a route into result.
func (c *Client) Get(ctx context.Context, route string, result any) error {
	return c.call(ctx, http.MethodGet, route, nil, result)
}

// Post invokes a route, and reads its reply into result.
func (c *Client) Post(ctx context.Context, route string, argument, result any) error {
	body, err := json.Marshal(argument)
	if err != nil {
		return err
	}
	return c.call(ctx, http.MethodPost, route, body, result)
}

func (c *Client) call(ctx context.Context, method, route string, body []byte, result any) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, c.base+route, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Authorization", "Bearer "+c.token)
	response, err := c.transport.RoundTrip(request)
	if err != nil {
		return fmt.Errorf("the %s does not answer (%w); check that it runs, and is not stopped or frozen", c.Role, err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		reason, _ := io.ReadAll(io.LimitReader(response.Body, 1000))
		return fmt.Errorf("%s: %s", c.Role, strings.Join(strings.Fields(string(reason)), " "))
	}
	return json.NewDecoder(response.Body).Decode(result)
}

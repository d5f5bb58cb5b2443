package daemon

import (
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
var ErrNoDaemon = errors.New("no agent or controller is running")

// Client asks one daemon.
type Client struct {
	Role        Role
	base, token string
	transport   *http.Transport
}

// Find looks for an agent and then a controller in a state directory, or in their default ones.
func Find(stateDir string) (*Client, error) {
	var tried []string
	for _, role := range []Role{Agent, Controller} {
		dir := stateDir
		if dir == "" {
			dir = role.DefaultStateDir()
		}
		dial := func(context.Context, string, string) (net.Conn, error) {
			open, err := os.Open(dir)
			if err != nil {
				return nil, err
			}
			defer open.Close()
			return net.DialTimeout("unix", role.socketPath(open), patience)
		}
		conn, err := dial(context.Background(), "", "")
		if err == nil {
			return &Client{Role: role, base: "http://" + string(role), transport: &http.Transport{DialContext: dial, DisableKeepAlives: true}}, conn.Close()
		} else if errors.Is(err, fs.ErrPermission) {
			return nil, fmt.Errorf("this user may not ask the daemon in %s; use sudo", dir)
		}
		tried = append(tried, dir)
	}
	return nil, fmt.Errorf("%w in %s; start one, or give its --state-dir", ErrNoDaemon, strings.Join(slices.Compact(tried), " or "))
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
	return c.call(ctx, http.MethodGet, route, result)
}

// Post invokes a route, and reads its reply into result.
func (c *Client) Post(ctx context.Context, route string, result any) error {
	return c.call(ctx, http.MethodPost, route, result)
}

func (c *Client) call(ctx context.Context, method, route string, result any) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, c.base+route, nil)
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
		reason, _ := io.ReadAll(io.LimitReader(response.Body, 300))
		return fmt.Errorf("the %s refused: %s", c.Role, strings.Join(strings.Fields(string(reason)), " "))
	}
	return json.NewDecoder(response.Body).Decode(result)
}

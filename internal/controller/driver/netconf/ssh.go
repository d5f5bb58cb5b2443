package netconf

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"

	"lightpath/internal/controller/driver/line"
)

// OverSSH returns a line to the netconf subsystem of a server whose key has one of the fingerprints.
// It logs in with the identity, unless that is nil, and with the password, unless that is empty.
func OverSSH(settings line.Settings, fingerprints []string, identity ssh.Signer) *line.Line {
	link := line.New(settings)
	client := sshClient{Settings: link.Settings, fingerprints: fingerprints}
	if identity != nil {
		client.methods = append(client.methods, ssh.PublicKeys(identity))
	}
	if settings.Password != "" {
		client.methods = append(client.methods, ssh.Password(settings.Password),
			ssh.KeyboardInteractive(func(_, _ string, questions []string, _ []bool) ([]string, error) {
				return slices.Repeat([]string{settings.Password}, len(questions)), nil
			}))
	}
	link.Open = client.open
	return link
}

type sshClient struct {
	line.Settings
	fingerprints []string
	methods      []ssh.AuthMethod
}

// unknownKey is a host key that has none of the fingerprints.
type unknownKey struct{ ssh.PublicKey }

func (k unknownKey) Error() string { return ssh.FingerprintSHA256(k.PublicKey) }

// open asks for each of the server's keys in turn, since a fingerprint does not say which kind it is of.
func (c sshClient) open(ctx context.Context) (io.ReadWriteCloser, error) {
	algorithms := []string{
		ssh.KeyAlgoED25519, ssh.KeyAlgoECDSA256, ssh.KeyAlgoECDSA384, ssh.KeyAlgoECDSA521,
		ssh.KeyAlgoRSASHA512, ssh.KeyAlgoRSASHA256, ssh.KeyAlgoRSA,
	}
	var shown []string
	for len(algorithms) > 0 {
		subsystem, err := c.connect(ctx, algorithms)
		key, unknown := errors.AsType[unknownKey](err)
		_, exhausted := errors.AsType[*ssh.AlgorithmNegotiationError](err)
		if exhausted && len(shown) > 0 {
			break
		}
		if !unknown {
			return subsystem, err
		}
		shown = append(shown, key.Error())
		algorithms = slices.DeleteFunc(algorithms, func(name string) bool {
			return name == key.Type() || (key.Type() == ssh.KeyAlgoRSA && strings.Contains(name, "rsa"))
		})
	}
	return nil, fmt.Errorf("its key is %s, which is not `host_key`; "+
		"change that only if the switch itself confirms the key", strings.Join(shown, " or "))
}

type subsystem struct {
	io.ReadWriter
	io.Closer
}

func (c sshClient) connect(ctx context.Context, algorithms []string) (_ io.ReadWriteCloser, err error) {
	raw, err := c.Dial(ctx, "tcp", c.Address)
	if err != nil {
		return nil, err
	}
	stop := context.AfterFunc(ctx, func() { _ = raw.Close() })
	defer func() {
		if !stop() {
			err = fmt.Errorf("its SSH server gave no answer within %v", c.Timeout)
		} else if err != nil {
			_ = raw.Close()
		}
	}()
	conn, channels, requests, err := ssh.NewClientConn(raw, c.Address, &ssh.ClientConfig{
		User: c.User, Auth: c.methods, HostKeyAlgorithms: algorithms,
		HostKeyCallback: func(_ string, _ net.Addr, key ssh.PublicKey) error {
			c.Show("*", "its SSH key is "+key.Type()+" "+ssh.FingerprintSHA256(key))
			if !slices.Contains(c.fingerprints, ssh.FingerprintSHA256(key)) {
				return unknownKey{key}
			}
			return nil
		},
	})
	// The library has no type for this error.
	if err != nil && strings.Contains(err.Error(), "unable to authenticate") {
		c.Show("*", err.Error())
		return nil, line.ErrLogin
	}
	if err != nil {
		return nil, err
	}
	c.Show("*", "logged in to "+string(conn.ServerVersion()))
	channel, channelRequests, err := ssh.NewClient(conn, channels, requests).OpenChannel("session", nil)
	if err != nil {
		return nil, err
	}
	go ssh.DiscardRequests(channelRequests)
	granted, err := channel.SendRequest("subsystem", true, ssh.Marshal(struct{ Name string }{"netconf"}))
	if !granted {
		refusal := errors.New("its SSH server has no netconf subsystem; NETCONF is usually on port 830")
		return nil, errors.Join(refusal, err)
	}
	return subsystem{channel, raw}, nil
}

package rig

import (
	"bytes"
	"cmp"
	"context"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"

	"lightpath/internal/config"
	"lightpath/internal/controller/driver"
	"lightpath/internal/controller/driver/line"
	"lightpath/internal/controller/driver/netconf"
	"lightpath/internal/lab"
)

const opticalSwitch = `xmlns="http://www.polatis.com/yang/optical-switch"`

// yangModule has the shape of Polatis's. What is read-only there is configuration here, so that the rig can fill it in.
const yangModule = `module optical-switch {
  namespace "http://www.polatis.com/yang/optical-switch";
  prefix opsw;
  revision %s;
  container cross-connects {
    list %s {
      key ingress;
      leaf ingress { type uint32; }
      leaf egress { type uint32 { range "1..%d"; } mandatory true; }
    }
  }
  container product-information { leaf model-name { type string; } }
  container %s {
    list port { key port-id; leaf port-id { type uint32; } leaf %s { type string; } }
  }
  container opm-power {
    list port { key port-id; leaf port-id { type uint32; } leaf power { type decimal64 { fraction-digits 2; } } }
  }
}`

var pairPattern = regexp.MustCompile(`<ingress>(\d+)</ingress>\s*<egress>(\d+)</egress>`)

// netconf runs Yuma123's netconfd, which knows the model and nothing of switches, behind an SSH server with two keys.
func (r *Rig) netconf(revision, list string, chunked bool) error {
	protocols := "netconf1.0"
	notification := `<notification xmlns="urn:ietf:params:xml:ns:netconf:notification:1.0"/>`
	r.chatter = notification + "]]>]]>"
	if chunked {
		protocols = "netconf1.0 netconf1.1"
		r.chatter = fmt.Sprintf("\n#%d\n%s\n##\n", len(notification), notification)
	}
	r.Batches = true
	r.OneWay = true
	r.order = "<edit-config>"
	container := "port-config"
	leaf := "status"
	prefix := ""
	if list == "pairs" {
		container = "ports"
		leaf = "port-status"
		prefix = "PO_"
	}

	module := r.lab.Path("optical-switch.yang")
	err := os.WriteFile(module, fmt.Appendf(nil, yangModule, revision, list, size+Broken-1, container, leaf), 0o600)
	if err != nil {
		return err
	}
	_, err = r.lab.Start(lab.Switch, nil, nil, "env", "HOME="+r.lab.Path(),
		"netconfd", "--module="+module, "--target=running", "--no-startup",
		"--superuser=admin", "--port=830", "--protocols="+protocols, "--ncxserver-sockname="+r.lab.Path("netconfd.sock"))
	if err != nil {
		return err
	}

	edit := func(format string, args ...any) error {
		_, err := r.callNetconfd(`<edit-config><target><running/></target><config>` +
			fmt.Sprintf(format, args...) + `</config></edit-config>`)
		return err
	}
	r.Clear = func() error { return edit(`<cross-connects %s nc:operation="replace"/>`, opticalSwitch) }
	r.Meddle = func(f driver.Fibre) error {
		return edit(`<cross-connects %s><%s><ingress>%d</ingress><egress>%d</egress></%[2]s></cross-connects>`,
			opticalSwitch, list, f.From, size+f.To)
	}

	status := func(fibre int, state string) string {
		return fmt.Sprintf("<port><port-id>%d</port-id><%s>%s</%[2]s></port>", fibre, leaf, prefix+strings.ToUpper(state))
	}
	setStates := func(ports string) error { return edit(`<%s %s>%s</%[1]s>`, container, opticalSwitch, ports) }
	r.SetState = func(port int, side Side, state string) error { return setStates(status(port+int(side), state)) }
	r.Table = func() (fibres []driver.Fibre, _ error) {
		reply, err := r.callNetconfd(`<get-config><source><running/></source></get-config>`)
		for _, match := range pairPattern.FindAllStringSubmatch(reply, -1) {
			fibres = append(fibres, driver.Fibre{From: number(match[1]), To: number(match[2]) - size})
		}
		return fibres, err
	}

	starting, cancel := context.WithTimeout(r.ctx, time.Minute)
	defer cancel()
	err = lab.Await(starting, func() error {
		return edit(`<product-information %s><model-name>N-VST-%dx%[2]d</model-name></product-information>`+
			`<opm-power %[1]s><port><port-id>%[3]d</port-id><power>%s</power></port></opm-power>`,
			opticalSwitch, size, size+2, dark)
	})
	if err != nil {
		return err
	}
	var enabled strings.Builder
	for fibre := 1; fibre <= 2*size; fibre++ {
		enabled.WriteString(status(fibre, "enabled"))
	}
	return cmp.Or(setStates(enabled.String()), r.serveSSH(!chunked))
}

// subsystem is a session with netconfd, by the program that sshd would start.
type subsystem struct {
	io.Reader
	io.Writer
	cmd *exec.Cmd
}

func (s subsystem) Close() error { return s.cmd.Process.Kill() }

func (r *Rig) dialNetconfd() (io.ReadWriteCloser, error) {
	cmd := exec.CommandContext(r.ctx, "netconf-subsystem", "--ncxserver-sockname=830@"+r.lab.Path("netconfd.sock"))
	cmd.Env = []string{"USER=admin", "SSH_CONNECTION=127.0.0.1 1 127.0.0.1 830"}
	input, inputErr := cmd.StdinPipe()
	output, outputErr := cmd.StdoutPipe()
	err := cmp.Or(inputErr, outputErr, cmd.Start())
	if err != nil {
		return nil, err
	}
	r.running.Go(func() { _ = cmd.Wait() })
	return subsystem{output, input, cmd}, nil
}

func (r *Rig) callNetconfd(operation string) (string, error) {
	link := line.New(line.Settings{Timeout: time.Minute})
	link.Open = func(context.Context) (io.ReadWriteCloser, error) { return r.dialNetconfd() }
	session := netconf.New(link)
	defer session.Close()
	var reply struct {
		Text string `xml:",innerxml"`
	}
	refusal, err := session.Call(r.ctx, operation, &reply)
	if refusal != "" {
		return "", errors.New(refusal)
	}
	return reply.Text, err
}

func (r *Rig) serveSSH(byKey bool) error {
	password, err := config.ReadSecret(r.passwordFile())
	server := &ssh.ServerConfig{PasswordCallback: func(client ssh.ConnMetadata, given []byte) (*ssh.Permissions, error) {
		if client.User() != "admin" || string(given) != password {
			return nil, errors.New("wrong password")
		}
		return &ssh.Permissions{}, nil
	}}
	_, first, firstErr := ed25519.GenerateKey(nil)
	second, secondErr := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	err = cmp.Or(err, firstErr, secondErr)
	if err != nil {
		return err
	}

	// The config names the key that the driver asks for second.
	var fingerprint string
	for _, key := range []any{first, second} {
		signer, err := ssh.NewSignerFromKey(key)
		if err != nil {
			return err
		}
		server.AddHostKey(signer)
		fingerprint = ssh.FingerprintSHA256(signer.PublicKey())
	}

	login := "password_file: switch.password"
	if byKey {
		login, err = r.admitByKey(server)
		if err != nil {
			return err
		}
	}
	address, err := r.listen(func(conn net.Conn) { r.serveSubsystem(conn, server) })
	r.Config = fmt.Sprintf("driver: polatis, protocol: netconf, address: '%v', user: admin, %s, host_key: '%s'",
		address, login, fingerprint)
	return err
}

// admitByKey writes a private key that the server takes, and returns the setting that names it.
func (r *Rig) admitByKey(server *ssh.ServerConfig) (setting string, _ error) {
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return "", err
	}
	server.PublicKeyCallback = func(_ ssh.ConnMetadata, key ssh.PublicKey) (*ssh.Permissions, error) {
		if !bytes.HasSuffix(key.Marshal(), public) {
			return nil, errors.New("wrong key")
		}
		return &ssh.Permissions{}, nil
	}
	block, err := ssh.MarshalPrivateKey(private, "")
	if err != nil {
		return "", err
	}
	return "identity_file: identity", os.WriteFile(r.lab.Path("identity"), pem.EncodeToMemory(block), 0o600)
}

func (r *Rig) serveSubsystem(conn net.Conn, server *ssh.ServerConfig) {
	_, channels, requests, err := ssh.NewServerConn(conn, server)
	if err != nil {
		return
	}
	go ssh.DiscardRequests(requests)
	offer, open := <-channels
	if !open {
		return
	}
	front, channelRequests, err := offer.Accept()
	if err != nil {
		return
	}
	request, open := <-channelRequests
	if open && request.Type == "subsystem" && strings.HasSuffix(string(request.Payload), "netconf") {
		back, err := r.dialNetconfd()
		if request.Reply(err == nil, nil) == nil && err == nil {
			r.join(front, back)
		}
	}
}

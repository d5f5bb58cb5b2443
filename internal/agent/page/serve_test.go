package page

import (
	"net"
	"testing"
)

func TestTheTokenNeverCrossesANetworkInClear(t *testing.T) {
	for settings, allowed := range map[Settings]bool{
		{}:                                      true,
		{Listen: "[::1]:7403"}:                  true,
		{Listen: ":7403"}:                       false,
		{Listen: "192.0.2.1:7403"}:              false,
		{Listen: ":7403", CertFile: "host.crt"}: true,
	} {
		err := settings.Check()
		if (err == nil) != allowed {
			t.Errorf("%+v: got %v", settings, err)
		}
	}
}

func TestTheLinkHasTheBoundPortAndOnlyATokenThatIsInNoFile(t *testing.T) {
	bound := &net.TCPAddr{IP: net.IPv6loopback, Port: 40000}
	for settings, want := range map[Settings]string{
		{}:                                      "http://127.0.0.1:40000/#token=secret",
		{Listen: "[::1]:0", TokenFile: "token"}: "http://[::1]:40000/",
		{Listen: "localhost:0", CertFile: "host.crt"}: "https://localhost:40000/#token=secret",
	} {
		got := settings.link(bound, "secret")
		if got != want {
			t.Errorf("%+v: got %s, want %s", settings, got, want)
		}
	}
}

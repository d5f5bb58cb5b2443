package management

import (
	"net/netip"
	"strconv"
	"testing"
)

func TestEveryNetmaskInEveryForm(t *testing.T) {
	for bits := 1; bits <= 32; bits++ {
		settings := Settings{Address: netip.MustParseAddr("198.18.0.5"), Bits: bits}
		for _, text := range []string{settings.Netmask(), strconv.Itoa(bits), "/" + strconv.Itoa(bits)} {
			got, err := ParseNetmask(text)
			if got != bits || settings.Check() != nil {
				t.Errorf("%s gave %d, %v, %v", text, got, err, settings.Check())
			}
		}
	}
	for _, text := range []string{"255.0.255.0", "0.0.0.255", "0.0.0.0", "33", "-1", "", "ffff::"} {
		got, err := ParseNetmask(text)
		if err == nil {
			t.Errorf("%q gave %d", text, got)
		}
	}
}

func TestTheEndsOfANetworkAreNoHosts(t *testing.T) {
	for text, valid := range map[string]bool{
		"10.0.1.0/24": false, "10.0.1.255/24": false, "10.0.1.0/22": true, "10.0.3.255/22": false, "10.0.1.0/31": true,
	} {
		prefix := netip.MustParsePrefix(text)
		err := (Settings{Address: prefix.Addr(), Bits: prefix.Bits()}).Check()
		if (err == nil) != valid {
			t.Errorf("%s gave %v", text, err)
		}
	}
}

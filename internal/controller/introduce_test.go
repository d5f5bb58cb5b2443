package controller

import "testing"

func TestAStandbyLinksOnlyToAPageThatOthersCanReach(t *testing.T) {
	for _, c := range []struct {
		api            APIConfig
		hostname, want string
	}{
		{APIConfig{Listen: "127.0.0.1:7401"}, "ctl1", ""},
		{APIConfig{Listen: ":7401"}, "localhost", ""},
		{APIConfig{Listen: ":7401"}, "ctl1", "https://ctl1:7401"},
		{APIConfig{Listen: "[2001:db8::1]:7401"}, "ctl1", "https://[2001:db8::1]:7401"},
		{APIConfig{Listen: "127.0.0.1:7401", URL: "https://noc.example/ctl1/"}, "ctl1", "https://noc.example/ctl1/"},
		{APIConfig{URL: "javascript://ctl1/alert(1)"}, "ctl1", ""},
		{APIConfig{URL: "https://ctl1/#token=secret"}, "ctl1", ""},
	} {
		got := pageOf(c.api.introduce(c.hostname))
		if got != c.want {
			t.Errorf("%+v on %s gives %q, want %q", c.api, c.hostname, got, c.want)
		}
	}
}

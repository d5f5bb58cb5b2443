package polatis

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"lightpath/internal/controller/driver"
	"lightpath/internal/controller/driver/line"
	"lightpath/internal/controller/driver/line/linetest"
	"lightpath/internal/controller/driver/netconf"
)

var twoFibres = []driver.Entry{{Fibre: driver.Fibre{From: 1, To: 18}}, {Fibre: driver.Fibre{From: 2, To: 17}}}

func TestSCPIListing(t *testing.T) {
	for _, text := range []string{"(@1,2),(@18,17)\r\n", "1\n(@1, 2), (@18, 17)\r"} {
		got, err := NewSCPI(linetest.Saying(text)).List(t.Context())
		if !slices.Equal(got, twoFibres) {
			t.Errorf("%q gave %v, %v", text, got, err)
		}
	}
	for _, text := range []string{
		"\r\n", "(@1,2),(@18)\r\n", "(@1:2),(@17:18)\r\n", "(@1),(@17);(@2),(@18)\r\n", "(@),(@)",
	} {
		got, err := NewSCPI(linetest.Saying(text)).List(t.Context())
		if err == nil {
			t.Errorf("%q gave %v", text, got)
		}
	}
}

func TestSCPIIdentity(t *testing.T) {
	got, err := NewSCPI(linetest.Saying("Polatis,N-OST-8x16-LA1,1,2\r\n8,16\r\n")).Identify(t.Context())
	if err != nil || got.EgressOffset != 8 || !got.Has(driver.Fibre{From: 8, To: 24}) ||
		got.Has(driver.Fibre{From: 9, To: 17}) {
		t.Errorf("got %+v, %v", got, err)
	}
	_, err = NewSCPI(linetest.Saying("Polatis,N-OST-32xCC-LA1,1,2\r\n")).Identify(t.Context())
	if err == nil {
		t.Error("reconfigurable ports were taken for fixed ones")
	}
}

func TestSCPIStates(t *testing.T) {
	got, err := NewSCPI(linetest.Saying("ALARM 7\r\n(E, D,U,F)\r\n1\r\n")).States(t.Context())
	if !maps.Equal(got, map[int]string{2: driver.Disabled, 4: driver.Failed}) {
		t.Errorf("got %v, %v", got, err)
	}
	for _, text := range []string{"1\r\n", "(E,,D)\r\n1\r\n", "(E,D)\r\n"} {
		got, err := NewSCPI(linetest.Saying(text)).States(t.Context())
		if err == nil {
			t.Errorf("%q gave %v", text, got)
		}
	}
}

func TestNETCONFStates(t *testing.T) {
	// A server may ignore the filter.
	reply := "<rpc-reply><data><port-config>"
	for i, status := range []string{"ENABLED", " DISABLED ", "UNSUPPORTED", "FAILED"} {
		reply += fmt.Sprintf("<port><port-id>%d</port-id><status>%s</status></port>", i+1, status)
	}
	got, err := netconfSaying("1.0", reply+"</port-config></data></rpc-reply>]]>]]>").States(t.Context())
	if !maps.Equal(got, map[int]string{2: driver.Disabled, 4: driver.Failed}) {
		t.Errorf("got %v, %v", got, err)
	}
	got, err = netconfSaying("1.0", "<rpc-reply><rpc-error/></rpc-reply>]]>]]>").States(t.Context())
	if err == nil {
		t.Errorf("a refusal gave %v", got)
	}
}

func netconfSaying(version, text string) *NETCONF {
	hello := "<hello><capabilities><capability>\n urn:ietf:params:netconf:base:" + version +
		"\n</capability></capabilities></hello>]]>]]>"
	hello += map[string]string{"1.0": "<rpc-reply/>]]>]]>", "1.1": "\n#12\n<rpc-reply/>\n##\n"}[version]
	return NewNETCONF(netconf.New(line.New(linetest.Saying(hello+text))), 0)
}

const listing = `<rpc-reply message-id="2"><data><cross-connects><pair><ingress>1</ingress><egress>18</egress></pair>` +
	`<pair><ingress> 2 </ingress><egress>17</egress></pair></cross-connects></data></rpc-reply>`

func TestNETCONFListing(t *testing.T) {
	const others = `<notification/>]]>]]><rpc-reply message-id="7"><data/></rpc-reply>]]>]]>`
	devices := []*NETCONF{netconfSaying("1.0", others+listing+"]]>]]>")}
	chunks := ""
	for chunk := range slices.Chunk([]byte(listing), 7) {
		chunks += fmt.Sprintf("\n#%d\n%s", len(chunk), chunk)
	}
	devices = append(devices, netconfSaying("1.1", chunks+"\n##\n"))
	for i, device := range devices {
		got, err := device.List(t.Context())
		if !slices.Equal(got, twoFibres) {
			t.Fatalf("case %d gave %v, %v", i, got, err)
		}
	}
	for _, text := range []string{
		"<rpc-reply><ok/></rpc-reply>", "<rpc-reply><rpc-error/><data/></rpc-reply>",
		strings.Replace(listing, "18", "x", 1), listing[:90],
	} {
		got, err := netconfSaying("1.0", text+"]]>]]>").List(t.Context())
		if err == nil {
			t.Errorf("%q gave %v", text, got)
		}
	}
}

func FuzzListing(f *testing.F) {
	f.Add("(@1,2),(@18,17)\r\n")
	f.Add(fmt.Sprintf("\n#%d\n%s\n##\n", len(listing), listing))
	f.Fuzz(func(t *testing.T, text string) {
		for _, device := range []driver.Device{
			NewSCPI(linetest.Saying(text)), netconfSaying("1.0", text), netconfSaying("1.1", text),
		} {
			got, err := device.List(t.Context())
			if err == nil && len(got) > strings.Count(text, ",")+strings.Count(text, "<") {
				t.Errorf("got %v", got)
			}
		}
	})
}

func FuzzStates(f *testing.F) {
	f.Add("(E,D,F)\r\n1\r\n")
	f.Add("<rpc-reply><data><ports><port><port-status>PO_FAILED</port-status></port></ports></data></rpc-reply>]]>]]>")
	f.Fuzz(func(t *testing.T, text string) {
		for _, device := range []driver.Inspector{NewSCPI(linetest.Saying(text)), netconfSaying("1.0", text)} {
			got, err := device.States(t.Context())
			if err == nil && len(got) > strings.Count(text, "D")+strings.Count(text, "F")+strings.Count(text, "&#") {
				t.Errorf("got %v", got)
			}
		}
	})
}

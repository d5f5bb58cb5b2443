package calient

import (
	"slices"
	"strings"
	"testing"

	"lightpath/internal/controller/driver"
	"lightpath/internal/controller/driver/line/linetest"
)

const header = "\r\n\n   SWITCH1 26-01-31 12:00:00\r\n"

func saying(text string) *Switch {
	settings := linetest.Saying("\xff\xfb\x01agent> ACT-USER::admin:1::/*x;\r\n" + header + "M  1 COMPLD\r\n   \"admin\"\r\n   /* NOTICE; \"a/b */\r\n;" + text)
	settings.Password = "/*x"
	return New(settings)
}

const (
	twoWay = `   "1.1.1-1.1.2:SRCPORT=1.1.1,DSTPORT=1.1.2,GRPNAME=SYSTEM,CONNNAME=1.1.1-1.1.2,CONNTYPE=2WAY,AS=UMA,OS=RDY,OC=OK,PS=UPR,AL=CL"` + "\r\n"
	oneWay = `   "2.1.1>6.8.8:SRCPORT=2.1.1,DSTPORT=6.8.8,GRPNAME=SYSTEM,CONNNAME=\"x;DLT-CRS-ALL\",CONNTYPE=1WAY,AS=IS,OS=IS,OC=OK"` + "\r\n"
	report = header + "** 17 REPT ALM CRS\r\n   \"1.1.1>1.1.2:MJ,LOS\"\r\n;"
)

func TestListing(t *testing.T) {
	want := []driver.Entry{
		{Fibre: driver.Fibre{From: 111, To: 112}, Inactive: true}, {Fibre: driver.Fibre{From: 112, To: 111}, Inactive: true},
		{Fibre: driver.Fibre{From: 211, To: 688}, Foreign: true},
	}
	text := "\r\nagent> IP 2\r\n<" + report + header + "M  1 DENY\r\n;" + header + "M  2 COMPLD\r\n" + twoWay + ">" + report + header + "M  2 COMPLD\r\n" + oneWay + ";"
	for i := range len(text) {
		if got, err := saying(text[:i] + "\xff\xfd\x03\xff\xfa\x18\x01\xff\xf0" + text[i:]).List(t.Context()); !slices.Equal(got, want) {
			t.Fatalf("a negotiation at byte %d gave %v, %v", i, got, err)
		}
		if got, err := saying(text[:i]).List(t.Context()); err == nil {
			t.Fatalf("the first %d bytes gave %v", i, got)
		}
	}
	for _, text := range []string{"M  2 DENY\r\n   PICC\r\n;", "M  0 DENY\r\n;", "M  2 PRTL\r\n" + twoWay + ";", "M  2 COMPLD\r\n   \"1.1.1,1.1.2\"\r\n;"} {
		if got, err := saying(header + text).List(t.Context()); err == nil {
			t.Errorf("%q gave %v", text, got)
		}
	}
}

func TestACredentialCannotEndItsCommand(t *testing.T) {
	for _, password := range []string{"x;DLT-CRS-ALL", "a:b", "a,b", `a"b`, "a\nb", "a\xffb", ""} {
		settings, sent := linetest.Saying(""), false
		settings.Password, settings.Trace = password, func(text string) { sent = sent || text[0] == '>' }
		if _, err := New(settings).List(t.Context()); err == nil || sent {
			t.Errorf("%q was sent", password)
		}
	}
}

func FuzzListing(f *testing.F) {
	f.Add(report + header + "M  2 COMPLD\r\n" + twoWay + oneWay + ";")
	f.Fuzz(func(t *testing.T, text string) {
		if got, err := saying(text).List(t.Context()); err == nil && len(got) > strings.Count(text, `"`) {
			t.Errorf("got %v", got)
		}
	})
}

package calient

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"lightpath/internal/controller/driver"
	"lightpath/internal/controller/driver/line/linetest"
)

const header = "\r\n\n   SWITCH1 26-01-31 12:00:00\r\n"

func saying(text string) *Switch {
	const echo = "\xff\xfb\x01agent> ACT-USER::admin:1::/*x;\r\n"
	settings := linetest.Saying(echo + header + "M  1 COMPLD\r\n   \"admin\"\r\n   /* NOTICE; \"a/b */\r\n;" + text)
	settings.Password = "/*x"
	return New(settings)
}

const (
	twoWay = `   "1.1.1-1.1.2:SRCPORT=1.1.1,DSTPORT=1.1.2,GRPNAME=SYSTEM,CONNNAME=1.1.1-1.1.2,CONNTYPE=2WAY,` +
		`AS=UMA,OS=RDY,OC=OK,PS=UPR,AL=CL"` + "\r\n"
	oneWay = `   "2.1.1>6.8.8:SRCPORT=2.1.1,DSTPORT=6.8.8,GRPNAME=SYSTEM,CONNNAME=\"x;DLT-CRS-ALL\",CONNTYPE=1WAY,` +
		`AS=IS,OS=IS,OC=OK"` + "\r\n"
	report  = header + "** 17 REPT ALM CRS\r\n   \"1.1.1>1.1.2:MJ,LOS\"\r\n;"
	nothing = "   IIAC\r\n   /* Invalid Connection */\r\n"
)

var bothRows = []driver.Entry{
	{Fibre: driver.Fibre{From: 111, To: 112}, Inactive: true},
	{Fibre: driver.Fibre{From: 112, To: 111}, Inactive: true},
	{Fibre: driver.Fibre{From: 211, To: 688}, Foreign: true},
}

func block(tagAndCode, body, end string) string {
	return header + "M  " + tagAndCode + "\r\n" + body + end
}

func TestListing(t *testing.T) {
	text := "\r\nagent> IP 2\r\n<" + report + block("1 DENY", "", ";") +
		block("2 COMPLD", twoWay, ">") + report + block("2 COMPLD", oneWay, ";")
	for i := range len(text) {
		got, err := saying(text[:i] + "\xff\xfd\x03\xff\xfa\x18\x01\xff\xf0" + text[i:]).List(t.Context())
		if !slices.Equal(got, bothRows) {
			t.Fatalf("a negotiation at byte %d gave %v, %v", i, got, err)
		}
		got, err = saying(text[:i]).List(t.Context())
		if err == nil {
			t.Fatalf("the first %d bytes gave %v", i, got)
		}
	}
}

func TestWholeListings(t *testing.T) {
	for name, c := range map[string]struct {
		text string
		want []driver.Entry
	}{
		"RTRV and >":      {block("2 RTRV", twoWay, ">") + block("2 COMPLD", oneWay, ";"), bothRows},
		"RTRV and ;":      {block("2 RTRV", twoWay, ";") + block("2 COMPLD", oneWay, ";"), bothRows},
		"an empty end":    {block("2 COMPLD", twoWay+oneWay, ">") + block("2 COMPLD", "", ";"), bothRows},
		"the second form": {block("2 DENY", nothing, ";") + block("3 COMPLD", twoWay+oneWay, ";"), bothRows},
		"no connections":  {block("2 DENY", nothing, ";") + block("3 DENY", "   IISP\r\n", ";"), nil},
	} {
		got, err := saying(c.text).List(t.Context())
		if err != nil || !slices.Equal(got, c.want) {
			t.Errorf("%s gave %v, %v", name, got, err)
		}
	}
}

func TestAPartOfAListingIsNoListing(t *testing.T) {
	for name, text := range map[string]string{
		"denied":           block("2 DENY", "   PICC\r\n", ";"),
		"denied as 0":      block("0 DENY", "", ";"),
		"partial":          block("2 PRTL", twoWay, ";"),
		"partial at first": block("2 PRTL", twoWay, ">") + block("2 COMPLD", oneWay, ";"),
		"denied midway":    block("2 COMPLD", twoWay, ">") + block("2 DENY", nothing, ";"),
		"another's rows":   block("2 COMPLD", "   \"1.1.1,1.1.2\"\r\n", ";"),
	} {
		got, err := saying(text + block("3 DENY", "   PICC\r\n", ";")).List(t.Context())
		if err == nil || errors.Is(err, driver.ErrStale) {
			t.Errorf("%s gave %v, %v", name, got, err)
		}
	}
}

func TestOnlyAWholeListOfPortsIsBelieved(t *testing.T) {
	for code, lacks := range map[string]bool{"COMPLD": true, "PRTL": false} {
		ports := block("3 "+code, "   \"1.1.1:WX\"\r\n", ">") + block("3 COMPLD", "   \"1.1.2:WX\"\r\n", ";")
		got, err := saying(block("2 COMPLD", "", ";") + ports).Identify(t.Context())
		if err != nil || (got.Has != nil) != lacks || (lacks && !got.Has(driver.Fibre{From: 111, To: 112})) {
			t.Errorf("%s gave %+v, %v", code, got, err)
		}
	}
}

func TestPortNumbersStayAsRecorded(t *testing.T) {
	for name, want := range map[string]int{"2.3.6": 236, "0.1b.1": 10024, "10.13a.2": 26209, "31.99b.8": 61199} {
		got, err := ParsePort(name)
		if got != want || portName(want) != name {
			t.Errorf("%s gave %d, %v, and %d gave %s", name, got, err, want, portName(want))
		}
	}
	for _, name := range []string{"", "236", "2.3", "2.13.6", "32.1a.1", "10.1c.1", "10.1a.9", "1.1.1;"} {
		got, err := ParsePort(name)
		if err == nil {
			t.Errorf("%q gave %d", name, got)
		}
	}
}

func TestACredentialCannotEndItsCommand(t *testing.T) {
	for _, password := range []string{"x;DLT-CRS-ALL", "a:b", "a,b", `a"b`, "a\nb", "a\xffb", ""} {
		sent := false
		settings := linetest.Saying("")
		settings.Password = password
		settings.Trace = func(text string) { sent = sent || text[0] == '>' }
		_, err := New(settings).List(t.Context())
		if err == nil || sent {
			t.Errorf("%q was sent", password)
		}
	}
}

func FuzzListing(f *testing.F) {
	f.Add(report + block("2 COMPLD", twoWay, ">") + block("2 COMPLD", oneWay, ";"))
	f.Fuzz(func(t *testing.T, text string) {
		got, err := saying(text).List(t.Context())
		if err == nil && len(got) > strings.Count(text, `"`) {
			t.Errorf("got %v", got)
		}
	})
}

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"lightpath/internal/campaign/counters"
	"lightpath/internal/fabric"
	"lightpath/internal/lab"
	"lightpath/internal/testenv"
)

const snmpdConfig = `rocommunity sesame
createUser poller SHA-256 open-sesame AES open-sesame
rouser poller priv
pass -p 1 .1.3.6.1.2.1.31.1.1.1.6.1 /bin/sh %s
`

// wrappingCounter stands in for that of snmpd's loopback, which could not count so far. It wraps at its third reading.
const wrappingCounter = `[ "$1" = -g ] || exit 0
echo >>$0.count; echo $2; echo counter64
case $(wc -l <$0.count) in 1) echo 18446744073709351616;; 2) echo 18446744073709451616;; *) echo 100000;; esac`

func TestCountersOverSNMPSurviveAWrapAndARestart(t *testing.T) {
	testenv.NeedPrograms(t, "snmpd")
	b := campaignLab(t, `
every: 30s
tests: {kind: throughput, time: 30s, warm_up: 0s}
sites: b
counters:
  every: 4s
  interfaces: [eth0, eth9]
  snmp:
    - {name: v2c, address: b, ports: [eth0, 1, Gi0/9], community_file: community}
    - {name: v3, address: b6, ports: eth0, user: poller, auth: SHA-256,
       auth_password_file: password, privacy_password_file: password}
    - {name: wrong, address: b, ports: eth0, user: poller, auth: sha256, auth_password_file: community}
`)
	b.write("community", "sesame\n")
	b.write("password", "open-sesame\r\n")
	config := b.write("snmpd.conf", fmt.Sprintf(snmpdConfig, b.write("counter.sh", wrappingCounter)))
	start := func() *lab.Process {
		return b.background("b", "env", "MIBS=", "SNMP_PERSISTENT_DIR="+b.Path("snmp"),
			"snmpd", "-f", "-C", "-c", config, "-Lf", b.Path("snmpd.log"), "udp:161,udp6:161")
	}
	snmpd := start()
	b.awaitOutput("b", "ss -lun", `\]:161`)
	b.startCampaign()
	seen := 0
	await := func(port string, holds func(counters.Sample) bool) {
		t.Helper()
		b.await(func() error {
			samples := b.whole("report", "--counters").Samples
			for _, s := range samples {
				if s.In != nil && max(*s.In, *s.Out) > testRate {
					t.Fatalf("%s %s carried %v and %v", s.Device, s.Port, *s.In, *s.Out)
				}
			}
			return errorIf(!slices.ContainsFunc(samples[seen:], func(s counters.Sample) bool {
				return s.Device+" "+s.Port == port && holds(s)
			}), "%s is not as wanted in %+v", port, samples)
		})
	}
	receives := func(s counters.Sample) bool { return s.In != nil && *s.In > siteRate/4 && *s.Out < *s.In/4 }
	says := func(text string) func(counters.Sample) bool {
		return func(s counters.Sample) bool { return s.In == nil && strings.Contains(s.Problem, text) }
	}
	await("a eth0", func(s counters.Sample) bool { return s.Out != nil && *s.Out > siteRate/4 })
	await("a eth9", says("no interface"))
	await("v2c eth0", receives)
	await("v3 eth0", receives)
	await("v2c Gi0/9", says(`"eth0"`))
	await("wrong eth0", says("passwords"))
	await("v2c 1", func(s counters.Sample) bool {
		return s.In != nil && (*s.In-fabric.RateOf(200_000, fabric.Seconds(s.Seconds)))/10 == 0
	})

	seen = len(b.whole("report", "--counters").Samples)
	_ = snmpd.Stop()
	start()
	await("v3 eth0", says("reset"))
	seen = len(b.whole("report", "--counters").Samples)
	await("v3 eth0", receives)
	b.campaign("report", "--html", "-").wantSuccess(t, "v3 eth0", `class="line"`)
}

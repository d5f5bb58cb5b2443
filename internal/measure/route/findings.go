package route

import (
	"cmp"
	"fmt"
	"strings"

	"lightpath/internal/fabric"
)

// Err says that the host was not reached.
func (r Result) Err() error {
	if r.Reached {
		return nil
	}
	return fmt.Errorf("%s was not reached; check the address, and whether a firewall drops ICMP", r.Host)
}

// Findings are a sentence on loss, and one on the MTU if that was found.
func (r Result) Findings() []string {
	if r.MTU == nil {
		return []string{r.lossFinding()}
	}
	return []string{r.lossFinding(), r.mtuFinding()}
}

func (r Result) lossFinding() string {
	if r.Loss == nil {
		return "No packet to the host was lost."
	}
	share := fabric.Share(r.Loss.Share)
	if r.Loss.Hop != nil {
		const text = "%v of the packets are lost, starting at %s or on the link before it."
		return fmt.Sprintf(text, share, r.hopName(*r.Loss.Hop))
	}
	const text = "%v of the packets are lost, starting between %s and %s; a longer --time narrows that down."
	return fmt.Sprintf(text, share, r.hopName(r.Loss.First), r.hopName(r.Loss.Last))
}

func (r Result) mtuFinding() string {
	mtu := r.MTU
	if mtu.Hop == nil {
		return fmt.Sprintf("The path MTU is %d bytes, the same as this host's.", mtu.Bytes)
	}
	told := "and a router reports that by ICMP"
	if mtu.BlackHole {
		told = "and NO ROUTER REPORTS IT. This MTU black hole stalls TCP: raise the MTU there, or lower this host's"
	}
	const text = "The path MTU is %d bytes, below this host's %d. Larger packets do not reach %s, %s."
	return fmt.Sprintf(text, mtu.Bytes, mtu.Interface, r.hopName(*mtu.Hop), told)
}

func (r Result) hopName(number int) string {
	addresses := strings.Join(r.Hops[number-1].Addresses, " ")
	return fmt.Sprintf("hop %d (%s)", number, cmp.Or(addresses, "-"))
}

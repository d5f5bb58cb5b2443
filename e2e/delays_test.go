package e2e

import (
	"testing"
	"time"

	"lightpath/internal/lab"
	"lightpath/internal/testenv"
)

func longerPrimary(o *lab.Options) { o.Primary.Delay = 10 * time.Millisecond }

func TestALongerPrimaryIsStripedAndCarriesTheReplies(t *testing.T) {
	b := upAlone(t, cable, mode("stripe"), longerPrimary)
	b.send("a", "b")
	b.awaitShare("eth1", "eth0", 0.5)
	b.awaitReason("a", "striped")
	b.awaitHealthy("a")
}

func TestRepliesLeaveALongerPrimaryIfTheirDataDoes(t *testing.T) {
	b := up(t, cable, mode("stripe"), longerPrimary)
	b.restart("a", "--mode", "offload")
	replies := b.capture(lab.Switch, "b-eth1", 64)
	b.transfer(lab.Route{From: "a", To: "b", Port: 7000})
	b.await(func() error { return errorIf(replies.count(fromTCPPort(7000)) == 0, "no reply takes the port") })
}

func TestALongerPortIsStripedOnceTheWindowHasGrown(t *testing.T) {
	b := upAlone(t, cable, mode("stripe"), func(o *lab.Options) { o.Ports[0].Delay = 4 * time.Millisecond })
	// With real checksums, the sender would refuse an acknowledgement that was changed wrongly.
	testenv.NeedPrograms(t, "ethtool")
	b.sh("b", "ethtool -K eth0 tx off; ethtool -K eth1 tx off")
	b.sh("a", "ethtool -K eth0 rx off; ethtool -K eth1 rx off")
	b.transfer(lab.Route{From: "a", To: "b", Congestion: "cubic"})
	b.awaitShare("eth1", "eth0", 0.5)
	b.awaitReason("a", "striped")
	b.wantRightChecksums("a")
}

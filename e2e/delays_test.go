package e2e

import (
	"testing"
	"time"

	"lightpath/internal/lab"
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
	b.await(func() error { return complaint(replies.count(fromTCPPort(7000)) == 0, "no reply takes the port") })
}

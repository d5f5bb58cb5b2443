package shaper

import (
	"testing"

	"pgregory.net/rapid"

	"lightpath/internal/fabric"
)

func drawPolicy(t *rapid.T, speed fabric.Rate) Policy {
	policy := Policy{
		Shape:    true,
		Headroom: fabric.Share(rapid.IntRange(0, 50).Draw(t, "headroom")) / 100,
		Floor:    fabric.Share(rapid.IntRange(1, 20).Draw(t, "floor")) / 100,
	}
	for range rapid.IntRange(0, fabric.MaxRules).Draw(t, "rules") {
		rule := fabric.Rule{Class: rapid.SampledFrom([]fabric.Class{"", fabric.Scavenge, fabric.Reserve}).Draw(t, "class")}
		if rule.Class == fabric.Reserve {
			rule.Rate = speed / fabric.Rate(rapid.IntRange(2, 1000).Draw(t, "part"))
		}
		policy.Rules = append(policy.Rules, rule)
	}
	return policy
}

func TestEveryAcceptedPolicyMakesATreeThatKeepsItsPromises(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		speed := rapid.SampledFrom([]fabric.Rate{10 * fabric.Mbit, fabric.Gbit, 400 * fabric.Gbit}).Draw(t, "speed")
		policy := drawPolicy(t, speed)
		for policy.checkReservations(speed) != nil {
			policy.Rules = policy.Rules[:len(policy.Rules)/2]
		}
		made := map[uint32]class{Handle: {}}
		var promised fabric.Rate
		for _, c := range policy.classes(speed) {
			_, hasParent := made[c.parent]
			_, twice := made[c.id]
			if !hasParent || twice || c.rate > c.ceil || c.ceil > speed {
				t.Fatalf("%+v does not fit a link of %v, after %v", c, speed, made)
			}
			made[c.id] = c
			if c.parent != linkClass {
				continue
			}
			promised += c.rate
			if c.id&0xf != 0 || c.queue < segment {
				t.Fatalf("%+v sets an 802.1p priority, or cannot hold one segment", c)
			}
		}
		if promised > speed {
			t.Fatalf("%v are promised of %v", promised, speed)
		}
		for i, rule := range policy.Rules {
			c, exists := made[PriorityOf(rule, i)]
			if exists != (rule.Class != "") || (rule.Class == fabric.Reserve && c.rate != rule.Rate) {
				t.Fatalf("%+v has the class %+v", rule, c)
			}
		}
	})
}

func TestReservationsLeaveRoomForTheFloors(t *testing.T) {
	for reserved, fits := range map[fabric.Rate]bool{930 * fabric.Mbit: true, 950 * fabric.Mbit: false} {
		half := fabric.Rule{Class: fabric.Reserve, Rate: reserved / 2}
		err := Policy{Shape: true, Floor: 0.05, Rules: []fabric.Rule{half, half}}.checkReservations(fabric.Gbit)
		if (err == nil) != fits {
			t.Errorf("%v: %v", reserved, err)
		}
	}
}

func TestHeadroomAloneLimitsOnlyElephants(t *testing.T) {
	got := Policy{Headroom: 0.25}.classes(fabric.Gbit)
	if len(got) != 1 || got[0].id != BulkPriority || got[0].ceil != 750*fabric.Mbit {
		t.Errorf("got %+v", got)
	}
}

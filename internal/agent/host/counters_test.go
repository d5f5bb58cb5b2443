package host

import (
	"testing"
	"testing/fstest"
)

func TestRDMAIsCountedOnItsOwnPortInWords(t *testing.T) {
	const ports = "eth2/device/infiniband/mlx4_0/ports/"
	interfaces := fstest.MapFS{
		"eth2/dev_port":                     {Data: []byte("1\n")},
		ports + "1/counters/port_xmit_data": {Data: []byte("999\n")},
		ports + "2/counters/port_xmit_data": {
			Data: []byte("10\n"),
		},
		ports + "2/counters/port_rcv_data": {Data: []byte("5\n")},
	}
	sent, received := countRDMA(interfaces, "eth2")
	plain, _ := countRDMA(interfaces, "eth1")
	if sent != 40 || received != 20 || plain != 0 {
		t.Errorf("got %d, %d and %d", sent, received, plain)
	}
}

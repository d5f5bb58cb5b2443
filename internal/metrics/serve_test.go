package metrics

import (
	"context"
	"net"
	"net/http"
	"sync"
	"testing"
)

func TestScrapersLeaveNoConnectionInAProbesWay(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	var serving sync.WaitGroup
	t.Cleanup(serving.Wait)
	source := Source{Fill: func(context.Context, *Set) error { return nil }}
	serving.Go(func() { Serve(t.Context(), listener, source) })

	reply, err := http.Get("http://" + listener.Addr().String() + "/metrics")
	if err != nil {
		t.Fatal(err)
	}
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusOK || !reply.Close {
		t.Errorf("got %s, and the connection is closed: %v", reply.Status, reply.Close)
	}
}

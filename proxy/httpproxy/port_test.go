package httpproxy_test

import (
	"testing"

	"github.com/tailmoor/tailmoor/envelope"
)

func TestAVacatedPortFinishesItsRequestsAndTakesNoMore(t *testing.T) {
	a := overH2(target(hostA, h2Backend(t, nil, echoes).address))
	r := newRig(t)
	r.Update([]envelope.Target{a}, nil)
	client := r.client(2)
	underWay := converse(t, client)
	moved := a
	moved.Port = 8443
	r.Update([]envelope.Target{moved}, nil)
	r.Update([]envelope.Target{moved}, nil)
	expectGet(t, client, hostA, 421, "Misdirected Request\n")
	underWay.works(t)
	r.Update([]envelope.Target{a}, nil)
	converse(t, r.client(2)).works(t)
}

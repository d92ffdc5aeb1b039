package udpproxy_test

import (
	"testing"

	"go.uber.org/goleak"

	"github.com/tailmoor/tailmoor/proxy/internal/proxytest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const patience = proxytest.Patience

var (
	check      = proxytest.Check
	dial       = proxytest.Dial
	eventually = proxytest.Eventually
	expect     = proxytest.Expect
	granted    = proxytest.Granted
	holds      = proxytest.Holds
	listen     = proxytest.Listen
	liveBytes  = proxytest.LiveBytes
	mentions   = proxytest.Mentions
	peerNumber = proxytest.PeerNumber
	portTarget = proxytest.PortTarget
	readAll    = proxytest.ReadAll
	send       = proxytest.Send
)

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	proxytest.Equal(t, what, got, want)
}

func receive[T any](t *testing.T, what string, from <-chan T) T {
	t.Helper()
	return proxytest.Receive(t, what, from)
}

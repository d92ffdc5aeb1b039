package tcpproxy_test

import (
	"testing"

	"go.uber.org/goleak"

	"github.com/tailmoor/tailmoor/proxy/internal/proxytest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const patience = proxytest.Patience

var (
	aborted          = proxytest.Aborted
	check            = proxytest.Check
	deadAddress      = proxytest.DeadAddress
	dial             = proxytest.Dial
	dialAs           = proxytest.DialAs
	emptied          = proxytest.Emptied
	eventually       = proxytest.Eventually
	expect           = proxytest.Expect
	expectReset      = proxytest.ExpectReset
	expectTurnedAway = proxytest.ExpectTurnedAway
	granted          = proxytest.Granted
	holds            = proxytest.Holds
	listen           = proxytest.Listen
	longForm         = proxytest.LongForm
	local            = proxytest.Local
	mentions         = proxytest.Mentions
	portTarget       = proxytest.PortTarget
	readAll          = proxytest.ReadAll
	send             = proxytest.Send
	tcpBackend       = proxytest.TCPBackend
	together         = proxytest.Together
)

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	proxytest.Equal(t, what, got, want)
}

func receive[T any](t *testing.T, what string, from <-chan T) T {
	t.Helper()
	return proxytest.Receive(t, what, from)
}

package quota_test

import (
	"testing"

	"go.uber.org/goleak"

	"github.com/tailmoor/tailmoor/proxy/internal/proxytest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var (
	check      = proxytest.Check
	peerNumber = proxytest.PeerNumber
)

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	proxytest.Equal(t, what, got, want)
}

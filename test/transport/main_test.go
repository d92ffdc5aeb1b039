//go:build e2e && linux

package transport

import (
	"os"
	"testing"
	"time"

	"github.com/tailmoor/tailmoor/test/stock"
)

const patience = 60 * time.Second

// soak is set by `make soak`.
var soak = os.Getenv("SOAK") == "full"

func TestMain(m *testing.M) { stock.Main(m) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t testing.TB, try func() error) {
	t.Helper()
	deadline := time.Now().Add(patience)
	for err := try(); err != nil; err = try() {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting: %v", err)
		}
		time.Sleep(50 * time.Millisecond)
	}
}

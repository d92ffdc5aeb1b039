package agent

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/tailmoor/tailmoor/test/pki"
)

func TestEveryCAOfJoinedFilesWithAByteOrderMarkIsTrusted(t *testing.T) {
	outgoing := pki.NewCA("outgoing")
	incoming := pki.NewCA("incoming")
	path := filepath.Join(t.TempDir(), "ca.pem")
	if err := os.WriteFile(
		path,
		fmt.Appendf(nil, "\ufeff%s\ufeff%s", outgoing.PEM(), incoming.PEM()),
		0o600,
	); err != nil {
		t.Fatal(err)
	}
	got, err := readTrust(path)
	if err != nil {
		t.Fatal(err)
	}
	want := outgoing.Pool()
	want.AppendCertsFromPEM(incoming.PEM())
	if !got.pool.Equal(want) {
		t.Error("the pool does not have both CAs")
	}
}

package projected_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/tailmoor/tailmoor/test/projected"
)

func TestWriteReplacesTheWholeContentThroughLinks(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "volume")
	for _, files := range []map[string][]byte{
		{"ca.crt": []byte("a"), "gone": []byte("x")},
		{"ca.crt": []byte("b"), "tls/tls.key": []byte("k")},
		{"ca.crt": nil},
	} {
		if err := projected.Write(dir, files); err != nil {
			t.Fatal(err)
		}
		for name, want := range files {
			if got, err := os.ReadFile(filepath.Join(dir, name)); err != nil || string(got) != string(want) {
				t.Errorf("%s = %q, %v; want %q", name, got, err, want)
			}
		}
		if target, _ := os.Readlink(filepath.Join(dir, "ca.crt")); target != "..data/ca.crt" {
			t.Errorf("ca.crt links to %q", target)
		}
		if entries, _ := os.ReadDir(dir); len(entries) != len(files)+2 {
			t.Errorf("the folder holds %v, want the files, ..data and one timestamped folder", entries)
		}
	}
}

func TestWriteRefusesNamesOutsideTheFolder(t *testing.T) {
	for _, name := range []string{"", "../up", "..data"} {
		if err := projected.Write(t.TempDir(), map[string][]byte{name: nil}); err == nil {
			t.Errorf("%q was written", name)
		}
	}
}

package memory

import (
	"bytes"
	"os"
	"testing"
)

// Ones in place of the zeros show which pages were taken.
func TestUnloadTakesOnlyPagesThatLieWhollyInside(t *testing.T) {
	page := os.Getpagesize()
	for _, start := range []int{0, 1, page - 1} {
		all := bytes.Repeat([]byte{1}, 64*page)
		end := start + 3*page - 1
		Unload(all[start:end])
		taken := bytes.Count(all, []byte{0})
		if taken != 2*page || bytes.Count(all[start:end], []byte{0}) != taken {
			t.Errorf("from byte %d on, it took %d bytes, or some outside", start, taken)
		}
	}
}

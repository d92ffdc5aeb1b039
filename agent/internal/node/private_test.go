package node

import (
	"strings"
	"testing"
)

func TestEveryPrivateFieldIsFoundAndAChangedOneIsReported(t *testing.T) {
	if errPrivate != nil {
		t.Fatal(errPrivate)
	}

	type embedded struct{ promoted int }
	type library struct {
		embedded
		name    string
		nested  struct{ first, count int }
		pointer *embedded
	}
	value := &library{embedded: embedded{promoted: 1}, name: "name", pointer: new(embedded)}
	value.nested.first = 2
	value.nested.count = 3

	var f field[library, int]
	r := new(resolver)
	f.resolve(r, "nested", "count")
	if r.err != nil || f.of(value) != &value.nested.count {
		t.Errorf("a nested field is at offset %d, with the error %v", f.offset, r.err)
	}
	for _, path := range []string{"missing", "nested.missing", "name", "promoted", "pointer.promoted"} {
		r := new(resolver)
		f.resolve(r, strings.Split(path, ".")...)
		if r.err == nil || !strings.Contains(r.err.Error(), path) {
			t.Errorf("%s: got %v, want an error that names it", path, r.err)
		}
	}
}

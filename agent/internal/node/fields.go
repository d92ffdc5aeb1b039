package node

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"unsafe"
)

// field is a field of type T in the struct Owner.
type field[Owner, T any] struct{ offset uintptr }

// of returns the address of the field in owner, which must not be nil.
func (f field[Owner, T]) of(owner *Owner) *T {
	return (*T)(unsafe.Add(unsafe.Pointer(owner), f.offset))
}

func (f *field[Owner, T]) resolve(r *resolver, path ...string) {
	isT := func(t reflect.Type) bool { return t == reflect.TypeFor[T]() }
	f.offset, _ = r.find(reflect.TypeFor[Owner](), isT, path)
}

// resolvePointer is for a field that points to an unexported struct, for which T
// stands from then on.
func (f *field[Owner, T]) resolvePointer(r *resolver, path ...string) {
	var actual reflect.Type
	f.offset, actual = r.find(reflect.TypeFor[Owner](), isStructPointer, path)
	r.standIn(reflect.TypeFor[T](), actual)
}

// opaqueField is a field of the struct Owner whose type cannot be named.
type opaqueField[Owner any] struct {
	offset uintptr
	typ    reflect.Type
}

// of returns the address of the field in owner, which must not be nil.
func (f opaqueField[Owner]) of(owner *Owner) reflect.Value {
	return reflect.NewAt(f.typ, unsafe.Add(unsafe.Pointer(owner), f.offset))
}

func (f *opaqueField[Owner]) resolve(r *resolver, fits func(reflect.Type) bool, path ...string) {
	f.offset, f.typ = r.find(reflect.TypeFor[Owner](), fits, path)
}

// resolver finds fields, and collects an error for each that is not as expected.
type resolver struct {
	// actual has the unexported struct types, by those that stand for them.
	actual map[reflect.Type]reflect.Type
	err    error
}

// standIn records that a pointer of type ours is really of type theirs, which may be nil.
func (r *resolver) standIn(ours, theirs reflect.Type) {
	if r.actual == nil {
		r.actual = map[reflect.Type]reflect.Type{}
	}
	if theirs != nil && isStructPointer(theirs) {
		r.actual[ours.Elem()] = theirs.Elem()
	}
}

// find returns the offset and the type of a field of owner, or of a struct inside
// that, and so on. It follows no pointer. After a failure the type is nil.
func (r *resolver) find(owner reflect.Type, fits func(reflect.Type) bool, path []string) (uintptr, reflect.Type) {
	owner = cmp.Or(r.actual[owner], owner)
	var offset uintptr
	typ := owner
	for _, name := range path {
		var next reflect.StructField
		if typ.Kind() == reflect.Struct {
			next, _ = typ.FieldByName(name)
		}
		// The offset of a promoted field is not from the start of typ.
		if len(next.Index) != 1 {
			r.err = errors.Join(r.err, fmt.Errorf("%v has no field %s", owner, strings.Join(path, ".")))
			return 0, nil
		}
		offset += next.Offset
		typ = next.Type
	}
	if !fits(typ) {
		r.err = errors.Join(r.err, fmt.Errorf("the field %s of %v is now a %v", strings.Join(path, "."), owner, typ))
		return 0, nil
	}
	return offset, typ
}

func isStructPointer(t reflect.Type) bool {
	return t.Kind() == reflect.Pointer && t.Elem().Kind() == reflect.Struct
}

// unexported stands for the struct to which an interface points. Its fields can be looked up only
// once there is a value, which is while a node starts.
type unexported struct{}

func behind[Interface any](owner Interface) (*unexported, *resolver) {
	value := reflect.ValueOf(owner)
	r := new(resolver)
	r.standIn(reflect.TypeFor[*unexported](), value.Type())
	return (*unexported)(value.UnsafePointer()), r
}

// fieldBehind returns a field of the struct to which owner points.
func fieldBehind[T, Interface any](owner Interface, name string) (*T, error) {
	target, r := behind(owner)
	var f field[unexported, T]
	f.resolve(r, name)
	if r.err != nil {
		return nil, r.err
	}
	return f.of(target), nil
}

// setFieldBehind is for such a field whose type cannot be named.
func setFieldBehind[Interface any](owner Interface, name string, value reflect.Value) error {
	target, r := behind(owner)
	var f opaqueField[unexported]
	f.resolve(r, value.Type().AssignableTo, name)
	if r.err == nil {
		f.of(target).Elem().Set(value)
	}
	return r.err
}

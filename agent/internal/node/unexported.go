package node

import (
	"fmt"
	"reflect"
)

// unexported returns the address of a field of the struct at owner, or of a
// field of that, and so on. It panics if an upgrade of the library has renamed
// one or changed the type.
func unexported[Field, Owner any](owner Owner, path ...string) *Field {
	field, ok := reflect.TypeAssert[*Field](unexportedValue(owner, path...))
	if !ok {
		panic(fmt.Sprintf("node: the field %v of %T is no %v", path, owner, reflect.TypeFor[Field]()))
	}
	return field
}

// unexportedValue is unexported for a field whose type cannot be named.
func unexportedValue[Owner any](owner Owner, path ...string) reflect.Value {
	field := reflect.ValueOf(owner)
	for _, name := range path {
		if field = reflect.Indirect(field).FieldByName(name); !field.IsValid() {
			panic(fmt.Sprintf("node: %T has no field %v", owner, path))
		}
	}
	return reflect.NewAt(field.Type(), field.Addr().UnsafePointer())
}

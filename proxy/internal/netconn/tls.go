package netconn

import (
	"bytes"
	"crypto/tls"
	"net"
	"reflect"
)

// ReleaseBuffers frees the empty read buffers of c, if it is TLS. No Read may be under way.
//
// crypto/tls keeps them at the largest size that they have had: 3 KiB after a browser's hello, and
// up to 40 KiB after an upload. It has no method for this.
func ReleaseBuffers(c net.Conn) {
	secured, ok := c.(*tls.Conn)
	if !ok {
		return
	}
	for _, buffer := range readBuffers(secured) {
		if buffer.Len() == 0 {
			*buffer = bytes.Buffer{}
		}
	}
}

// tlsBuffers are the indexes of the fields of a [tls.Conn] for records and for handshake messages.
// One that this version of Go lacks is left out, which costs only memory.
var tlsBuffers = func() (indexes []int) {
	for _, name := range []string{"rawInput", "hand"} {
		field, ok := reflect.TypeFor[tls.Conn]().FieldByName(name)
		if ok && field.Type == reflect.TypeFor[bytes.Buffer]() {
			indexes = append(indexes, field.Index[0])
		}
	}
	return indexes
}()

func readBuffers(c *tls.Conn) (buffers []*bytes.Buffer) {
	for _, index := range tlsBuffers {
		buffers = append(buffers, (*bytes.Buffer)(reflect.ValueOf(c).Elem().Field(index).Addr().UnsafePointer()))
	}
	return buffers
}

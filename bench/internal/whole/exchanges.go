//go:build linux

package whole

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
)

// These exchanges leave nothing in the harness but their connection, so that it can hold thousands.

var errUnavailable = errors.New("the answer is 503")

func ask(conn net.Conn, path, fields string, status int) (*http.Response, error) {
	if _, err := fmt.Fprintf(conn, "GET %s HTTP/1.1\r\nHost: %s\r\n%s\r\n", path, webName, fields); err != nil {
		return nil, err
	}
	resp, err := http.ReadResponse(bufio.NewReader(conn), nil)
	switch {
	case err != nil:
		return nil, err
	case resp.StatusCode == http.StatusServiceUnavailable:
		return nil, errUnavailable
	case resp.StatusCode != status:
		return nil, fmt.Errorf("%s answers %s", path, resp.Status)
	}
	return resp, nil
}

func getSmall(conn net.Conn) error {
	resp, err := ask(conn, smallGets.path, "", http.StatusOK)
	if err != nil {
		return err
	}
	return expect(resp.Body, bodies[smallGets.body])
}

func upgrade(conn net.Conn) error {
	const fields = upgradeFields + "Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n"
	if _, err := ask(conn, "/upgrade", fields, http.StatusSwitchingProtocols); err != nil {
		return err
	}
	return echoOnce(conn)
}

func echoOnce(conn net.Conn) error { return pingPong(conn, conn, 1) }

func beginHTTP2(conn net.Conn) error {
	if _, err := io.WriteString(conn, http2.ClientPreface); err != nil {
		return err
	}
	return errors.Join(http2.NewFramer(conn, conn).WriteSettings(), getSmallOnStream(conn, 1))
}

// resumeHTTP2 works once for each connection.
func resumeHTTP2(conn net.Conn) error { return getSmallOnStream(conn, 3) }

func getSmallOnStream(conn net.Conn, stream uint32) error {
	var head, body bytes.Buffer
	fields := hpack.NewEncoder(&head)
	for name, value := range map[string]string{
		":method": http.MethodGet, ":scheme": "https", ":authority": webName, ":path": smallGets.path,
	} {
		_ = fields.WriteField(hpack.HeaderField{Name: name, Value: value}) // A buffer takes all.
	}
	frames := http2.NewFramer(conn, conn)
	err := frames.WriteHeaders(http2.HeadersFrameParam{
		StreamID: stream, BlockFragment: head.Bytes(), EndStream: true, EndHeaders: true,
	})
	for err == nil {
		var frame http2.Frame
		frame, err = frames.ReadFrame()
		if data, ok := frame.(*http2.DataFrame); ok {
			body.Write(data.Data())
			if data.StreamEnded() {
				return expect(&body, bodies[smallGets.body])
			}
		}
	}
	return err
}

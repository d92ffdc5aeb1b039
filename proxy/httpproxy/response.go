package httpproxy

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/textproto"
	"strconv"

	"github.com/tailmoor/tailmoor/proxy/access"
	"github.com/tailmoor/tailmoor/proxy/internal/buffer"
	"github.com/tailmoor/tailmoor/proxy/internal/h1"
	"github.com/tailmoor/tailmoor/proxy/internal/netconn"
)

// oneWrite is the size up to which net/http sends a piece of a body in one write anyway.
const oneWrite = 2 << 10

// relayInterim passes on a 1xx response.
func (x *exchange) relayInterim(status int, header textproto.MIMEHeader) error {
	if x.in.ProtoAtLeast(1, 1) {
		copyResponseHeader(x.w.Header(), http.Header(header))
		x.w.WriteHeader(status)
		clear(x.w.Header())
	}
	return nil
}

// refuse answers in the proxy's own words, which include err only if it is meant for the caller.
func (x *exchange) refuse(status int, err error) {
	text := http.StatusText(status) + "\n"
	if explained, ok := errors.AsType[access.ExplainedError](err); ok {
		text = string(explained) + "\n"
	}
	header := x.w.Header()
	header.Set("Content-Type", "text/plain; charset=utf-8")
	header.Set("Content-Length", strconv.Itoa(len(text)))
	header.Set("Cache-Control", "no-store")
	x.begin(status)
	n, _ := io.WriteString(x.w, text) // There is nobody left to tell of a failure.
	x.record.BytesOut = int64(n)
	x.record.Err = err
}

func (x *exchange) begin(status int) {
	if x.body.spoilsConnection() {
		x.w.Header()["Connection"] = valueClose
	}
	x.finishHeader(x.w.Header())
	x.record.Status = status
	x.w.WriteHeader(status)
}

// finishHeader adds what the route puts in every final response.
func (x *exchange) finishHeader(header http.Header) {
	if x.filters != nil {
		x.filters.response.editResponse(header)
		if x.backend != nil {
			x.backend.response.editResponse(header)
		}
		if x.filters.cors != nil {
			x.filters.cors.apply(header, x.in)
		}
	}
	if x.setCookie != "" {
		header.Add("Set-Cookie", x.setCookie)
	}
	if x.upgrade != nil {
		spellWebSocket(header)
	}
}

// respond passes on the backend's response.
func (x *exchange) respond(resp *http.Response) {
	header := x.w.Header()
	// A name with no value keeps net/http from making one up.
	header["Content-Type"] = nil
	header["Date"] = nil
	copyResponseHeader(header, resp.Header)
	if len(resp.Trailer) > 0 {
		header["Trailer"] = []string{h1.FieldNames(resp.Trailer)}
	}
	if resp.ProtoMajor == 2 {
		x.adaptLength(resp)
	}
	if resp.StatusCode == http.StatusNoContent || resp.StatusCode == http.StatusNotModified {
		// HTTP/2 clients would miss the body. In HTTP/1, net/http leaves the length out itself.
		delete(header, "Content-Length")
	}
	x.begin(resp.StatusCode)
	if resp.Body == http.NoBody {
		return
	}
	if err := x.copyBody(resp); err != nil {
		x.abort(err)
		return
	}
	if len(resp.Trailer) > 0 {
		clear(header) // Or a header would come again as the trailer of its name.
		for name, values := range resp.Trailer {
			if len(values) > 0 && !isHopByHop(name, resp.Header["Connection"]) {
				header[http.TrailerPrefix+name] = values
			}
		}
	}
}

// adaptLength is for a backend in HTTP/2, where no length is needed to end a
// response, and one with a length can have trailers.
func (x *exchange) adaptLength(resp *http.Response) {
	header := x.w.Header()
	if resp.ContentLength < 0 {
		// The library has ignored a length that is malformed or repeated. A client might not.
		delete(header, "Content-Length")
	}
	switch {
	case x.in.ProtoMajor == 2 && header["Content-Length"] == nil:
		header["Content-Length"] = nil
	case x.in.ProtoMajor == 1 && len(resp.Trailer) > 0 && resp.Body != http.NoBody:
		delete(header, "Content-Length")
	}
}

// copyBody sends each piece on before it waits for the next. Only the last is
// left to net/http, so that a small response goes out in one write.
func (x *exchange) copyBody(resp *http.Response) error {
	if !bodyHasBegun(resp) {
		if err := http.NewResponseController(x.w).Flush(); err != nil {
			return x.writeFailure(err)
		}
	}
	buf := buffer.Get()
	for {
		x.reading.restart()
		n, readErr := resp.Body.Read(buf.Bytes)
		x.reading.stop()
		if err := x.send(buf.Bytes[:n], readErr == io.EOF); err != nil {
			// HTTP/2 may still be reading buf for a stream that was reset, so
			// it does not go back.
			return x.writeFailure(err)
		}
		if readErr != nil {
			buf.Release()
			if readErr == io.EOF {
				return nil
			}
			return readErr
		}
		buf = buf.Next(n)
	}
}

// send writes a piece of the body.
func (x *exchange) send(piece []byte, last bool) (err error) {
	if x.in.ProtoMajor == 1 && len(piece) > oneWrite {
		x.conn.out.Cork()
		defer func() { err = cmp.Or(err, x.conn.out.Uncork()) }()
	}
	n, err := x.w.Write(piece)
	x.record.BytesOut += int64(n)
	if err != nil || last {
		return err
	}
	return http.NewResponseController(x.w).Flush()
}

// bodyHasBegun reports whether the first read of the body will not wait.
func bodyHasBegun(resp *http.Response) bool {
	body, ok := resp.Body.(interface{ Buffered() int })
	return ok && resp.ContentLength > 0 && body.Buffered() > 0
}

func (x *exchange) writeFailure(err error) error {
	if x.overdue() {
		return errRequestTimeout
	}
	return fmt.Errorf("write to the client: %w", err)
}

// abort ends the response so that the client can tell that it is not whole.
func (x *exchange) abort(err error) {
	x.record.Err = err
	x.aborted = true
	if !x.in.ProtoAtLeast(1, 1) {
		// In HTTP/1.0 an orderly close is how a whole body ends.
		netconn.Reset(x.conn.Conn)
	}
}

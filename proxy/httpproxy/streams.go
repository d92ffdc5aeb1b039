package httpproxy

import (
	"net/http"
	"time"
)

const (
	// maxStreams bounds the open streams of one HTTP/2 connection.
	maxStreams = 250
	// A connection may cancel maxCancels unanswered requests in a row, and earns
	// one more each cancelInterval. Each may have cost a backend a connection.
	maxCancels     = 1000
	cancelInterval = 10 * time.Millisecond
)

// beginStream applies the quota to a request; one in HTTP/1.1 has its
// connection's slot. If it returns false it has answered. If true, endStream must
// follow.
func (x *exchange) beginStream() bool {
	var err error
	if x.in.ProtoMajor == 2 {
		err = x.conn.reservation.BeginStream()
	} else {
		err = x.conn.reservation.CheckRequest()
		if err != nil {
			x.w.Header()["Connection"] = valueClose
		}
	}
	if err != nil {
		x.w.Header().Set("Retry-After", "1")
		x.refuse(http.StatusServiceUnavailable, err)
	}
	return err == nil
}

// endStream sends a GOAWAY to a client that cancels without end. Its open streams
// finish, so one that had reasons to cancel only has to connect again.
func (x *exchange) endStream() {
	if x.in.ProtoMajor != 2 {
		return
	}
	x.conn.reservation.EndStream()
	if x.record.Status == statusClientGone && x.conn.cancels.Reserve().Delay() > 0 {
		// The header takes effect although its stream is gone and the flush fails.
		x.w.Header()["Connection"] = valueClose
		x.w.WriteHeader(http.StatusTooManyRequests)
		_ = http.NewResponseController(x.w).Flush()
	}
}

package httpproxy

import (
	"context"
	"io"
	"math/rand/v2"
	"net/http"
	"time"

	"github.com/tailmoor/tailmoor/proxy/internal/upstream"
)

const (
	// mirrorTimeout bounds a mirrored request, to the end of its response.
	mirrorTimeout = 10 * time.Second
	// maxMirrored bounds the requests under way to one mirror, so that a slow one leaves room for the others.
	maxMirrored = 128
	// mirrorOverhead stands for the goroutines and buffers of a mirrored request.
	mirrorOverhead = 32 << 10
	// maxMirrorAnswer is how much of a response is read for the sake of keeping its connection.
	maxMirrorAnswer = 64 << 10
)

// mirror is an [envelope.Mirror], ready for requests.
type mirror struct {
	backend    *backend
	perMillion uint32
}

// mirror sends copies to the mirrors whose turn it is: now, or once the route's own backend has taken the body.
func (x *exchange) mirror(r *route, target string) {
	// A login would bind a connection that other callers' copies go on to use.
	if upstream.SendsLogin(x.in.Header) {
		return
	}
	var chosen []*backend
	for _, m := range r.mirrors {
		if m.backend.group != nil && rand.Uint32N(1_000_000) < m.perMillion {
			chosen = append(chosen, m.backend)
		}
	}
	if len(chosen) == 0 || x.body != nil && x.body.recording == nil {
		return
	}
	server := x.conn.server
	// A mirror has no header filters of its own, so one request does for all.
	model := x.outbound(server.work.Context(), r, chosen[0], target)
	delete(model.Header, "Connection")
	delete(model.Header, "Upgrade")
	send := func(content []byte) {
		for _, to := range chosen {
			server.sendCopy(to, model, content)
		}
	}
	if x.body == nil {
		send(nil)
	} else {
		x.body.recording.whenWhole = send
	}
}

// sendCopy never waits. It drops a copy for which there is no room.
func (s *Server) sendCopy(to *backend, model *http.Request, content []byte) {
	size := mirrorOverhead + len(model.RequestURI) + cap(content)
	for name, values := range model.Header {
		for _, value := range values {
			size += len(name) + len(value)
		}
	}
	if to.group.mirrored.Add(1) > maxMirrored || !s.mirrors.take(size) {
		to.group.mirrored.Add(-1)
		return
	}
	release := func() {
		s.mirrors.give(size)
		to.group.mirrored.Add(-1)
	}
	if !s.work.Enter() {
		release()
		return
	}
	ctx, cancel := context.WithTimeout(s.work.Context(), mirrorTimeout)
	out := model.Clone(ctx)
	if out.Body != nil {
		replay(out, content)
	}
	go func() {
		defer s.work.Leave()
		defer release()
		defer cancel()
		if to.lease != nil {
			defer context.AfterFunc(to.lease, cancel)()
		}
		to.takeCopy(out)
	}()
}

// takeCopy tries one endpoint, and drops its answer.
func (b *backend) takeCopy(out *http.Request) {
	m := b.group.Pick(nil)
	if m == nil || b.lease != nil && b.lease.Err() != nil {
		return
	}
	resp, err := m.Connections.roundTrip(out, 0)
	if err != nil {
		if isUnsent(err) {
			m.Failed()
		}
		return
	}
	defer resp.Body.Close()
	_, _ = io.CopyN(io.Discard, resp.Body, maxMirrorAnswer) // Nobody wants it, whole or not.
}

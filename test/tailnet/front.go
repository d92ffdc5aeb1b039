package tailnet

import (
	"bytes"
	"crypto/tls"
	"io"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"path"
	"slices"
	"strings"
	"sync"
)

// adminPath leads to the API past the log and the faults.
const adminPath = "/unobserved"

// Call is one request to the REST API, /health included.
type Call struct {
	Method string
	Path   string
}

// matches takes an empty method or pattern to match anything.
func (c Call) matches(method, pattern string) bool {
	matched, _ := path.Match(pattern, c.Path)
	return (method == "" || method == c.Method) && (pattern == "" || matched)
}

// Fault makes chosen REST calls go wrong.
type Fault struct {
	// Method and Path choose the calls, as in [Tailnet.CountCalls].
	Method string
	Path   string
	// Status and Body are the answer. The default status is 503.
	Status int
	Body   string
	// Hang holds the call instead, until its client gives up. If the fault is
	// lifted first, the call goes ahead.
	Hang bool
	// AfterEffect lets the server act first, so that only its answer is lost.
	AfterEffect bool
	// Times is how many calls are hit. Zero means all.
	Times int
}

type activeFault struct {
	Fault
	hits   int
	lifted chan struct{}
}

// front stands before either back end, logs the REST calls and applies the faults.
type front struct {
	listener *listener

	mu     sync.Mutex
	calls  []Call
	faults []*activeFault
}

func startFront(addr netip.Addr, config *tls.Config) (*front, error) {
	l, err := listen(addr, config)
	if err != nil {
		return nil, err
	}
	return &front{listener: l}, nil
}

func (f *front) open(backend http.Handler) {
	f.listener.up(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch p := r.URL.Path; {
		case strings.HasPrefix(p, adminPath+"/"):
			http.StripPrefix(adminPath, backend).ServeHTTP(w, r)
		case strings.HasPrefix(p, "/api/"), p == "/health", p == "/version":
			if fault := f.record(Call{r.Method, p}); fault != nil {
				fault.serve(w, r, backend)
				return
			}
			fallthrough
		default:
			backend.ServeHTTP(w, r)
		}
	}))
}

// record logs the call and returns the oldest fault that hits it, if any.
func (f *front) record(call Call) *activeFault {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.calls = append(f.calls, call)
	for _, fault := range f.faults {
		if call.matches(fault.Method, fault.Path) && (fault.Times == 0 || fault.hits < fault.Times) {
			fault.hits++
			return fault
		}
	}
	return nil
}

func (f *activeFault) serve(w http.ResponseWriter, r *http.Request, backend http.Handler) {
	// The server notices that a client has gone only once the body has been read.
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return
	}
	r.Body = io.NopCloser(bytes.NewReader(body))
	answer := httptest.NewRecorder()
	if f.AfterEffect {
		backend.ServeHTTP(answer, r)
	}
	if !f.Hang {
		w.WriteHeader(f.Status)
		_, _ = io.WriteString(w, f.Body)
		return
	}
	select {
	case <-r.Context().Done():
		return
	case <-f.lifted:
	}
	if !f.AfterEffect {
		backend.ServeHTTP(answer, r)
	}
	w.Header().Set("Content-Type", answer.Header().Get("Content-Type"))
	w.WriteHeader(answer.Code)
	_, _ = answer.Body.WriteTo(w)
}

// Inject applies the fault until lift is called.
func (t *Tailnet) Inject(fault Fault) (lift func()) {
	if fault.Status == 0 {
		fault.Status = http.StatusServiceUnavailable
	}
	f, active := t.front, &activeFault{Fault: fault, lifted: make(chan struct{})}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.faults = append(f.faults, active)
	return sync.OnceFunc(func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.faults = slices.DeleteFunc(f.faults, func(other *activeFault) bool { return other == active })
		close(active.lifted)
	})
}

// Calls returns the REST calls that have arrived, oldest first.
func (t *Tailnet) Calls() []Call {
	t.front.mu.Lock()
	defer t.front.mu.Unlock()
	return slices.Clone(t.front.calls)
}

// CountCalls counts the calls with that method whose path fits the [path.Match]
// pattern, such as "/api/v1/node/*". Either may be empty, to match anything.
func (t *Tailnet) CountCalls(method, pattern string) int {
	return len(slices.DeleteFunc(t.Calls(), func(call Call) bool { return !call.matches(method, pattern) }))
}

// ResetCalls empties the log of calls.
func (t *Tailnet) ResetCalls() {
	t.front.mu.Lock()
	defer t.front.mu.Unlock()
	t.front.calls = nil
}

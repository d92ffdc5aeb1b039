package httpproxy_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/tailmoor/tailmoor/envelope"
	"github.com/tailmoor/tailmoor/proxy/httpproxy"
	"github.com/tailmoor/tailmoor/proxy/internal/proxytest"
)

// An agent calls Update at each poll of its files, whether they have changed or not.
func TestAnOutageAndItsEndAreLoggedOnceAcrossUpdates(t *testing.T) {
	web := target(hostA, httpBackend(t, nil, says("ok")).address)
	web.Routes = []envelope.PathRoute{{Path: "/api", PathType: envelope.PathExact, Backend: web.Backend}}
	for name, path := range map[string]string{"target": "/", "route": "/api"} {
		t.Run(name, func(t *testing.T) {
			o := &proxytest.Outage{Address: web.Backend.Address}
			r := newRigWith(t, httpproxy.Options{Dial: o.Dial, Logger: o.Logger()})
			o.ExpectOneTransition(t, func() { r.Update([]envelope.Target{web}, nil) }, func() {
				start(t, r.client(1), request(t, http.MethodGet, hostA, path, nil))
				r.record()
			})
			equal(t, "the log names a route", strings.Contains(o.Log.String(), "route=/api"), name == "route")
		})
	}
}

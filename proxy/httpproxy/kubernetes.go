package httpproxy

import (
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/tailmoor/tailmoor/envelope"
	"github.com/tailmoor/tailmoor/proxy"
	"github.com/tailmoor/tailmoor/proxy/access"
	"github.com/tailmoor/tailmoor/proxy/internal/h1"
	"github.com/tailmoor/tailmoor/proxy/internal/upstream"
)

const (
	errBrowser access.ExplainedError = "the Kubernetes API is not served to browsers, " +
		"or any web page could use your identity"
	errImpersonation access.ExplainedError = "you cannot impersonate another user or group through the tailnet"
)

// warmInterval is well within the 90 seconds after which an API server closes an idle connection.
const warmInterval = 30 * time.Second

// tokenProtocol starts the WebSocket subprotocol in which a client can send a token.
const tokenProtocol = "base64url.bearer.authorization.k8s.io."

// inert keeps a Pod's page, which the API server can proxy, from running under this origin.
var inert = newHeaderFilter(envelope.HeaderFilter{Set: []envelope.Header{
	{Name: "Content-Security-Policy", Value: "sandbox; default-src 'none'"},
	{Name: "X-Content-Type-Options", Value: "nosniff"},
}})

// actAs decides as whom a request goes to an API server.
func (x *exchange) actAs(subjects access.Subjects, caller *access.Caller) (err error) {
	if x.mayBeFromBrowser() {
		return errBrowser
	}
	for name := range x.in.Header {
		// Passing over it would run `kubectl --as` with the caller's own rights.
		if isImpersonation(name) {
			return errImpersonation
		}
	}
	x.subject, err = subjects.Of(caller)
	return err
}

// mayBeFromBrowser is true of a navigation too, since the page that it loads could come from any Pod.
func (x *exchange) mayBeFromBrowser() bool {
	header := x.in.Header
	isForeign := func(origin string) bool {
		parsed, err := url.Parse(origin)
		return err != nil || hostName(parsed.Host) != x.name
	}
	if header["Sec-Fetch-Site"] != nil || slices.ContainsFunc(header["Origin"], isForeign) {
		return true
	}
	// No page can send a token before a preflight has succeeded, and none does. So this
	// is a program, such as a WebSocket library that makes up an Origin.
	if strings.HasPrefix(header.Get("Authorization"), "Bearer ") {
		return false
	}
	return header["Origin"] != nil || header["Referer"] != nil || header["Sec-Fetch-Mode"] != nil ||
		strings.HasPrefix(header.Get("User-Agent"), "Mozilla/")
}

func isImpersonation(name string) bool {
	const prefix = "Impersonate"
	return len(name) >= len(prefix) && strings.EqualFold(name[:len(prefix)], prefix)
}

// impersonate replaces whatever says who sends a request.
func impersonate(header http.Header, subject *access.Subject, authorization []string) {
	maps.DeleteFunc(header, func(name string, _ []string) bool { return isImpersonation(name) })
	header["Authorization"] = authorization
	header["Impersonate-User"] = []string{subject.User}
	if len(subject.Groups) > 0 {
		header["Impersonate-Group"] = subject.Groups
	}
	const protocols = "Sec-Websocket-Protocol"
	offered := slices.DeleteFunc(slices.Collect(tokens(header[protocols])), func(protocol string) bool {
		return strings.HasPrefix(protocol, tokenProtocol)
	})
	delete(header, protocols)
	if len(offered) > 0 {
		header[protocols] = []string{strings.Join(offered, ", ")}
	}
}

// authorizationOf returns the value of the header for the token in a backend's file.
func authorizationOf(spec *envelope.Kubernetes, files map[string]proxy.File) ([]string, error) {
	file := fileAt(spec.TokenFile, files)
	if file.Err != nil {
		return nil, fmt.Errorf("the token %s is unusable: %w", spec.TokenFile, file.Err)
	}
	token := strings.TrimSpace(string(file.Content))
	if token == "" || !httpguts.ValidHeaderFieldValue(token) {
		return nil, fmt.Errorf("the token %s is empty or malformed", spec.TokenFile)
	}
	return []string{"Bearer " + token}, nil
}

// newKubernetesPool speaks HTTP/2, and HTTP/1.1 for the upgrades of exec and port-forward.
func (g *group) newKubernetesPool(endpoint upstream.Endpoint) *pool {
	upgrades := endpoint
	upgrades.TLS = endpoint.TLS.Clone()
	upgrades.TLS.NextProtos = []string{"http/1.1"}
	endpoint.Lasting = true
	p := newPool(endpoint, true)
	p.http1 = h1.NewPool(upgrades)
	go g.keepWarm(p)
	return p
}

// keepWarm keeps a connection open until the pool is retired, so that no request waits for a handshake.
func (g *group) keepWarm(p *pool) {
	ticker := time.NewTicker(warmInterval)
	defer ticker.Stop()
	for {
		select {
		case <-p.life.Done():
			return
		case <-ticker.C:
			g.askVersion(p)
		}
	}
}

// askVersion sends the token, since an API server hangs up on an anonymous client. The prober reports failures.
func (g *group) askVersion(p *pool) {
	ctx, cancel := context.WithTimeout(p.life, upstream.ConnectTimeout)
	defer cancel()
	req := &http.Request{
		Method: http.MethodGet, RequestURI: "/version", Host: p.endpoint.TLS.ServerName,
		Header: http.Header{"Authorization": *g.authorization.Load(), "User-Agent": {"tailmoor-agent"}},
	}
	if resp, err := p.roundTrip(req.WithContext(ctx), 0); err == nil {
		_, _ = io.Copy(io.Discard, resp.Body)
		resp.Body.Close()
	}
}

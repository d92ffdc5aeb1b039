package httpproxy_test

import (
	"bytes"
	"crypto/tls"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
)

// rawH2 sends one request with fields that no client library would, and returns
// the status, or the code with which the stream was reset.
func rawH2(t *testing.T, r *rig, method, authority, path string) string {
	c := tls.Client(
		dial(t, r.address),
		&tls.Config{RootCAs: frontCA.Pool(), ServerName: hostA, NextProtos: []string{"h2"}},
	)
	defer c.Close()
	send(c, http2.ClientPreface)
	framer := http2.NewFramer(c, c)
	framer.ReadMetaHeaders = hpack.NewDecoder(4096, nil)
	check(t, framer.WriteSettings())
	var block bytes.Buffer
	encoder := hpack.NewEncoder(&block)
	for _, f := range [][2]string{
		{":method", method}, {":scheme", "https"}, {":authority", authority}, {":path", path},
	} {
		check(t, encoder.WriteField(hpack.HeaderField{Name: f[0], Value: f[1]}))
	}
	check(
		t,
		framer.WriteHeaders(
			http2.HeadersFrameParam{StreamID: 1, BlockFragment: block.Bytes(), EndStream: true, EndHeaders: true},
		),
	)
	for {
		frame, err := framer.ReadFrame()
		check(t, err)
		switch frame := frame.(type) {
		case *http2.MetaHeadersFrame:
			return frame.PseudoValue("status")
		case *http2.RSTStreamFrame:
			return frame.ErrCode.String()
		}
	}
}

func requestLine(t *testing.T, heads <-chan string) string {
	line, _, _ := strings.Cut(receive(t, "a request", heads), "\r\n")
	return line
}

// expectFields compares all the header lines of a head, in any order.
func expectFields(t *testing.T, head string, want ...string) {
	t.Helper()
	got := strings.Split(strings.TrimSpace(head), "\r\n")[1:]
	if diff := cmp.Diff(slices.Sorted(slices.Values(want)), slices.Sorted(slices.Values(got))); diff != "" {
		t.Errorf("header lines (-want +got):\n%s", diff)
	}
}

// withOurs adds what every request for hostA carries to its backend.
func withOurs(lines ...string) []string {
	return append(
		lines,
		"Host: "+hostA,
		"X-Forwarded-For: 127.0.0.1",
		"X-Forwarded-Host: "+hostA,
		"X-Forwarded-Proto: https",
	)
}

func TestRequestTargetArrivesByteForByte(t *testing.T) {
	address, heads := cannedBackend(t, emptyOK)
	r := newRig(t, target(hostA, address))
	w := r.wire(t)
	for _, path := range []string{
		"/", "//", "//other.test/x", `//a/"b"|{c}`, "/a/../../b/./", "/a%2Fb%2fc", "/%7e%41", "/é/^`<>\\", "/a;b=c",
		"/?", "/??", "/?a=1;b=2", "/?a=%zz&b=%", "/?b=2&a=1&&b", "/a#b", "/*", "/http://x/",
	} {
		w.head("GET " + path + " HTTP/1.1")
		equal(t, path, w.response().StatusCode, 200)
		equal(t, "over HTTP/1.1", requestLine(t, heads), "GET "+path+" HTTP/1.1")
		equal(t, path, rawH2(t, r, "GET", hostA, path), "200")
		equal(t, "over HTTP/2", requestLine(t, heads), "GET "+path+" HTTP/1.1")
	}
	for sent, want := range map[string]string{
		"OPTIONS *":                           "OPTIONS *",
		"pUrGe /x":                            "pUrGe /x",
		"GET https://" + hostA + "//%2f?a;%":  "GET //%2f?a;%",
		"GET HTTP://" + hostA + ":443":        "GET /",
		"GET https://" + hostA + "?next=/a/b": "GET /?next=/a/b",
		"OPTIONS https://" + hostA:            "OPTIONS *",
	} {
		w.head(sent + " HTTP/1.1")
		equal(t, sent, w.response().StatusCode, 200)
		equal(t, sent, requestLine(t, heads), want+" HTTP/1.1")
	}
	equal(t, "OPTIONS * over HTTP/2", rawH2(t, r, "OPTIONS", hostA, "*"), "200")
	equal(t, "OPTIONS * over HTTP/2", requestLine(t, heads), "OPTIONS * HTTP/1.1")
}

func TestMalformedRequestsReachNoBackend(t *testing.T) {
	address, heads := cannedBackend(t, emptyOK)
	r := newRig(t, target(hostA, address))
	for line, status := range map[string]int{
		"CONNECT " + hostA + ":443":     405,
		"CONNECT /":                     405,
		"GET *":                         400,
		"GET mailto:x":                  400,
		"GET ftp://" + hostA + "/":      400,
		"GET https://u@" + hostA + "/":  400,
		"GET https://other.test/secret": 421,
	} {
		w := r.wire(t)
		w.head(line + " HTTP/1.1")
		equal(t, line, w.response().StatusCode, status)
	}
	equal(t, "a space in the path", rawH2(t, r, "GET", hostA, "/a HTTP/1.0"), "400")
	equal(t, "a space in the method", rawH2(t, r, "GET /admin", hostA, "/"), "400")
	equal(t, "a space in the authority", rawH2(t, r, "GET", hostA+": 1", "/"), "PROTOCOL_ERROR")
	equal(t, "requests at the backend", len(heads), 0)
}

func TestOnlyForwardingHeadersAreAdded(t *testing.T) {
	address, heads := cannedBackend(t, emptyOK)
	r := newRig(t, target(hostA, address))
	w := r.wire(t)

	w.head("POST / HTTP/1.1")
	w.response()
	expectFields(t, receive(t, "a request", heads), withOurs()...)

	kept := []string{
		"Accept: b",
		"Accept: a",
		"Authorization: Basic eDp5",
		"Content-Length: 0",
		"Empty: ",
		"Via: 1.1 x",
	}
	w.head("POST / HTTP/1.1", append(kept, "Connection: keep-alive, x-hop", "X-Hop: 1", "Keep-Alive: 5",
		"Proxy-Connection: x", "Proxy-Authorization: x", "TE: gzip, trailers")...)
	w.response()
	expectFields(t, receive(t, "a request", heads), withOurs(append(kept, "Te: trailers")...)...)

	rawH2(t, r, "GET", "A.example.test.:8443", "/")
	expectFields(t, receive(t, "a request", heads), "Host: A.example.test.:8443",
		"X-Forwarded-Host: A.example.test.:8443", "X-Forwarded-For: 127.0.0.1", "X-Forwarded-Proto: https")

	rawH2(t, r, "POST", hostA, "/")
	expectFields(t, receive(t, "a request", heads), withOurs("Content-Length: 0")...)
}

var claims = []string{
	"Forwarded", "X-Forwarded-For", "x-forwarded-host", "X-FORWARDED-PROTO", "X_Forwarded_For", "X-Forwarded_Port",
	"X.Forwarded.User", "X-Forwarded", "X-Forwarded-Client-Cert", "X-Original-Forwarded-For", "X-Real-IP", "x_real_ip",
	"True-Client-IP", "CF-Connecting-IP", "X-Client-IP", "Client-IP", "X-Cluster-Client-IP", "Fastly-Client-IP",
	"Tailscale-User-Login", "tailscale_user_name", "Tailscale-Node-Tags", "Remote-User", "X-WebAuth-User",
	"X" + strings.Repeat("-", 100) + "Forwarded-For", "Tailscale-" + strings.Repeat("x", 100),
}

func TestClaimsAreDroppedInEverySpelling(t *testing.T) {
	address, heads := cannedBackend(t, emptyOK)
	w := newRig(t, target(hostA, address)).wire(t)
	lines := []string{"Connection: X-Forwarded-For, x-forwarded-host", "Connection: X-Forwarded-Proto, Host"}
	for _, name := range claims {
		lines = append(lines, name+": forged")
	}
	w.head("GET / HTTP/1.1", lines...)
	equal(t, "status", w.response().StatusCode, 200)
	expectFields(t, receive(t, "a request", heads), withOurs()...)
}

func trailerBackend(t *testing.T) (*rig, <-chan http.Header) {
	trailers := make(chan http.Header, 1)
	b := httpBackend(t, nil, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		trailers <- r.Trailer
		send(w, string(body))
	})
	return newRig(t, target(hostA, b.address)), trailers
}

func TestRequestTrailersArriveWithoutClaims(t *testing.T) {
	overBoth(t, func(t *testing.T, major int) {
		r, trailers := trailerBackend(t)
		req := request(t, "POST", hostA, "/", strings.NewReader("body"))
		if major == 1 {
			req.ContentLength = -1
		}
		req.Trailer = http.Header{"Checksum": {"1", "2"}}
		for _, name := range claims {
			req.Trailer.Set(name, "forged")
		}
		equal(t, "body", readAll(t, start(t, r.client(major), req).Body), "body")
		equal(t, "trailers", cmp.Diff(http.Header{"Checksum": {"1", "2"}}, receive(t, "trailers", trailers)), "")
	})
}

func TestUnannouncedRequestTrailersAreFilteredToo(t *testing.T) {
	r, trailers := trailerBackend(t)
	w := r.wire(t)
	w.head("POST / HTTP/1.1", "Transfer-Encoding: chunked")
	send(w, "1\r\nx\r\n0\r\nChecksum: 1\r\nX_Real_IP: forged\r\nHost: other.test\r\nAuthorization: x\r\n\r\n")
	equal(t, "status", w.response().StatusCode, 200)
	equal(t, "trailers", cmp.Diff(http.Header{"Checksum": {"1"}}, receive(t, "trailers", trailers)), "")
}

func TestABrokenUploadNeverLooksWhole(t *testing.T) {
	outcome := make(chan error, 1)
	begun := make(chan struct{})
	b := httpBackend(t, nil, func(_ http.ResponseWriter, r *http.Request) {
		close(begun)
		_, err := io.ReadAll(r.Body)
		outcome <- err
	})
	w := newRig(t, target(hostA, b.address)).wire(t)
	w.head("POST / HTTP/1.1", "Transfer-Encoding: chunked")
	send(w, "1\r\nx\r\n")
	receive(t, "the request", begun)
	send(w, "not a size\r\n")
	equal(t, "status", w.response().StatusCode, 400)
	mentions(t, receive(t, "the backend's read", outcome), "unexpected EOF")
}

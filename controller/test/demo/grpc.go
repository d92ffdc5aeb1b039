package demo

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net/http"
	"strings"
)

// call makes a gRPC call to the echo service, and expects its message back with a status in the trailers.
func call(ctx context.Context, dial dialFunc, roots *x509.CertPool, url string) (string, error) {
	// A flag, a length, and a message whose field 1 is "hello".
	const frame = "\x00\x00\x00\x00\x07\x0a\x05hello"
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	transport := &http.Transport{
		DialContext:       dial,
		TLSClientConfig:   &tls.Config{RootCAs: roots},
		ForceAttemptHTTP2: true,
		DisableKeepAlives: true,
	}
	defer transport.CloseIdleConnections()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, strings.NewReader(frame))
	if err != nil {
		return "", err
	}
	request.Header = http.Header{"Content-Type": {"application/grpc"}, "Te": {"trailers"}}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(io.LimitReader(response.Body, 200))
	if status := response.Trailer.Get("Grpc-Status"); err == nil && (string(answer) != frame || status != "0") {
		err = fmt.Errorf("%s, with %q and grpc-status %q", response.Status, answer, status)
	}
	return "the echo service sent the message back, with grpc-status 0", err
}

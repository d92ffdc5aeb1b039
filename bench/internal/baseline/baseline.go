package baseline

import (
	"crypto/tls"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"sync"
)

const bufferSize = 32 << 10

// BufferPool is an [httputil.BufferPool]. The zero value is ready for use.
type BufferPool struct{ pool sync.Pool }

// Put takes back what Get returned.
func (p *BufferPool) Put(buf []byte) { p.pool.Put((*[bufferSize]byte)(buf)) }

// Get returns 32 KiB.
func (p *BufferPool) Get() []byte {
	if buf, ok := p.pool.Get().(*[bufferSize]byte); ok {
		return buf[:]
	}
	return make([]byte, bufferSize)
}

// Serve runs a tuned [httputil.ReverseProxy] under TLS until l fails. With
// backendTLS it speaks TLS to the backend too.
func Serve(l net.Listener, pair tls.Certificate, backend string, backendTLS *tls.Config) error {
	target := &url.URL{Scheme: "http", Host: backend}
	if backendTLS != nil {
		target.Scheme = "https"
	}
	server := &http.Server{
		TLSConfig: &tls.Config{Certificates: []tls.Certificate{pair}},
		Handler: &httputil.ReverseProxy{
			Rewrite: func(r *httputil.ProxyRequest) {
				r.SetURL(target)
				r.SetXForwarded()
				r.Out.Host = r.In.Host
			},
			BufferPool: new(BufferPool),
			Transport: &http.Transport{
				MaxIdleConnsPerHost: 1024, DisableCompression: true, TLSClientConfig: backendTLS,
			},
		},
	}
	return server.ServeTLS(l, "", "")
}

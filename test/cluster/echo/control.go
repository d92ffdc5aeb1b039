package echo

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"slices"
	"time"
)

// ReadyPath is where [ControlPort] answers a readiness probe.
const ReadyPath = "/ready"

// exchangeLimit bounds what a server does for a client, so that a lost packet gives an error.
const exchangeLimit = 10 * time.Second

type (
	keyPair  struct{ Cert, Key []byte }
	exchange struct{ Network, Address, Text string }
	lookup   struct{ Name, Server string }
	nothing  struct{}
)

func (s *Server) control() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("POST /records", handle(s.listRecords))
	mux.Handle("POST /certificate", handle(s.setCertificate))
	mux.Handle("POST /exchange", handle(s.exchange))
	mux.Handle("POST /resolve", handle(s.resolve))
	mux.Handle("POST /ready", handle(s.setReady))
	mux.HandleFunc("GET "+ReadyPath, func(w http.ResponseWriter, _ *http.Request) {
		if s.unready.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	})
	return mux
}

func handle[In, Out any](do func(context.Context, In) (Out, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var in In
		if err := json.NewDecoder(r.Body).Decode(&in); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		ctx, cancel := context.WithTimeout(r.Context(), exchangeLimit)
		defer cancel()
		out, err := do(ctx, in)
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadGateway)
			return
		}
		_ = json.NewEncoder(w).Encode(out)
	}
}

func (s *Server) listRecords(context.Context, nothing) ([]Record, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.records), nil
}

func (s *Server) setCertificate(_ context.Context, pair keyPair) (nothing, error) {
	certificate, err := tls.X509KeyPair(pair.Cert, pair.Key)
	if err == nil {
		s.certificate.Store(&certificate)
	}
	return nothing{}, err
}

func (s *Server) setReady(_ context.Context, ready bool) (nothing, error) {
	s.unready.Store(!ready)
	return nothing{}, nil
}

func (s *Server) exchange(ctx context.Context, e exchange) (string, error) {
	conn, err := s.dial(ctx, e.Network, e.Address)
	if err != nil {
		return "", err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.SetDeadline(time.Now()) })()
	if _, err := io.WriteString(conn, e.Text); err != nil {
		return "", err
	}
	if stream, ok := conn.(*net.TCPConn); ok {
		if err := stream.CloseWrite(); err != nil {
			return "", err
		}
		reply, err := io.ReadAll(stream)
		return string(reply), err
	}
	buffer := make([]byte, 1<<16)
	n, err := conn.Read(buffer)
	return string(buffer[:n]), err
}

func (s *Server) resolve(ctx context.Context, l lookup) ([]string, error) {
	resolver := net.Resolver{
		PreferGo: true,
		Dial: func(ctx context.Context, network, address string) (net.Conn, error) {
			if l.Server != "" {
				address = l.Server
			}
			return s.dial(ctx, network, address)
		},
	}
	return resolver.LookupHost(ctx, l.Name)
}

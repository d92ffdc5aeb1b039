package standin

import (
	"encoding/json"
	"io"
	"log"
	"net/http"
	"sync"

	"golang.org/x/net/http2"
	"tailscale.com/control/controlhttp/controlhttpserver"
	"tailscale.com/tailcfg"
	"tailscale.com/types/key"
)

func (s *Server) serveKey(w http.ResponseWriter, _ *http.Request) {
	writeJSON(w, http.StatusOK, tailcfg.OverTLSPublicKeyResponse{PublicKey: s.noiseKey.Public()})
}

// serveNoise serves one client's connection, and returns once its requests have.
func (s *Server) serveNoise(w http.ResponseWriter, r *http.Request) {
	conn, err := controlhttpserver.AcceptHTTP(r.Context(), w, r, s.noiseKey, nil)
	if err != nil {
		return // the client has been told
	}
	defer conn.Close()

	// A handler can start after ServeConn has returned, which rules out a WaitGroup.
	var inFlight sync.RWMutex
	handler := func(w http.ResponseWriter, r *http.Request) {
		if !inFlight.TryRLock() {
			return
		}
		defer inFlight.RUnlock()
		s.serveMachine(w, r, conn.Peer())
	}
	new(http2.Server).ServeConn(conn, &http2.ServeConnOpts{
		Context:    r.Context(),
		Handler:    http.HandlerFunc(handler),
		BaseConfig: &http.Server{ErrorLog: log.New(io.Discard, "", 0)},
	})
	inFlight.Lock()
}

func (s *Server) serveMachine(w http.ResponseWriter, r *http.Request, machine key.MachinePublic) {
	decode := func(into any) bool {
		err := json.NewDecoder(http.MaxBytesReader(w, r.Body, 1<<20)).Decode(into)
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
		}
		return err == nil
	}
	switch r.URL.Path {
	case "/machine/register":
		var req tailcfg.RegisterRequest
		if !decode(&req) {
			return
		}
		if req.Followup != "" {
			<-r.Context().Done() // nobody ever visits the login URL
			return
		}
		writeJSON(w, http.StatusOK, s.register(&req, machine))
	case "/machine/map":
		var req tailcfg.MapRequest
		if decode(&req) {
			s.serveMap(r.Context(), w, &req, machine)
		}
	default:
		http.NotFound(w, r)
	}
}

package agent

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/tailmoor/tailmoor/agent/internal/metrics"
	"github.com/tailmoor/tailmoor/envelope"
)

func (a *agent) status() envelope.Status {
	// The digest is read before the role is asked, and is set after the role is
	// told. So a new digest never comes with the probes of the envelope before.
	a.mu.Lock()
	s := a.serving
	status := envelope.Status{
		Agent: a.opts.Version, StartedAt: a.startedAt, Envelope: a.rejected,
		Node: envelope.NodeStatus{State: a.state, Message: a.message, Registration: a.identity.Registration},
	}
	status.Envelope.Digest = a.config.digest
	status.Node.ControlError = a.controlError
	a.mu.Unlock()

	if s != nil {
		s.node.Report(&status.Node)
		status.Peers = s.node.Paths()
		s.role.Report(&status)
	}
	if status.Node.ControlConnected {
		status.Node.ControlError = ""
	} else if status.Node.State == envelope.NodeConnecting {
		status.Node.Message = cmp.Or(status.Node.ControlError, status.Node.Message)
	}
	if s == nil || status.Node.State != envelope.NodeRunning {
		status.NotReady = "the node is in state " + string(status.Node.State)
		if status.Node.Message != "" {
			status.NotReady += ": " + status.Node.Message
		}
	} else if err := s.role.Ready(); err != nil {
		status.NotReady = err.Error()
	}
	status.Ready = status.NotReady == ""
	return status
}

// serveStatus serves the status port until stop is called.
func (a *agent) serveStatus(listener net.Listener) (stop func()) {
	server := &http.Server{
		Handler: a.statusHandler(), MaxHeaderBytes: 16 << 10,
		ReadTimeout: 10 * time.Second, WriteTimeout: 30 * time.Second, IdleTimeout: 2 * time.Minute,
		ErrorLog: slog.NewLogLogger(a.logger.Handler(), slog.LevelDebug),
	}
	a.logger.Info("serving the status", "address", listener.Addr().String())
	var wg sync.WaitGroup
	wg.Go(func() {
		if err := server.Serve(a.sockets.Listener(listener)); !errors.Is(err, http.ErrServerClosed) {
			a.logger.Error("the status port has failed", "error", err)
		}
	})
	return func() {
		_ = server.Close() // The process is done with it either way.
		wg.Wait()
	}
}

func (a *agent) statusHandler() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintln(w, "ok")
	})
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if status := a.status(); !status.Ready {
			http.Error(w, status.NotReady, http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	})
	mux.HandleFunc("GET /status", func(w http.ResponseWriter, _ *http.Request) {
		data, err := envelope.EncodeStatus(a.status())
		if err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write(data) // It fails only if the client has gone.
	})
	mux.HandleFunc("POST "+envelope.DismissPath, a.dismiss)
	core := metrics.NewRegistry(a.status)
	metrics.WatchQuota(core, a.quota)
	metrics.WatchSockets(core, a.sockets.Held)
	core.MustRegister(a.reloads)
	mux.HandleFunc("GET /metrics", func(w http.ResponseWriter, r *http.Request) {
		gatherers := prometheus.Gatherers{core}
		a.mu.Lock()
		if a.serving != nil {
			gatherers = append(gatherers, a.serving.metrics)
		}
		a.mu.Unlock()
		promhttp.HandlerFor(gatherers, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError}).ServeHTTP(w, r)
	})
	return mux
}

// addressOf is invalid unless l is a TCP listener.
func addressOf(l net.Listener) (address netip.AddrPort) {
	if l != nil {
		if tcp, ok := l.Addr().(*net.TCPAddr); ok {
			address = tcp.AddrPort()
		}
	}
	return address
}

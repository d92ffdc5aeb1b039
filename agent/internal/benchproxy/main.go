package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"runtime/pprof"
	"slices"
	"strings"
	"syscall"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/tailmoor/tailmoor/agent/internal/memory"
	"github.com/tailmoor/tailmoor/agent/internal/metrics"
	"github.com/tailmoor/tailmoor/agent/internal/overload"
	"github.com/tailmoor/tailmoor/envelope"
	"github.com/tailmoor/tailmoor/proxy"
	"github.com/tailmoor/tailmoor/proxy/httpproxy"
	"github.com/tailmoor/tailmoor/proxy/quota"
)

var (
	address = flag.String("listen", "127.0.0.1:8443", "`HOST:PORT` to serve HTTPS on")
	backend = flag.String("backend", "127.0.0.1:8080", "`HOST:PORT` of the origin")
	pemFile = flag.String("pair", "pair.pem", "`FILE` with the certificate and its key")
	further = flag.Int("further-routes", 0, "how many routes there are for other hosts")
	hosts   = flag.String("hosts", "", "`NAMES` to serve, joined by commas; each is a target of its own")
	profile = flag.String("cpuprofile", "", "write a CPU profile to this `FILE`")
)

func main() {
	flag.Parse()
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	server, err := newServer(strings.Split(*hosts, ","))
	if err != nil {
		return err
	}
	l, err := net.Listen("tcp", *address)
	if err != nil {
		return err
	}
	if *profile != "" {
		out, err := os.Create(*profile)
		if err != nil {
			return err
		}
		defer out.Close()
		if err := pprof.StartCPUProfile(out); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	go memory.Govern(ctx, memory.Limit)
	// The grace period is over at once, which is the only error.
	context.AfterFunc(ctx, func() { _ = server.Shutdown(ctx) })
	return server.Serve(l, 0)
}

func newServer(names []string) (*httpproxy.Server, error) {
	var pair proxy.File
	pair.Content, pair.Err = os.ReadFile(*pemFile)
	cert := new(httpproxy.Certificate)
	if err := cert.Update(pair, pair, names); err != nil {
		return nil, err
	}
	short := envelope.Envelope{TLS: new(envelope.TLS), CertificateDNSNames: names}
	var counted []metrics.HTTPTarget
	routed := slices.Clone(names)
	for i := range *further {
		routed = append(routed, fmt.Sprintf("further-%d.example.test", i))
	}
	for _, name := range routed {
		counted = append(counted, metrics.HTTPTarget{Name: name})
		short.Targets = append(short.Targets, envelope.Target{
			Name: name, Mode: envelope.ModeHTTP, DNSName: name, Backend: envelope.Backend{Address: *backend},
		})
	}
	traffic := metrics.NewTraffic(prometheus.NewRegistry(), metrics.AccessLog{})
	traffic.SetTargets(counted, nil)
	server := httpproxy.NewServer(httpproxy.Options{
		Observe: traffic.ObserveRequest, Logger: slog.Default(), Quota: quota.New(overload.Slots),
	})
	server.Update(httpproxy.Config{
		Envelope:     new(short.LongForm()),
		Certificates: map[string]*httpproxy.Certificate{envelope.ShortFormCertificate: cert},
	})
	return server, nil
}

package metrics

import (
	"strconv"
	"sync"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/tailmoor/tailmoor/envelope"
)

// The kinds of file that an agent reloads.
const (
	fileEnvelope    = "envelope"
	fileCertificate = "certificate"
	fileCABundle    = "ca_bundle"
	fileHosts       = "hosts"
)

// Reloads counts the changes of files, as the status shows them. It is a prometheus.Collector.
type Reloads struct {
	*prometheus.CounterVec

	mu   sync.Mutex
	last map[watchedFile]envelope.FileStatus
}

type watchedFile struct{ kind, name string }

// NewReloads returns counters that are all zero.
func NewReloads() *Reloads {
	r := &Reloads{CounterVec: prometheus.NewCounterVec(prometheus.CounterOpts{
		Namespace: Namespace,
		Name:      "reloads_total",
		Help:      "Changes of a file while the agent ran, by whether it took them.",
	}, []string{"file", "result"})}
	for _, kind := range []string{fileEnvelope, fileCertificate, fileCABundle, fileHosts} {
		r.WithLabelValues(kind, "loaded")
		r.WithLabelValues(kind, "rejected")
	}
	return r
}

// Observe counts what has changed since the last call. A file's first content is no reload.
func (r *Reloads) Observe(status func() envelope.Status) {
	r.mu.Lock()
	defer r.mu.Unlock()
	files := filesOf(status())
	for file, now := range files {
		switch was, known := r.last[file]; {
		case !known:
		case now.Error == "" && now != was:
			r.WithLabelValues(file.kind, "loaded").Inc()
		case now.Error != "" && (was.Error == "" || now.RejectedDigest != was.RejectedDigest):
			r.WithLabelValues(file.kind, "rejected").Inc()
		}
	}
	r.last = files
}

func filesOf(s envelope.Status) map[watchedFile]envelope.FileStatus {
	files := map[watchedFile]envelope.FileStatus{{kind: fileEnvelope}: s.Envelope}
	add := func(kind, name string, file *envelope.FileStatus) {
		if file != nil {
			files[watchedFile{kind, name}] = *file
		}
	}
	if s.Certificate != nil {
		add(fileCertificate, "", &s.Certificate.FileStatus)
	}
	for _, certificate := range s.Certificates {
		add(fileCertificate, certificate.Name, &certificate.FileStatus)
	}
	for _, backend := range s.Backends {
		add(fileCABundle, backend.Name, backend.CABundle)
	}
	for _, target := range s.Targets {
		add(fileCABundle, target.Name, target.CABundle)
		for i, route := range target.Routes {
			add(fileCABundle, target.Name+"/"+strconv.Itoa(i), route.CABundle)
		}
	}
	if s.Gateway != nil {
		add(fileHosts, "", s.Gateway.Hosts)
		add(fileHosts, "local", s.Gateway.LocalHosts)
	}
	return files
}

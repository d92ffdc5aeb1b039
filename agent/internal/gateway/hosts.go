package gateway

import (
	"fmt"
	"log/slog"

	"github.com/tailmoor/tailmoor/agent/internal/role"
	"github.com/tailmoor/tailmoor/dnsserver"
	"github.com/tailmoor/tailmoor/envelope"
)

// hostsFile is the last good content of a hosts file, and what is wrong with
// the present one.
type hostsFile struct {
	hosts  dnsserver.Hosts
	status envelope.FileStatus
}

// reloaded returns h after a look at the file at path, which may be unset.
func (h hostsFile) reloaded(path string, files role.Files) hostsFile {
	if path == "" {
		return hostsFile{}
	}
	file := files[path]
	if file.Err != nil {
		h.status.Error, h.status.RejectedDigest = file.Err.Error(), ""
		return h
	}
	digest := envelope.Digest(file.Content)
	switch digest {
	case h.status.RejectedDigest:
		return h
	case h.status.Digest:
		return loadedHosts(h.hosts, digest)
	}
	hosts, err := dnsserver.ParseHosts(file.Content)
	if err != nil {
		h.status.Error, h.status.RejectedDigest = fmt.Sprintf("%s: %v", path, err), digest
		return h
	}
	return loadedHosts(hosts, digest)
}

func loadedHosts(hosts dnsserver.Hosts, digest string) hostsFile {
	return hostsFile{hosts: hosts, status: envelope.FileStatus{Digest: digest, Skipped: hosts.Skipped()}}
}

// report is nil for a file that is not configured.
func (h hostsFile) report() *envelope.FileStatus {
	if h.status == (envelope.FileStatus{}) {
		return nil
	}
	return &h.status
}

func (h hostsFile) logChange(log *slog.Logger, before hostsFile, path string) {
	switch {
	case h.status == before.status:
	case h.status.Error != "":
		log.Warn("hosts file is unusable", "error", h.status.Error)
	case h.status.Skipped != "":
		log.Warn("hosts file loaded in part", "path", path, "digest", h.status.Digest, "skipped", h.status.Skipped)
	case path != "":
		log.Info("hosts file loaded", "path", path, "digest", h.status.Digest)
	}
}

// Check returns what a running gateway would find wrong with the content of its
// hosts files. It passes over files that were not read.
func Check(e *envelope.Envelope, files role.Files) []error {
	config := e.Gateway.DNS
	if config == nil {
		return nil
	}
	var problems []error
	for _, file := range []struct{ field, path string }{{"hostsFile", config.HostsFile}, {"localHostsFile", config.LocalHostsFile}} {
		switch status := (hostsFile{}).reloaded(file.path, files).status; {
		case status.RejectedDigest != "":
			problems = append(problems, fmt.Errorf("gateway.dns.%s: %s", file.field, status.Error))
		case status.Skipped != "":
			problems = append(problems, fmt.Errorf("gateway.dns.%s: %s: skipped %s", file.field, file.path, status.Skipped))
		}
	}
	return problems
}

package router

import (
	"bytes"
	"fmt"
	"log/slog"
	"slices"

	"github.com/tailmoor/tailmoor/agent/internal/memory"
	"github.com/tailmoor/tailmoor/agent/internal/role"
	"github.com/tailmoor/tailmoor/dnsserver"
	"github.com/tailmoor/tailmoor/envelope"
)

// hostsFile is the last good content of a hosts file, and what is wrong with
// the present one.
type hostsFile struct {
	hosts  dnsserver.Hosts
	status envelope.FileStatus
	// seen is the content that status is about, unless the file could not be read.
	seen []byte
	// maxNames is the limit that it was held against, and domains are those that it was read for.
	maxNames int
	domains  []string
}

// memoryPerName divides the memory limit into the most names that a hosts file may have. A name
// takes about 900 bytes while the file is reloaded.
const memoryPerName = 2 << 10

// reloaded returns h after a look at the file at path, which may be unset.
func (h hostsFile) reloaded(path string, domains []string, files role.Files) hostsFile {
	if path == "" {
		return hostsFile{}
	}
	file := files[path]
	if file.Err != nil {
		h.seen = nil
		h.status.Error = file.Err.Error()
		h.status.RejectedDigest = ""
		return h
	}
	maxNames := int(memory.Limit() / memoryPerName)
	sameDomains := slices.Equal(h.domains, domains)
	if h.seen != nil && sameDomains && h.maxNames == maxNames && bytes.Equal(h.seen, file.Content) {
		return h
	}
	h.maxNames = maxNames
	h.seen = file.Content
	digest := envelope.Digest(file.Content)
	if digest != h.status.Digest || !sameDomains {
		hosts, err := dnsserver.ParseHosts(file.Content, maxNames, domains...)
		if err != nil {
			h.status.Error = fmt.Sprintf("%s: %v", path, err)
			h.status.RejectedDigest = digest
			return h
		}
		h.hosts = hosts
		h.domains = domains
	}
	h.status = envelope.FileStatus{Digest: digest, Skipped: h.hosts.Skipped()}
	return h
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

// Check returns what a running router would find wrong with the content of its
// hosts files. It passes over files that were not read.
func Check(e *envelope.Envelope, files role.Files) []error {
	config := e.Gateway.DNS
	if config == nil {
		return nil
	}
	var problems []error
	for _, file := range []struct{ field, path string }{
		{"hostsFile", config.HostsFile}, {"localHostsFile", config.LocalHostsFile},
	} {
		switch status := (hostsFile{}).reloaded(file.path, config.Domains, files).status; {
		case status.RejectedDigest != "":
			problems = append(problems, fmt.Errorf("gateway.dns.%s: %s", file.field, status.Error))
		case status.Skipped != "":
			problems = append(
				problems,
				fmt.Errorf("gateway.dns.%s: %s: skipped %s", file.field, file.path, status.Skipped),
			)
		}
	}
	return problems
}

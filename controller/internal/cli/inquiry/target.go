package inquiry

import (
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/envelope"
)

// A Target is a host, and what else the question says. The other fields may be zero.
type Target struct {
	Host     string
	Protocol envelope.Protocol
	Port     uint16
	// Request has the path and the query.
	Request *url.URL
}

var protocols = []envelope.Protocol{
	envelope.ProtocolHTTPS, envelope.ProtocolHTTP, envelope.ProtocolTLS, envelope.ProtocolTCP, envelope.ProtocolUDP,
}

var usualPorts = map[envelope.Protocol]uint16{envelope.ProtocolHTTPS: 443, envelope.ProtocolHTTP: 80}

// ParseTarget reads HOST, HOST:PORT, HOST/PATH or a URL.
func ParseTarget(text string) (Target, error) {
	whole := text
	if !strings.Contains(text, "://") {
		whole = "//" + text
	}
	u, err := url.Parse(whole)
	if err != nil || u.User != nil {
		return Target{}, fmt.Errorf("%q is not a host, a host and port, or a URL", text)
	}
	t := Target{Host: strings.ToLower(strings.TrimSuffix(u.Hostname(), ".")), Protocol: envelope.Protocol(u.Scheme)}
	if !plan.IsHost(t.Host) {
		return Target{}, fmt.Errorf("%q is not a DNS name such as wiki.example.com", u.Hostname())
	}
	if t.Protocol != "" && !slices.Contains(protocols, t.Protocol) {
		return Target{}, fmt.Errorf("the scheme %q is none of %v", u.Scheme, protocols)
	}
	t.Port = usualPorts[t.Protocol]
	if u.Port() != "" {
		port, err := strconv.ParseUint(u.Port(), 10, 16)
		if err != nil || port == 0 {
			return Target{}, fmt.Errorf("the port %s is not from 1 to 65535", u.Port())
		}
		t.Port = uint16(port)
	}
	if u.Path != "" {
		t.Request = &url.URL{Path: u.Path, RawPath: u.RawPath, RawQuery: u.RawQuery}
	}
	return t, nil
}

// name is one that a client could ask for. A wildcard stands for those that have no route or grant of their own.
func (t Target) name() string { return strings.Replace(t.Host, "*", "_any", 1) }

// fits reports whether the question includes a port that speaks a protocol.
func (t Target) fits(spoken envelope.Protocol, port uint16) bool {
	// Whoever asks about a TCP port need not know what is spoken there.
	meant := t.Protocol == "" || t.Protocol == spoken ||
		t.Protocol == envelope.ProtocolTCP && spoken != envelope.ProtocolUDP ||
		t.Protocol == envelope.ProtocolHTTPS && spoken == envelope.ProtocolTLS
	return meant && (t.Port == 0 || t.Port == port)
}

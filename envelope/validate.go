package envelope

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"regexp"
	"strconv"
	"strings"
)

// problems collects what is wrong with an envelope, each under its field.
type problems []string

// maxProblems keeps a refusal short enough for a termination log.
const maxProblems = 10

func (p *problems) add(path, format string, args ...any) {
	if len(*p) < maxProblems {
		*p = append(*p, path+": "+fmt.Sprintf(format, args...))
	}
}

func (e *Envelope) validate() error {
	var p problems
	p.node(e.Node)
	p.ingress(e)
	p.longForm(e)
	p.access(e)
	roles := 0
	if e.IsIngress() {
		roles++
	}
	if e.Egress != nil {
		roles++
		p.egress(e.Egress)
	}
	if e.Gateway != nil {
		roles++
		p.gateway(e.Gateway)
	}
	if roles != 1 {
		p.add("targets", "exactly one of targets, listeners, egress and gateway is required")
	}
	return p.err()
}

func (p *problems) err() error {
	if len(*p) > 0 {
		return errors.New(strings.Join(*p, "; "))
	}
	return nil
}

func (p *problems) node(n Node) {
	switch u, err := url.Parse(n.Server); {
	case err != nil || u.Hostname() == "" || u.Scheme != "https" && u.Scheme != "http":
		p.add("node.server", "must be a URL such as https://headscale.example.com")
	case u.User != nil || u.RawQuery != "" || u.Fragment != "":
		p.add("node.server", "must have no credentials, query or fragment")
	case u.Scheme == "http" && !n.InsecureHTTP:
		p.add("node.server", "must be https://, unless node.insecureHTTP is true")
	}
	p.label("node.hostname", n.Hostname)
	switch {
	case n.Ephemeral && n.State != (State{}):
		p.add("node.state", "an ephemeral node keeps no state")
	case n.Ephemeral:
		p.required("node.authKeyFile", n.AuthKeyFile)
	case (n.State.Dir == "") == (n.State.Secret == ""):
		p.add("node.state", "exactly one of dir and secret is required")
	case n.State.Secret != "":
		p.dnsName("node.state.secret", n.State.Secret)
	}
	if n.MTU != 0 && (n.MTU < 576 || n.MTU > 1500) {
		p.add("node.mtu", "%d is outside 576 to 1500", n.MTU)
	}
	if n.TCPWindowKiB != 0 && (n.TCPWindowKiB < 64 || n.TCPWindowKiB > 32768) {
		p.add("node.tcpWindowKiB", "%d is outside 64 to 32768", n.TCPWindowKiB)
	}
}

func (p *problems) required(path, value string) {
	if value == "" {
		p.add(path, "is required")
	}
}

func (p *problems) port(path string, port uint16) {
	if port == 0 {
		p.add(path, "must be from 1 to 65535")
	}
}

// prefix reports whether the prefix is well-formed.
func (p *problems) prefix(path string, prefix netip.Prefix) bool {
	switch {
	case !prefix.IsValid() || prefix.Addr().Is4In6():
		p.add(path, "is not an IPv4 or IPv6 prefix such as 10.20.0.0/24")
	case prefix != prefix.Masked():
		p.add(path, "%s has host bits; did you mean %s?", prefix, prefix.Masked())
	default:
		return true
	}
	return false
}

// unique records value, and reports it if another field had it first.
func (p *problems) unique(seen map[string]string, path, value string) {
	if first, ok := seen[value]; ok {
		p.add(path, "%q is already used by %s", value, first)
		return
	}
	seen[value] = path
}

var labelPattern = regexp.MustCompile(`^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$`)

func (p *problems) label(path, value string) {
	if !labelPattern.MatchString(value) {
		p.add(path, "%q is not a lower-case DNS label of at most 63 characters", value)
	}
}

func (p *problems) dnsName(path, value string) {
	if !isDNSName(value) {
		p.add(path, "%q is not a lower-case DNS name without a trailing dot", value)
	}
}

func isDNSName(name string) bool {
	labels := strings.Split(name, ".")
	for _, label := range labels {
		if !isDNSLabel(label) {
			return false
		}
	}
	// A last label of digits is a mistyped address, such as 999.1.1.1.
	numeric := len(labels) > 1 && strings.Trim(labels[len(labels)-1], "0123456789") == ""
	return len(name) <= 253 && !numeric
}

// isDNSLabel allows underscores, which names in DNS itself may have, such as _acme-challenge.
// It runs for every name of every envelope, where a regular expression would take most of the time.
func isDNSLabel(label string) bool {
	if label == "" || len(label) > 63 || label[0] == '-' || label[len(label)-1] == '-' {
		return false
	}
	return strings.TrimLeft(label, "abcdefghijklmnopqrstuvwxyz0123456789-_") == ""
}

func isHost(host string) bool {
	_, err := netip.ParseAddr(host)
	return err == nil || isDNSName(host)
}

// splitAddress reads host:port. The host may be empty.
func splitAddress(address string) (host string, ok bool) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return "", false
	}
	n, err := strconv.ParseUint(port, 10, 16)
	return host, err == nil && n != 0
}

func (p *problems) listen(path, address string) {
	host, ok := splitAddress(address)
	if _, err := netip.ParseAddr(host); !ok || host != "" && err != nil {
		p.add(path, "%q is not :port or address:port", address)
	}
}

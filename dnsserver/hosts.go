package dnsserver

import (
	"bytes"
	"errors"
	"fmt"
	"iter"
	"net/netip"
	"slices"
	"strings"
)

// maxSkippedShown bounds the causes that [Hosts.Skipped] spells out.
const maxSkippedShown = 5

// Hosts is a parsed hosts file. The zero value is an empty one.
type Hosts struct {
	// addresses is keyed by lower-case names with a trailing dot.
	addresses map[string][]netip.Addr
	// skipped counts the lines and names that are left out, and causes has the first few.
	skipped int
	causes  []string
}

// Lists that were joined may each bring a byte order mark.
var plainLines = strings.NewReplacer("\r\n", "\n", "\r", "\n", "\ufeff", "")

// ParseHosts reads the format of /etc/hosts: on each line an address and its
// names. As glibc and CoreDNS do, it skips a line or a name that it cannot use.
// It refuses a text in which no line has an address, which is no hosts file, and
// one with more than maxNames names, unless that is 0. A name like *.example.com
// is taken only within one of domains.
func ParseHosts(content []byte, maxNames int, domains ...string) (Hosts, error) {
	if bytes.HasPrefix(content, []byte("\xff\xfe")) || bytes.HasPrefix(content, []byte("\xfe\xff")) {
		return Hosts{}, errors.New("line 1: the file is UTF-16; save it as UTF-8")
	}
	hosts := Hosts{addresses: map[string][]netip.Addr{}}
	number := 0
	names := 0
	anyAddress := false
	for line := range linesOf(content) {
		number++
		line, _, _ = strings.Cut(line, "#")
		fields := strings.Fields(line)
		if len(fields) == 0 {
			continue
		}
		addr, err := netip.ParseAddr(fields[0])
		if err != nil {
			hosts.skip(
				number,
				fmt.Errorf("%.64q is not an IP address; a line is an address and then its names", fields[0]),
			)
			continue
		}
		anyAddress = true
		names += len(fields) - 1
		if maxNames > 0 && names > maxNames {
			return Hosts{}, fmt.Errorf("line %d: the memory limit leaves room for %d names; raise it, or list fewer",
				number, maxNames)
		}
		hosts.add(number, addr.WithZone("").Unmap(), fields[1:], domains)
	}
	if !anyAddress && hosts.skipped > 0 {
		return Hosts{}, errors.New(hosts.causes[0])
	}
	return hosts, nil
}

// linesOf copies one line at a time, so that a file that is too large is refused in little memory.
func linesOf(content []byte) iter.Seq[string] {
	return func(yield func(string) bool) {
		for raw := range bytes.Lines(content) {
			for line := range strings.Lines(plainLines.Replace(string(raw))) {
				if !yield(line) {
					return
				}
			}
		}
	}
}

func (h *Hosts) add(line int, addr netip.Addr, names, domains []string) {
	if len(names) == 0 {
		h.skip(line, fmt.Errorf("%s has no name after it", addr))
	}
	for _, field := range names {
		parent, isWildcard := strings.CutPrefix(field, "*.")
		name, err := canonical(parent)
		isWildcard = isWildcard && slices.ContainsFunc(domains, func(d string) bool { return within(name, d+".") })
		if isWildcard {
			name = "*." + name
		}
		switch {
		case field == addr.String():
			// Block lists start with "0.0.0.0 0.0.0.0", which says nothing.
		case !isWildcard && strings.Contains(field, "*"):
			h.skip(
				line,
				fmt.Errorf("%.80q matches nothing, since a hosts file has no wildcards; see wildcardAddress", field),
			)
		case err != nil:
			h.skip(line, err)
		case !slices.Contains(h.addresses[name], addr):
			h.addresses[name] = append(h.addresses[name], addr)
		}
	}
}

func (h *Hosts) skip(line int, cause error) {
	h.skipped++
	if len(h.causes) < maxSkippedShown {
		h.causes = append(h.causes, fmt.Sprintf("line %d: %v", line, cause))
	}
}

// Skipped says which lines and names are left out, and why. It is empty if none is.
func (h Hosts) Skipped() string {
	text := strings.Join(h.causes, "; ")
	if more := h.skipped - len(h.causes); more > 0 {
		text += fmt.Sprintf("; and %d more", more)
	}
	return text
}

const (
	maxNameLength  = 253
	maxLabelLength = 63
)

// canonical checks a name, and returns it in lower case with a trailing dot.
func canonical(name string) (string, error) {
	bare := strings.TrimSuffix(name, ".")
	valid := len(bare) <= maxNameLength
	last := ""
	for last = range strings.SplitSeq(bare, ".") {
		valid = valid && last != "" && len(last) <= maxLabelLength && !strings.ContainsFunc(last, notInLabel)
	}
	// A name that ends in digits is an address in the wrong column.
	if !valid || last != bare && strings.Trim(last, "0123456789") == "" {
		return "", fmt.Errorf("%.80q is not a DNS name", name)
	}
	return strings.ToLower(bare) + ".", nil
}

func notInLabel(r rune) bool {
	return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && r != '-' && r != '_'
}

package dnsserver

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
)

// Hosts is a parsed hosts file. The zero value is an empty one.
type Hosts struct {
	// addresses is keyed by lower-case names with a trailing dot.
	addresses map[string][]netip.Addr
}

// ParseHosts reads the format of /etc/hosts: on each line an address and its
// names. The error names the first bad line.
func ParseHosts(content []byte) (Hosts, error) {
	text := strings.TrimPrefix(string(content), "\ufeff")
	if strings.HasPrefix(text, "\xff\xfe") || strings.HasPrefix(text, "\xfe\xff") {
		return Hosts{}, errors.New("line 1: the file is UTF-16; save it as UTF-8")
	}
	text = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text)
	hosts := Hosts{addresses: map[string][]netip.Addr{}}
	number := 0
	for line := range strings.Lines(text) {
		number++
		line, _, _ = strings.Cut(line, "#")
		if err := hosts.add(strings.Fields(line)); err != nil {
			return Hosts{}, fmt.Errorf("line %d: %w", number, err)
		}
	}
	return hosts, nil
}

func (h Hosts) add(fields []string) error {
	if len(fields) == 0 {
		return nil
	}
	addr, err := netip.ParseAddr(fields[0])
	if err != nil {
		return fmt.Errorf("%.64q is not an IP address; a line is an address and then its names", fields[0])
	}
	if len(fields) == 1 {
		return fmt.Errorf("%.64q has no name after it", fields[0])
	}
	addr = addr.WithZone("").Unmap()
	for _, field := range fields[1:] {
		name, err := canonical(field)
		if err != nil {
			return err
		}
		if !slices.Contains(h.addresses[name], addr) {
			h.addresses[name] = append(h.addresses[name], addr)
		}
	}
	return nil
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

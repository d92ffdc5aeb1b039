package netns

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
)

// links counts the links made, to give each its own name.
var links atomic.Int32

// End is one side of a link that is yet to be made.
type End struct {
	namespace *Namespace
	addresses []string
}

// End describes an interface in the namespace with addresses such as 192.0.2.1/24 or 2001:db8::1/64.
func (n *Namespace) End(addresses ...string) End {
	return End{namespace: n, addresses: addresses}
}

// Link is a veth pair.
type Link struct {
	// Name is the name of the interface at both ends.
	Name string
	ends [2]End
}

// Join links two namespaces until the test ends. Both ends are up, with an MTU of 1500.
func Join(t testing.TB, a, b End) Link {
	t.Helper()
	link := Link{Name: fmt.Sprintf("v%d-%d", os.Getpid(), links.Add(1)), ends: [2]End{a, b}}
	a.namespace.IP(
		t,
		"link",
		"add",
		"name",
		link.Name,
		"type",
		"veth",
		"peer",
		"name",
		link.Name,
		"netns",
		b.namespace.path(),
	)
	// The kernel removes a namespace's links only some time later, and the next test may want the addresses.
	t.Cleanup(func() { _ = a.namespace.Command("ip", "link", "delete", link.Name).Run() })
	for _, end := range link.ends {
		end.configure(t, link.Name)
	}
	return link
}

// configure gives the interface its addresses, and brings it up.
func (e End) configure(t testing.TB, name string) {
	t.Helper()
	for _, address := range e.addresses {
		args := []string{"address", "add", address, "dev", name}
		if strings.Contains(address, ":") {
			args = append(args, "nodad") // Usable at once.
		}
		e.namespace.IP(t, args...)
	}
	e.namespace.IP(t, "link", "set", name, "up")
}

// SetMTU sets the MTU of both ends.
func (l Link) SetMTU(t testing.TB, mtu int) {
	t.Helper()
	for _, end := range l.ends {
		end.namespace.IP(t, "link", "set", l.Name, "mtu", strconv.Itoa(mtu))
	}
}

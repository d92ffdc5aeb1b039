package tailnet

import (
	"net"
	"slices"
	"strings"
	"sync"

	"tailscale.com/envknob"
	"tailscale.com/net/bakedroots"
	"tailscale.com/net/netmon"
	"tailscale.com/net/netns"

	"github.com/tailmoor/tailmoor/test/pki"
)

// knobs keep a Tailscale client from contacting anything but its tailnet.
var knobs = []string{
	"TS_NO_LOGS_NO_SUPPORT=true",
	"TS_DISABLE_PORTMAPPER=true",
	// Otherwise a client tries port 80 before the port of an https:// server.
	"TS_FORCE_NOISE_443=true",
	// Without this, a host with nothing but loopback counts as offline.
	"TS_ASSUME_NETWORK_UP_FOR_TEST=1",
	// The only endpoint that a client offers is then the one that STUN saw.
	"TS_DEBUG_OMIT_LOCAL_ADDRS=true",
}

// authority signs for every tailnet of the process, so that it can be trusted
// once, before any client runs.
var authority = sync.OnceValue(func() *pki.CA { return pki.NewCA("embedded tailnet") })

var isolateOnce sync.Once

// Isolate keeps every tsnet node of this process on the machine, and makes it
// trust the tailnets that [Start] returns. The system's roots stay as they are.
// Start calls it; call it earlier if a node could be running by then.
func Isolate() {
	isolateOnce.Do(func() {
		for _, knob := range knobs {
			name, value, _ := strings.Cut(knob, "=")
			envknob.Setenv(name, value)
		}
		// Otherwise sockets are bound to the default route's interface, and even
		// packets for 127.0.0.1 leave through it.
		netns.SetEnabled(false)
		netmon.RegisterInterfaceGetter(loopbackInterfaces)
		// Tailscale's TLS falls back on this pool, and tsnet has no other way in.
		bakedroots.Get().AppendCertsFromPEM(authority().PEM())
	})
}

func loopbackInterfaces() ([]netmon.Interface, error) {
	all, err := net.Interfaces()
	var loopback []netmon.Interface
	for i := range all {
		if all[i].Flags&net.FlagLoopback != 0 {
			loopback = append(loopback, netmon.Interface{Interface: &all[i]})
		}
	}
	return loopback, err
}

// AgentEnv returns what [Isolate] does as variables, to append to the environment
// of an agent that runs as a child process.
func (t *Tailnet) AgentEnv() []string {
	return append(slices.Clone(knobs), "SSL_CERT_FILE="+t.CAFile, "NO_PROXY=*")
}

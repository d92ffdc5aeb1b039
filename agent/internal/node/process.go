package node

import (
	"os"
	"strconv"
	"time"

	"tailscale.com/envknob"
	"tailscale.com/net/netns"
)

const defaultMTU = 1280

// With gVisor's nine probes, a silent peer is given up after two minutes.
const (
	defaultKeepaliveIdle     = 30 * time.Second
	defaultKeepaliveInterval = 10 * time.Second
)

var (
	keepaliveIdle     = envknob.RegisterDuration("TS_NETSTACK_KEEPALIVE_IDLE")
	keepaliveInterval = envknob.RegisterDuration("TS_NETSTACK_KEEPALIVE_INTERVAL")
)

// tsnet reads its switches without a lock, so they are set before any node runs.
func init() {
	envknob.SetNoLogsNoSupport()
	envknob.Setenv("TS_DISABLE_PORTMAPPER", "true")
	// Otherwise sockets are bound to the interface of the default route.
	netns.SetEnabled(false)
	// A key that is presented along with saved state can cost the identity.
	for _, name := range []string{
		"TS_AUTHKEY", "TS_AUTH_KEY", "TS_CLIENT_SECRET", "TS_CLIENT_ID", "TS_ID_TOKEN", "TS_AUDIENCE",
		"TS_CONTROL_URL", "TSNET_FORCE_LOGIN",
	} {
		_ = os.Unsetenv(name) // It cannot fail for these names.
	}
}

// configureProcess sets the switches that depend on the envelope. tsnet has
// them only for the whole process.
func configureProcess(cfg Config) {
	if cfg.MTU != 0 {
		envknob.Setenv("TS_DEBUG_MTU", strconv.Itoa(cfg.MTU))
	}
}

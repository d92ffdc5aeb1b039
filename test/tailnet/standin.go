package tailnet

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"tailscale.com/tailcfg"

	"github.com/tailmoor/tailmoor/test/tailnet/internal/standin"
)

const (
	offlineAfter   = 10 * time.Second
	ephemeralAfter = 70 * time.Second // Headscale accepts nothing under 65 s
	keyLifetime    = 90 * 24 * time.Hour
)

// standIn is the in-memory back end.
type standIn struct{ *standin.Server }

func startStandIn(url string, derpMap *tailcfg.DERPMap, options Options) (backend, error) {
	versions := map[Dialect]int{V028: standin.V028, V029: standin.V029, V030: standin.V030}
	version, ok := versions[cmp.Or(options.Dialect, V029)]
	if !ok {
		return nil, fmt.Errorf("the dialect %q is none of %s, %s and %s", options.Dialect, V028, V029, V030)
	}
	config := standin.Config{
		Version: version, URL: url, FileMode: options.FileMode,
		BaseDomain: BaseDomain, SplitDNS: options.SplitDNS, CertDomains: options.CertDomains, DERPMap: derpMap,
		OfflineAfter: cmp.Or(options.OfflineAfter, offlineAfter), EphemeralAfter: ephemeralAfter,
	}
	if options.FileMode {
		config.PolicyFile = options.Policy
	}
	server, err := standin.New(config)
	if err != nil {
		return nil, err
	}
	return standIn{server}, nil
}

func (s standIn) newAPIKey(context.Context) (string, error) {
	return s.NewAPIKey(time.Now().Add(keyLifetime)), nil
}

func (s standIn) stop() error { return s.Reset() }

func (standIn) resume(context.Context) error { return nil }

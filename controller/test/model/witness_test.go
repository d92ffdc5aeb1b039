package model_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tailscale/hujson"

	"github.com/tailmoor/tailmoor/controller/internal/headscale"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
)

// A witness stands between the controller and Headscale. It lets one change
// through at a time and looks after each, so no state that one leaves is missed.
type witness struct {
	api *headscale.Client

	mu        sync.Mutex
	sightings []sighting
	failure   error
}

type sighting struct {
	after  string
	at     time.Time
	keys   []headscale.PreAuthKey
	nodes  []headscale.Node
	policy string
}

// addWitness makes one the Tailnet's apiUrl. All that Headscale has by then is foreign.
func (w world) addWitness() *witness {
	w.T.Helper()
	target, err := url.Parse(w.Headscale.URL)
	w.Must(err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(w.Headscale.CAPEM)
	transport := &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}
	proxy := &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(target) }, Transport: transport,
		ErrorHandler: func(out http.ResponseWriter, _ *http.Request, _ error) {
			out.WriteHeader(http.StatusBadGateway)
		},
	}
	v := &witness{api: w.Headscale.Client}
	v.look("the start")
	server := httptest.NewServer(http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodGet && !strings.HasSuffix(r.URL.Path, "/check") {
			v.mu.Lock()
			defer v.mu.Unlock()
			defer v.look(r.Method + " " + r.URL.Path)
		}
		proxy.ServeHTTP(out, r)
	}))
	w.T.Cleanup(transport.CloseIdleConnections)
	w.T.Cleanup(server.Close)
	w.Patch(w.Tailnet(), `{apiUrl: "`+server.URL+`"}`)
	w.Condition(w.Tailnet(), "PolicyApplied=True")
	return v
}

func (v *witness) look(after string) {
	ctx := context.Background()
	keys, keysErr := v.api.PreAuthKeys(ctx)
	nodes, nodesErr := v.api.Nodes(ctx)
	policy, policyErr := v.api.Policy(ctx)
	v.failure = errors.Join(v.failure, keysErr, nodesErr, policyErr)
	v.sightings = append(v.sightings, sighting{
		after:  after,
		at:     time.Now(),
		keys:   keys,
		nodes:  nodes,
		policy: policy.Text,
	})
}

// check holds each sighting to the invariants. ownerOf tells who was given a
// key. It returns whose node each address was.
func (v *witness) check(ownerOf func(keyPrefix string) plan.Ref) (map[string]plan.Ref, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.look("becoming idle")
	addresses := map[string]plan.Ref{}
	for i, now := range v.sightings[1:] {
		err := errors.Join(now.hasOneOwnerEach(ownerOf), now.hasSoundPolicy(), now.keepsApprovals(v.sightings[i]),
			now.keepsForeign(v.sightings[0]))
		if err != nil {
			return nil, fmt.Errorf("after %s: %w", now.after, err)
		}
		for _, node := range now.nodes {
			addresses[node.Addresses[0].String()] = ownerOf(node.KeyPrefix)
		}
	}
	return addresses, v.failure
}

func (s sighting) usable(key headscale.PreAuthKey) bool {
	return key.Expiration.After(s.at) && (key.Reusable || !key.Used)
}

func (s sighting) hasOneOwnerEach(ownerOf func(string) plan.Ref) (err error) {
	owners := ledger[plan.Ref]{}
	for _, key := range s.keys {
		if s.usable(key) {
			err = errors.Join(err, owners.note(key.Tags[0], ownerOf(key.Prefix)))
		}
	}
	for _, node := range s.nodes {
		owner := ownerOf(node.KeyPrefix)
		err = errors.Join(err, owners.note(node.Tags[0], owner), owners.note("the hostname "+node.Name, owner))
	}
	return err
}

// hasSoundPolicy checks that it is not allow-all, and that no two sites share
// an address. Each site is known by the tag of its routers.
func (s sighting) hasSoundPolicy() error {
	var policy struct {
		Grants        []struct{ Src, Dst []string }
		AutoApprovers struct{ Routes map[netip.Prefix][]string }
	}
	text, err := hujson.Standardize([]byte(s.policy))
	err = errors.Join(err, json.Unmarshal(text, &policy))
	if err != nil || policy.Grants == nil {
		return errors.Join(fmt.Errorf("the policy allows everything: %q", s.policy), err)
	}
	for _, grant := range policy.Grants {
		if slices.Contains(grant.Src, "*") || slices.Contains(grant.Dst, "*") {
			return fmt.Errorf("the policy has the grant %v", grant)
		}
	}
	sites := ledger[string]{}
	for prefix := range policy.AutoApprovers.Routes {
		for wider, approvers := range policy.AutoApprovers.Routes {
			for _, tag := range approvers {
				if strings.HasPrefix(tag, "tag:site-") && wider.Bits() <= prefix.Bits() && wider.Overlaps(prefix) {
					err = errors.Join(err, sites.note(prefix.String(), tag))
				}
			}
		}
	}
	return err
}

func (s sighting) keepsApprovals(earlier sighting) error {
	for _, was := range earlier.nodes {
		for _, is := range s.nodes {
			for _, route := range was.ApprovedRoutes {
				if is.ID == was.ID && !slices.Contains(is.ApprovedRoutes, route) {
					return fmt.Errorf("the node %s has lost its approval of %s", is.Name, route)
				}
			}
		}
	}
	return nil
}

func (s sighting) keepsForeign(first sighting) error {
	for _, was := range first.nodes {
		if !slices.ContainsFunc(s.nodes, func(is headscale.Node) bool {
			return is.ID == was.ID && is.GivenName == was.GivenName && slices.Equal(is.Tags, was.Tags) &&
				is.Expiry.Equal(was.Expiry)
		}) {
			return fmt.Errorf("the foreign node %s was changed or deleted", was.Name)
		}
	}
	for _, was := range first.keys {
		sameKey := func(is headscale.PreAuthKey) bool { return is.ID == was.ID && is.Expiration.Equal(was.Expiration) }
		if !slices.ContainsFunc(s.keys, sameKey) {
			return fmt.Errorf("the foreign %s was expired", was)
		}
	}
	return nil
}

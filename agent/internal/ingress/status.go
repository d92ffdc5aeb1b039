package ingress

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tailmoor/tailmoor/envelope"
	"github.com/tailmoor/tailmoor/proxy/balance"
)

// Report implements role.Role.
func (r *Role) Report(status *envelope.Status) {
	r.mu.Lock()
	defer r.mu.Unlock()
	current := r.current
	if current.isShort() {
		if c := current.certificates[envelope.ShortFormCertificate]; c != nil {
			status.Certificate = new(c.Status())
		}
		for _, t := range current.given.Targets {
			status.Targets = append(status.Targets, r.targetStatus(t))
		}
		return
	}
	for _, spec := range current.long.Certificates {
		certificate := current.certificates[spec.Name].Status()
		certificate.Name = spec.Name
		status.Certificates = append(status.Certificates, certificate)
	}
	for _, backend := range current.long.Backends {
		status.Backends = append(status.Backends, r.backendStatus(backend))
	}
}

// backendStatus needs r.mu.
func (r *Role) backendStatus(backend envelope.Backend) envelope.BackendStatus {
	probed := r.prober.Status(backend.Name)
	status := envelope.BackendStatus{Name: backend.Name, Probe: probed.Probe, Message: probed.Message}
	if backend.TLS != nil {
		status.CABundle = new(r.current.bundles[backend.Name])
	}
	if backend.Service == nil {
		return status
	}
	status.Service = new(r.follower.Status(*backend.Service))
	if status.Service.Following && status.Service.Ready == 0 && status.Probe != envelope.ProbeDisabled {
		status.Probe = envelope.ProbeUnreachable
		status.Message = balance.ErrNoEndpoint.Error()
	}
	return status
}

// targetStatus gathers the statuses of a target's backends. It needs r.mu.
func (r *Role) targetStatus(t envelope.Target) envelope.TargetStatus {
	statusOf := func(name, backend string) envelope.TargetStatus {
		s := r.backendStatus(r.current.backends[backend])
		return envelope.TargetStatus{Name: name, Probe: s.Probe, Message: s.Message, CABundle: s.CABundle}
	}
	status := envelope.TargetStatus{Name: t.Name, Probe: envelope.ProbeDisabled}
	if !t.RoutesOnly {
		status = statusOf(t.Name, t.Name)
	}
	status.AdmitsNobody = t.Access != nil && len(r.current.given.SetsInForce(t.Access.Allow, time.Now())) == 0
	for _, path := range t.Routes {
		status.Routes = append(status.Routes, statusOf(path.Path, t.RouteName(path)))
	}
	return status
}

// Ready implements role.Role.
func (r *Role) Ready() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch current := r.current; {
	case len(current.long.Listeners) == 0:
		return errors.New("no port is open yet")
	case current.portErr != nil:
		return current.portErr
	case current.isShort():
		return current.allFilesUsable()
	case slices.ContainsFunc(current.long.Listeners, func(l envelope.Listener) bool { return l.GatewayRules }):
		// Its routes are its tenants', and none of their mistakes may take the node away.
		return r.follower.Ready()
	default:
		return cmp.Or(current.someRouteServes(), r.follower.Ready())
	}
}

// allFilesUsable is the readiness of the short form.
func (a *applied) allFilesUsable() error {
	if c := a.certificates[envelope.ShortFormCertificate]; c != nil {
		if err := c.Ready(); err != nil {
			return err
		}
	}
	for _, t := range a.given.Targets {
		if cause := a.bundles[t.Name].Error; cause != "" {
			return fmt.Errorf("target %s: %s", t.Name, cause)
		}
		for _, path := range t.Routes {
			if cause := a.bundles[t.RouteName(path)].Error; cause != "" {
				return fmt.Errorf("target %s, route %q: %s", t.Name, path.Path, cause)
			}
		}
	}
	return nil
}

// someRouteServes fails only if unusable files stop every route that has something
// to offer. A fixed status has nothing, nor has a redirect to the same host.
func (a *applied) someRouteServes() error {
	var first error
	for i := range a.long.Routes {
		route := &a.long.Routes[i]
		redirect := route.Filters.Redirect
		if route.Status != 0 || redirect != nil && redirect.URL == "" && redirect.Host == "" {
			continue
		}
		err := cmp.Or(a.checkCertificates(route), a.checkBundles(route))
		if err == nil {
			return nil
		}
		first = cmp.Or(first, fmt.Errorf("no route can serve; %s: %w", route.ID, err))
	}
	return first
}

// checkCertificates is nil if a client can get to the route, for one of its hosts.
func (a *applied) checkCertificates(route *envelope.Route) error {
	cause := errors.New("no usable certificate covers its hosts")
	for _, name := range route.Listeners {
		listener := a.listeners[name]
		if listener.Protocol != envelope.ProtocolHTTPS {
			return nil
		}
		for _, name := range listener.Certificates {
			c := a.certificates[name]
			switch status := c.Status(); {
			case status.Digest == "":
				cause = fmt.Errorf("no usable certificate covers its hosts (%s: %s)", name, status.Error)
			case len(route.Hosts) == 0 || slices.ContainsFunc(route.Hosts, c.Covers):
				return nil
			}
		}
	}
	return cause
}

// checkBundles is nil unless all of the route's backends have an unusable CA bundle.
func (a *applied) checkBundles(route *envelope.Route) error {
	var err error
	for _, ref := range route.Backends {
		cause := a.bundles[ref.Name].Error
		if cause == "" {
			return nil
		}
		err = errors.New(cause)
	}
	return err
}

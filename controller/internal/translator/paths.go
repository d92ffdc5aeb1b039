package translator

import (
	"cmp"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"

	networkingv1 "k8s.io/api/networking/v1"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/envelope"
)

const httpsPort = 443

// A path is one path of one host, as one Ingress has it.
type path struct {
	from *draft
	// written is its text in the Ingress, and empty for a defaultBackend.
	written string
	to      networkingv1.IngressBackend
	// blanket marks one that fails all of the host's requests, in place of paths that are too many to list.
	// guessed marks one whose match is only the start of what was written.
	blanket, guessed bool
	// pattern is the compiled match of a regex, and knownStart its start once that is worked out.
	pattern    *regexp.Regexp
	knownStart string

	// route is the one on the HTTPS listener. variants come before it, and are a canary's.
	route    plan.Route
	variants []plan.Route
	backends []plan.Backend
	canary   *draft
}

// pathsOf returns those of a host, with their matches. One that can't be expressed has the status 500.
func (d *draft) pathsOf(h *host) (paths []*path) {
	written := h.paths
	if len(written) > maxPaths {
		d.problem(v1alpha1.ReasonNotExpressible, "requests for %s fail: %d paths are too many for one host",
			h.written, len(written))
		return []*path{d.blanket(http.StatusInternalServerError)}
	}
	if d.nginx.appRoot != "" && d.nginx.canary == nil {
		root := &path{from: d, written: "/"}
		root.route.Match = envelope.Match{Path: "/", PathType: envelope.PathExact}
		root.route.Filters.Redirect = &envelope.Redirect{Status: http.StatusFound, URL: d.nginx.appRoot}
		paths = append(paths, root)
	}
	for _, rule := range written {
		p := &path{from: d, written: cmp.Or(rule.Path, "/"), to: rule.Backend}
		var err error
		p.route.Match, err = d.matchOf(rule)
		if err != nil {
			// There is no telling which requests it was to get, so no shorter path may get any that it might.
			start := literalStart.FindString(p.written)
			p.route.Match = envelope.Match{Path: ignoreCase + regexp.QuoteMeta(cmp.Or(start, "/")),
				PathType: envelope.PathRegex}
			p.route.Status = http.StatusInternalServerError
			p.guessed = true
			if d.sound {
				d.problem(v1alpha1.ReasonNotExpressible, "requests under %s%s fail: the path %.100q %v",
					h.written, start, rule.Path, err)
			}
		}
		if p.route.Match.PathType == envelope.PathRegex {
			p.pattern, _ = p.route.Match.PathRegexp() // It is valid by now.
		}
		paths = append(paths, p)
	}
	if fallback := d.ingress.Spec.DefaultBackend; fallback != nil {
		paths = append(paths, &path{from: d, to: *fallback})
	} else if len(written) == 0 && d.sound {
		d.problem(v1alpha1.ReasonNotExpressible, "the host %s has no paths, and there is no defaultBackend", h.written)
	}
	return paths
}

func (d *draft) blanket(status uint16) *path {
	p := &path{from: d, blanket: true}
	p.route.Status = status
	return p
}

const ignoreCase = "(?i)"

var literalStart = regexp.MustCompile(`^(/[-A-Za-z0-9_~]{0,100}){1,8}`)

func (d *draft) matchOf(rule networkingv1.HTTPIngressPath) (envelope.Match, error) {
	text := cmp.Or(rule.Path, "/")
	pathType := networkingv1.PathTypeImplementationSpecific
	if rule.PathType != nil {
		pathType = *rule.PathType
	}
	match := envelope.Match{Path: text, PathType: envelope.PathExact}
	switch {
	case pathType == networkingv1.PathTypeExact:
	case d.nginx.regex || d.rewrites(text):
		match = envelope.Match{Path: ignoreCase + text, PathType: envelope.PathRegex}
	default:
		if pathType == networkingv1.PathTypeImplementationSpecific {
			// Charts spell "and all below" for the controller that their author had.
			text = strings.TrimSuffix(strings.TrimSuffix(text, "/*"), "/.*")
		}
		if strings.ContainsAny(text, `*()[]{}|^$?\`) || strings.Contains(text, ".+") {
			return match, fmt.Errorf(`is a pattern; set the annotation %suse-regex: "true", or use a path such as /api`,
				nginxPrefix)
		}
		match = envelope.Match{Path: cmp.Or(strings.TrimSuffix(text, "/"), "/"), PathType: envelope.PathPrefix}
	}
	return match, validate(envelope.Route{Match: match})
}

// rewrites reports whether rewrite-target applies to a path. ingress-nginx leaves one alone that is the target.
func (d *draft) rewrites(written string) bool {
	target := d.nginx.filters.Rewrite.Path
	return target != "" && target != written && written != ""
}

// complete fills in all of a path's route but its match.
func (p *path) complete(h *host) {
	d := p.from
	r := &p.route
	r.ID = fmt.Sprintf("%s/%s/%s/%s", d.Source.Namespace, d.Source.Name, h.name, r.Match.PathType) + brief(r.Match.Path)
	if p.blanket {
		r.ID = "all:" + r.ID
	}
	r.Target = h.target(d)
	r.Source = envelope.Source{Kind: d.Source.Kind, Namespace: d.Source.Namespace, Name: d.Source.Name}
	r.Listeners = []string{plan.ListenerHTTPS}
	r.Hosts = []string{h.name}
	if !d.sound {
		r.Filters = envelope.Filters{}
		r.Status = http.StatusForbidden
		return
	}
	r.AllowFrom = d.options.Spec.AllowFrom
	r.HostAllowFrom = d.listOf(h)
	r.Restricted = r.HostAllowFrom != nil
	switch {
	case r.Status != 0 || r.Filters.Redirect != nil:
	case d.nginx.broken:
		r.Status = http.StatusInternalServerError
	case d.nginx.filters.Redirect != nil:
		r.Filters.Redirect = d.nginx.filters.Redirect
	default:
		p.proxy(h)
	}
}

// brief keeps a path from making a name too long.
func brief(path string) string {
	if len(path) <= 128 {
		return path
	}
	return " " + envelope.Digest([]byte(path))
}

// listOf returns a host's own sources, or nil. A list for one of a label's names holds for the other too.
func (d *draft) listOf(h *host) []string {
	keys := []string{h.name, h.label}
	if h.templated {
		keys = append(keys, namesOf(d.tailnet, d.Source.Namespace, h.label, true)...)
	}
	for _, key := range keys {
		if sources := d.options.HostAllowFrom[key]; sources != nil {
			return sources
		}
	}
	return nil
}

// target names a host in metrics and in a capability. Two tenants' labels must not be one there.
func (h *host) target(d *draft) string {
	switch {
	case h.node.belongsToAnother(d):
		return d.Source.Namespace + "/" + h.name
	case h.templated:
		return h.label
	}
	return h.name
}

func (p *path) proxy(h *host) {
	d := p.from
	backend, ok := d.backend(h, p, d)
	if !ok {
		return
	}
	r := &p.route
	p.backends = []plan.Backend{backend}
	r.Backends = []envelope.BackendRef{{Name: backend.Name}}
	r.IdentityHeaders = d.options.Expose.IdentityHeaders
	r.Filters = d.nginx.filters
	if !d.rewrites(p.written) {
		r.Filters.Rewrite.Path = ""
	}
	r.Timeouts = plan.TimeoutsOf(d.options.Expose)
	r.Timeouts.Read = d.nginx.timeouts.Read
	r.Timeouts.Send = d.nginx.timeouts.Send
	// One invalid route would cost the node its whole envelope.
	if err := withoutField(r.Validate()); err != nil {
		p.fail(http.StatusInternalServerError)
		d.problem(v1alpha1.ReasonNotExpressible, "requests for %s%.100s fail: its route %v", h.written, p.written, err)
	}
}

// fail takes all but its match and its access from a path.
func (p *path) fail(status uint16) {
	r := &p.route
	r.Status = status
	r.Backends = nil
	r.Filters = envelope.Filters{}
	r.Timeouts = envelope.Timeouts{}
	p.backends = nil
	p.variants = nil
}

// onPort80 returns the path's routes for that port. closed means that its Ingress wants none.
func (p *path) onPort80() (routes []plan.Route, closed bool) {
	d := p.from
	_, said := d.options.given[annotationRedirectHTTP]
	closed = said && !d.options.leftOut[annotationRedirectHTTP] && !d.options.Spec.RedirectHTTP && !d.nginx.plainHTTP
	plain := *p
	switch {
	case !d.sound || d.nginx.plainHTTP && !d.options.Spec.RedirectHTTP:
	case closed:
		plain.fail(http.StatusNotFound)
	default:
		plain.fail(0)
		plain.route.Filters.Redirect = new(plan.ToHTTPS)
	}
	for _, route := range plain.routes() {
		route.ID = "http:" + route.ID
		route.Listeners = []string{plan.ListenerHTTP}
		routes = append(routes, route)
	}
	return routes, closed
}

func (p *path) routes() []plan.Route { return append(slices.Clone(p.variants), p.route) }

package translator

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/envelope"
)

// A canary takes some of the requests of another Ingress's paths. The zero value takes none.
type canary struct {
	weight, total uint32
	// matches come before the weight, in their order.
	matches []canaryMatch
}

type canaryMatch struct {
	envelope.Match
	name     string
	toCanary bool
}

func readCanary(n *nginx, values []string) error {
	if on, err := boolean(values[0]); err != nil || !on {
		return err
	}
	weight, weightErr := strconv.ParseUint(cmp.Or(values[1], "0"), 10, 32)
	total, totalErr := strconv.ParseUint(cmp.Or(values[2], "100"), 10, 32)
	if weightErr != nil || totalErr != nil || total == 0 || weight > total || total > envelope.MaxWeight {
		return fmt.Errorf("needs a canary-weight from 0 to canary-weight-total, which is 100 unless set "+
			"(got %.20q of %.20q)",
			values[1], values[2])
	}
	c := &canary{weight: uint32(weight), total: uint32(total)}
	byHeader := func(name string, toCanary bool, value envelope.ValueMatch) {
		value.Name = values[3]
		c.matches = append(c.matches,
			canaryMatch{envelope.Match{Headers: []envelope.ValueMatch{value}}, name, toCanary})
	}
	switch {
	case values[3] == "":
	case values[4] != "":
		byHeader("header", true, envelope.ValueMatch{Value: values[4]})
	case values[5] != "":
		byHeader("header", true, envelope.ValueMatch{Value: values[5], Regex: true})
	default:
		byHeader("header", true, envelope.ValueMatch{Value: "always"})
		byHeader("header-never", false, envelope.ValueMatch{Value: "never"})
	}
	if name := values[6]; name != "" {
		is := func(value string) envelope.Match {
			return envelope.Match{Cookies: []envelope.ValueMatch{{Name: name, Value: value}}}
		}
		c.matches = append(c.matches, canaryMatch{is("always"), "cookie", true},
			canaryMatch{is("never"), "cookie-never", false})
	}
	n.canary = c
	for _, match := range c.matches {
		if err := validate(envelope.Route{Match: match.Match}); err != nil {
			return err
		}
	}
	return nil
}

// splits reports whether the Ingress is a canary that works.
func (d *draft) splits() bool { return d.sound && d.nginx.canary != nil && d.nginx.canary.total > 0 }

// addCanary gives a canary its share of those of a host's paths that it has too. As in ingress-nginx, all else
// is as the other Ingress says, who may connect included.
func (d *draft) addCanary(h *host, paths []*path) {
	for _, own := range d.pathsOf(h) {
		i := slices.IndexFunc(paths, func(p *path) bool {
			return p.from.Source.Namespace == d.Source.Namespace && p.written == own.written &&
				(p.route.Match.PathType == envelope.PathExact) == (own.route.Match.PathType == envelope.PathExact)
		})
		sources := d.options.Spec.AllowFrom
		switch where := h.written + own.written; {
		case i < 0 && own.written == "":
		case i < 0:
			d.problem(v1alpha1.ReasonNotExpressible,
				"the canary gets no requests for %s: no other Ingress of this namespace has that path", where)
		case paths[i].canary != nil:
			d.problem(v1alpha1.ReasonNotExpressible, "the canary gets no requests for %s: the Ingress %s is its canary",
				where, paths[i].canary.Source.Name)
		case d.restricts() && (!slices.Equal(sources, paths[i].route.AllowFrom) || len(d.options.HostAllowFrom) > 0):
			d.problem(v1alpha1.ReasonInvalidAnnotation,
				"the canary gets no requests for %s: it must admit whom the Ingress %s does; remove its %s",
				where, paths[i].from.Source.Name, annotationAllowFrom)
		case len(paths[i].backends) > 0:
			d.split(h, paths[i], own)
		}
	}
}

// restricts reports whether the source itself, and not its class, says who may connect.
func (d *draft) restricts() bool { return hasAllowFrom(d.source) }

func (d *draft) split(h *host, main, own *path) {
	backend, ok := d.backend(h, own, main.from)
	if !ok {
		return
	}
	c := d.nginx.canary
	stable := main.backends[0].Name
	main.canary = d
	main.backends = append(main.backends, backend)
	for _, match := range c.matches {
		variant := main.route
		variant.ID = match.name + ":" + variant.ID
		variant.Match.Headers = match.Headers
		variant.Match.Cookies = match.Cookies
		if match.toCanary {
			variant.Backends = []envelope.BackendRef{{Name: backend.Name}}
		}
		main.variants = append(main.variants, variant)
	}
	if c.weight > 0 {
		main.route.Backends = []envelope.BackendRef{
			{Name: stable, Weight: c.total - c.weight},
			{Name: backend.Name, Weight: c.weight},
		}
	}
}

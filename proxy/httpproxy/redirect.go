package httpproxy

import (
	"cmp"
	"net/http"
	"strconv"
	"strings"

	"github.com/tailmoor/tailmoor/envelope"
)

var usualPorts = map[string]uint16{"http": 80, "https": 443}

func (x *exchange) redirect(r *route, target string) {
	spec := r.filters.redirect
	if spec.Prefix != "" {
		target = r.path.ReplacePrefix(x.path, spec.Prefix) + target[len(x.path):]
	}
	x.w.Header().Set("Location", x.location(spec, target))
	x.refuse(cmp.Or(int(spec.Status), http.StatusFound), nil)
}

// location repeats nothing of the Host but the name that the route was found under.
func (x *exchange) location(spec *envelope.Redirect, target string) string {
	if spec.URL != "" {
		return spec.URL
	}
	scheme := cmp.Or(spec.Scheme, x.conn.scheme()[0])
	authority := cmp.Or(spec.Host, x.name)
	if port := cmp.Or(spec.Port, usualPorts[spec.Scheme], x.conn.listener.port); port != usualPorts[scheme] {
		authority += ":" + strconv.Itoa(int(port))
	}
	if spec.Path != "" {
		target = spec.Path + strings.TrimPrefix(target, x.path)
	}
	return scheme + "://" + authority + target
}

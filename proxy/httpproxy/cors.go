package httpproxy

import (
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tailmoor/tailmoor/envelope"
)

// cors is an [envelope.CORS], ready for requests.
type cors struct {
	origins   []string
	anyOrigin bool
	// These go with an allowed origin, in the answer to a preflight and in the others.
	preflight, actual http.Header
	// gateway is nil without Gateway rules.
	gateway *gatewayCORS
}

func newCORS(spec *envelope.CORS) *cors {
	c := &cors{origins: spec.AllowOrigins, anyOrigin: slices.Contains(spec.AllowOrigins, "*"), actual: http.Header{}}
	list := func(header http.Header, name string, values []string) {
		if len(values) > 0 {
			header.Set(name, strings.Join(values, ", "))
		}
	}
	if spec.AllowCredentials {
		c.actual.Set("Access-Control-Allow-Credentials", "true")
	}
	list(c.actual, "Access-Control-Expose-Headers", spec.ExposeHeaders)
	c.preflight = c.actual.Clone()
	list(c.preflight, "Access-Control-Allow-Methods", spec.AllowMethods)
	list(c.preflight, "Access-Control-Allow-Headers", spec.AllowHeaders)
	if spec.MaxAge > 0 {
		c.preflight.Set("Access-Control-Max-Age", strconv.Itoa(int(time.Duration(spec.MaxAge).Seconds())))
	}
	if spec.GatewayRules {
		c.gateway = newGatewayCORS(spec)
	}
	return c
}

func isPreflight(in *http.Request) bool {
	return in.Method == http.MethodOptions &&
		in.Header["Origin"] != nil && in.Header["Access-Control-Request-Method"] != nil
}

// apply puts the route's policy in the place of the backend's, in the header of a response.
func (c *cors) apply(header http.Header, in *http.Request) {
	maps.DeleteFunc(header, func(name string, _ []string) bool { return strings.HasPrefix(name, "Access-Control-") })
	if c.gateway != nil {
		c.applyGateway(header, in)
		return
	}
	origin := "*"
	if !c.anyOrigin {
		header.Add("Vary", "Origin")
		origin = in.Header.Get("Origin")
		if !c.allows(strings.ToLower(origin)) {
			return
		}
	}
	header.Set("Access-Control-Allow-Origin", origin)
	if isPreflight(in) {
		maps.Copy(header, c.preflight)
	} else {
		maps.Copy(header, c.actual)
	}
}

func (c *cors) allows(origin string) bool {
	return slices.ContainsFunc(c.origins, func(allowed string) bool {
		scheme, domain, isWildcard := strings.Cut(allowed, "*")
		if !isWildcard {
			return origin == allowed
		}
		host, sameScheme := strings.CutPrefix(origin, scheme)
		key, ok := wildcardKey(host)
		return sameScheme && ok && key == domain
	})
}

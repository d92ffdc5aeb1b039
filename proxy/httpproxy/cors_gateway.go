package httpproxy

import (
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/tailmoor/tailmoor/envelope"
)

// gatewayCORS is what Gateway rules add to a [cors]. Browsers take a star literally in a
// request with credentials, so each is answered with the names that it stands for.
type gatewayCORS struct {
	origins              []origin
	anyMethod, anyHeader bool
	// namesExposed is set if a star among the exposed headers has to be spelled out.
	namesExposed bool
}

// origin is in lower case, and always has its port. Its host may begin with a star.
type origin struct{ scheme, host, port string }

func parseOrigin(text string) origin {
	var o origin
	o.scheme, o.host, _ = strings.Cut(strings.ToLower(text), "://")
	if colon := strings.LastIndexByte(o.host, ':'); colon > strings.LastIndexByte(o.host, ']') {
		o.port = o.host[colon+1:]
		o.host = o.host[:colon]
	} else if o.scheme == "https" {
		o.port = "443"
	} else {
		o.port = "80"
	}
	return o
}

func (o origin) isCoveredBy(allowed origin) bool {
	if o.scheme != allowed.scheme || o.port != allowed.port {
		return false
	}
	if suffix, isWildcard := strings.CutPrefix(allowed.host, "*"); isWildcard {
		return len(o.host) > len(suffix) && strings.HasSuffix(o.host, suffix) && !strings.ContainsAny(o.host, "/@?# ")
	}
	return o.host == allowed.host
}

func newGatewayCORS(spec *envelope.CORS) *gatewayCORS {
	g := &gatewayCORS{
		anyMethod:    slices.Contains(spec.AllowMethods, "*"),
		anyHeader:    slices.Contains(spec.AllowHeaders, "*"),
		namesExposed: spec.AllowCredentials && slices.Contains(spec.ExposeHeaders, "*"),
	}
	for _, text := range spec.AllowOrigins {
		g.origins = append(g.origins, parseOrigin(text))
	}
	return g
}

// applyGateway takes a header that has no Access-Control fields.
func (c *cors) applyGateway(header http.Header, in *http.Request) {
	g := c.gateway
	header.Add("Vary", "Origin")
	sent := in.Header.Get("Origin")
	if sent == "" || !c.anyOrigin && !slices.ContainsFunc(g.origins, parseOrigin(sent).isCoveredBy) {
		return
	}
	var exposed []string
	if g.namesExposed {
		exposed = slices.Sorted(maps.Keys(header))
	}
	replace := func(name string, values []string) {
		header.Del(name)
		if len(values) > 0 {
			header.Set(name, strings.Join(values, ", "))
		}
	}
	header.Set("Access-Control-Allow-Origin", sent)
	if isPreflight(in) {
		maps.Copy(header, c.preflight)
		if g.anyMethod {
			replace("Access-Control-Allow-Methods", in.Header["Access-Control-Request-Method"])
		}
		if g.anyHeader {
			replace("Access-Control-Allow-Headers", in.Header["Access-Control-Request-Headers"])
		}
	} else {
		maps.Copy(header, c.actual)
	}
	if g.namesExposed {
		replace("Access-Control-Expose-Headers", exposed)
	}
}

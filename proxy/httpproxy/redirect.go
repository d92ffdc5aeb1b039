package httpproxy

import (
	"net"
	"net/http"
	"strconv"
)

const httpsPort = 443

// ServeRedirects is like [Server.Serve], but speaks plain HTTP. It answers a
// request for a served name with a 308 to HTTPS, or with a 403 if the target's
// access refuses the caller. It never reaches a backend.
func (s *Server) ServeRedirects(l net.Listener) error {
	return s.serve(&frontListener{Listener: l, server: s})
}

// redirect sends the client to the name that site was found under. Nothing else
// of the Host is repeated.
func (s *Server) redirect(x *exchange, site *site, target string) {
	if site.rule.Limited() {
		if err := site.sets.Check(site.rule, x.conn.address, s.opts.Identify, x.start); err != nil {
			x.refuse(http.StatusForbidden, err)
			return
		}
	}
	if target == "*" {
		x.refuse(http.StatusBadRequest, errBadTarget)
		return
	}
	authority := x.name
	if site.port != httpsPort {
		authority += ":" + strconv.Itoa(int(site.port))
	}
	x.w.Header().Set("Location", "https://"+authority+target)
	x.refuse(http.StatusPermanentRedirect, nil)
}

package translator

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/tailmoor/tailmoor/controller/internal/plan"
)

// This file is what we know of other ingress controllers' annotations. The controllers copy one another's names,
// so an annotation is looked up by the part after the slash, whoever's it is.

var (
	// controllerDomains, with their subdomains, are those of ingress controllers. So is any domain with "ingress"
	// in it: ingress-nginx, Traefik, haproxy-ingress, ALB, Application Gateway, Citrix, Caddy and many more.
	controllerDomains = strings.Fields(`
		nginx.org nginx.com f5.com traefik.io containo.us haproxy.org haproxy.com konghq.com apisix.apache.org
		projectcontour.io contour.heptio.com zalando.org pomerium.io getambassador.io citrix.com netscaler.com
		ako.vmware.com avinetworks.com ncp router.openshift.io route.openshift.io bunkerweb.io higress.io
		ngrok.com voyager.appscode.com solo.io tyk.io alb.networking.azure.io easegress.megaease.com`)

	// platformDomains are the same on an Ingress. On a Service they set up a mesh, a network or a load balancer,
	// which is not in the way of an Ingress's requests.
	platformDomains = strings.Fields(`
		cloud.google.com networking.gke.io cilium.io io.cilium networking.istio.io
		tailscale.com cloudflare.com cfargotunnel.com
		kubernetes.azure.com oraclecloud.com`)

	// controllerPrefixes start the annotations that have no domain of their own.
	controllerPrefixes = []string{"kubernetes.io/ingress.", "kubernetes.io/elb.", "traefik."}

	// loadBalancerGuard matches the annotations by which other load balancers keep callers from a Service.
	loadBalancerGuard = regexp.MustCompile(`(^service\.[a-z.]*(kubernetes|cilium)\.io/|load-?balancer|oraclecloud).*` +
		`(allow(ed|-rules|list)|deny|whitelist|blacklist|acl\b|firewall|security-?groups?|prefix-lists|access-control)`)
)

// harmless annotations guard nothing and ask for nothing that we lack. Many tell a controller that an Ingress is
// its own, or where to publish it. Some ask for the redirect to HTTPS that there is anyway, and the last tune
// a proxy.
var harmless = newNames(`
	ingress.class ingress.provider ingress.global-static-ip-name
	ingress.regional-static-ip-name ingress.allow-http=false
	backends forwarding-rule https-forwarding-rule target-proxy https-target-proxy url-map redirect-url-map
	ssl-cert static-ip managed-certificates pre-shared-cert certificate-arn appgw-ssl-certificate
	scheme target-type listen-ports group.name group.order load-balancer-name ip-address-type subnets
	healthcheck-* success-codes healthy-threshold-count unhealthy-threshold-count health-probe-* health-checks
	check check-http check-interval use-private-ip loadbalancer-mode
	router.tls=true router.tls.certresolver router.tls.domains.* router.priority
	router.entrypoints=((web|websecure|https?)[,\s]*)+ frontend-entry-points=(https?[,\s]*)+
	service.passhostheader=true preserve-host=true service.nativelb service-upstream
	websocket-services websocket-routes enable-websocket=true allow_websockets=true
	enable-access-log enable-opentracing enable-opentelemetry
	enable-global-auth=false enable-modsecurity=false enable-owasp-core-rules=false auth-tls-verify-client=off
	ssl-passthrough=false use-regex=false enable-cors=false canary=false strip-path=false funnel=false
	custom-http-errors= from-to-www-redirect=false

	ssl-redirect=true force-ssl-redirect=true redirect-to-https=true http-to-https=true force-https=true

	proxy-connect-timeout proxy-next-upstream proxy-next-upstream-* proxy-http-version client-body-buffer-size
	proxy-buffering proxy-request-buffering proxy-buffer-size proxy-buffers proxy-buffers-number
	proxy-busy-buffers-size proxy-max-temp-file-size request-buffering response-buffering buffering
	load-balance affinity-mode affinity-canary-behavior session-cookie-change-on-failure
	session-cookie-conditional-samesite-none session-cookie-hash http2-push-preload enable-rewrite-log`)

// unobeyed annotations guard nothing either, but their authors should know that they have no effect: timeouts,
// redirects, the size of bodies, and affinity. Under ingress-nginx's prefix, those in nginx.go are obeyed.
var unobeyed = newNames(`
	proxy-read-timeout proxy-send-timeout
	connect-timeout read-timeout write-timeout send-timeout request-timeout response-timeout timeout timeout-*
	idle-timeout idle_timeout upstream-connect-timeout upstream-read-timeout upstream-send-timeout
	connection-draining connection-draining-timeout load-balancer-attributes=idle_timeout\.timeout_seconds=\d+

	ssl-redirect force-ssl-redirect ssl-redirect-code ssl-redirect-port ssl-temporary-redirect redirect-to-https
	http-to-https force-https disable-ssl-redirect https-redirect-status-code protocols=((https?|grpcs?)[,\s]*)+
	redirect-entry-point=https redirect-permanent insecure-termination=redirect ingress.allow-http=true
	actions.ssl-redirect=.*"redirectconfig".*"protocol":\s*"https".*

	from-to-www-redirect preserve-trailing-slash

	proxy-body-size client-max-body-size

	affinity session-cookie-* upstream-hash-by upstream-hash-by-*
	sticky-cookie-services service.sticky.* cookie-persistence cookie-persistence-no-dynamic cookie-based-affinity
	cookie_name disable_cookies lb-method balance balance-algorithm target-group-attributes`)

// names are patterns for the name of an annotation, each with the values that it may have.
type names map[string]*regexp.Regexp

// newNames takes words of the form GLOB, or GLOB=REGEXP if only some values will do.
func newNames(words string) names {
	all := names{}
	for word := range strings.FieldsSeq(words) {
		glob, values, limited := strings.Cut(word, "=")
		if !limited {
			values = ".*"
		}
		all[glob] = regexp.MustCompile(`(?is)^(` + values + `)$`)
	}
	return all
}

func (n names) has(key, value string) bool {
	_, name := splitKey(key)
	for glob, values := range n {
		if matches, _ := filepath.Match(glob, name); matches && values.MatchString(strings.TrimSpace(value)) {
			return true
		}
	}
	return false
}

// splitKey returns the parts of an annotation's key, in lower case. One without a domain is all name.
func splitKey(key string) (domain, name string) {
	domain, name, qualified := strings.Cut(strings.ToLower(key), "/")
	if !qualified {
		return "", domain
	}
	return domain, name
}

func within(domain string, parents []string) bool {
	return slices.ContainsFunc(parents, func(parent string) bool {
		return domain == parent || strings.HasSuffix(domain, "."+parent)
	})
}

// ofController reports whether an annotation on an object of that kind is addressed to another ingress controller.
func ofController(kind, key string) bool {
	domain, name := splitKey(key)
	switch {
	case meantForUs(key):
		return false
	case within(domain, platformDomains) && kind == plan.KindService:
		// A BackendConfig is where GKE's ingress controller finds Identity-Aware Proxy and Cloud Armor.
		return name == "backend-config"
	case strings.Contains(domain, "ingress"), within(domain, controllerDomains), within(domain, platformDomains):
		return true
	}
	return slices.ContainsFunc(controllerPrefixes, func(start string) bool {
		return strings.HasPrefix(strings.ToLower(key), start)
	})
}

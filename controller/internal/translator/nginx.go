package translator

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/envelope"
)

const nginxPrefix = "nginx.ingress.kubernetes.io/"

// nginx is what the annotations of ingress-nginx ask for.
type nginx struct {
	timeouts envelope.Timeouts
	filters  envelope.Filters
	// plainHTTP means that port 80 is served, and not redirected.
	plainHTTP bool
	regex     bool
	appRoot   string
	affinity  *envelope.Affinity
	canary    *canary
	// serviceUpstream means that requests go to the ClusterIP, as a service mesh may need.
	serviceUpstream bool
	// broken means that a malformed annotation would have sent requests elsewhere, so that none may pass.
	broken bool
}

// A setting is one annotation of ingress-nginx, or a few that only mean something together.
type setting struct {
	// names has the one that turns it on first.
	names []string
	// reroutes means that requests would reach what they should not, if it were left out.
	reroutes bool
	// read gets the value of each name, or "".
	read func(n *nginx, values []string) error
}

var settings = []setting{
	{names: []string{"proxy-read-timeout"}, read: func(n *nginx, v []string) (err error) {
		n.timeouts.Read, err = seconds(v[0])
		return err
	}},
	{names: []string{"proxy-send-timeout"}, read: func(n *nginx, v []string) (err error) {
		n.timeouts.Send, err = seconds(v[0])
		return err
	}},
	{names: []string{"proxy-body-size"}, read: readBodySize},
	{names: []string{"ssl-redirect"}, read: func(n *nginx, v []string) error {
		redirects, err := boolean(v[0])
		n.plainHTTP = !redirects
		return err
	}},
	{names: []string{"force-ssl-redirect"}, read: func(n *nginx, v []string) error {
		forced, err := boolean(v[0])
		n.plainHTTP = n.plainHTTP && !forced
		return err
	}},
	{names: []string{"permanent-redirect", "permanent-redirect-code"}, reroutes: true, read: redirectWith("301")},
	{names: []string{"temporal-redirect", "temporal-redirect-code"}, reroutes: true, read: redirectWith("302")},
	{names: []string{"app-root"}, read: func(n *nginx, v []string) error {
		n.appRoot = v[0]
		if !strings.HasPrefix(v[0], "/") || v[0] == "/" {
			return fmt.Errorf("must be a path such as /app (got %.80q)", v[0])
		}
		return validate(envelope.Route{Filters: envelope.Filters{Redirect: &envelope.Redirect{URL: v[0]}}})
	}},
	{names: []string{"use-regex"}, reroutes: true, read: func(n *nginx, v []string) (err error) {
		n.regex, err = boolean(v[0])
		return err
	}},
	{names: []string{"rewrite-target"}, reroutes: true, read: func(n *nginx, v []string) error {
		n.filters.Rewrite.Path = v[0]
		if strings.Contains(v[0], "://") || variable.MatchString(v[0]) {
			return fmt.Errorf("must be a path with no other variables than $1 to $9 (got %.80q)", v[0])
		}
		return nil
	}},
	{names: []string{"upstream-vhost"}, reroutes: true, read: func(n *nginx, v []string) error {
		n.filters.Rewrite.Host = v[0]
		return nil
	}},
	{names: []string{"x-forwarded-prefix"}, read: func(n *nginx, v []string) error {
		n.filters.RequestHeaders.Set = []envelope.Header{{Name: "X-Forwarded-Prefix", Value: v[0]}}
		if strings.Contains(v[0], "$") {
			return fmt.Errorf("must have no variables (got %.80q)", v[0])
		}
		return nil
	}},
	{names: []string{"service-upstream"}, read: func(n *nginx, v []string) (err error) {
		n.serviceUpstream, err = boolean(v[0])
		return err
	}},
	{read: readCORS, names: []string{
		"enable-cors", "cors-allow-origin", "cors-allow-methods", "cors-allow-headers", "cors-expose-headers",
		"cors-allow-credentials", "cors-max-age",
	}},
	{read: readAffinity, names: []string{
		"affinity", "session-cookie-name", "session-cookie-path", "session-cookie-max-age", "session-cookie-expires",
		"session-cookie-samesite", "session-cookie-secure",
	}},
	{read: readCanary, names: []string{
		"canary", "canary-weight", "canary-weight-total", "canary-by-header", "canary-by-header-value",
		"canary-by-header-pattern", "canary-by-cookie",
	}},
}

var variable = regexp.MustCompile(`\$[{A-Za-z_]`)

func obeyed(key string) bool {
	name, isNginx := strings.CutPrefix(key, nginxPrefix)
	return isNginx && slices.ContainsFunc(settings, func(s setting) bool { return slices.Contains(s.names, name) })
}

// readNginx leaves out each setting that is malformed.
func (d *draft) readNginx(annotations map[string]string) {
	for _, s := range settings {
		values := make([]string, len(s.names))
		for i, name := range s.names {
			values[i] = strings.TrimSpace(annotations[nginxPrefix+name])
		}
		if values[0] == "" {
			continue
		}
		trial := d.nginx
		err := s.read(&trial, values)
		if err == nil {
			err = validate(envelope.Route{Filters: trial.filters})
		}
		switch key := nginxPrefix + s.names[0]; {
		case err == nil:
			d.nginx = trial
		case s.names[0] == "canary":
			// As an ordinary Ingress it could take all of its host's requests.
			d.nginx.canary = &canary{}
			d.nginx.broken = true
			d.problem(v1alpha1.ReasonInvalidAnnotation, "the canary gets no requests: %s %v", key, err)
		case s.reroutes:
			d.nginx.broken = true
			d.problem(v1alpha1.ReasonInvalidAnnotation, "its requests fail: the annotation %s %v", key, err)
		default:
			d.problem(v1alpha1.ReasonInvalidAnnotation, "the annotation %s is left out: it %v", key, err)
		}
	}
}

// validate asks the envelope about the match and the filters of a route.
func validate(route envelope.Route) error {
	route.ID = "any"
	route.Backends = nil
	route.Status = 0
	if route.Filters.Redirect == nil {
		route.Status = http.StatusInternalServerError
	}
	return withoutField(route.Validate())
}

// withoutField drops the name of the envelope's field, which the author of an Ingress does not know.
func withoutField(err error) error {
	if err == nil {
		return nil
	}
	first, _, _ := strings.Cut(err.Error(), "\n")
	_, cause, _ := strings.Cut(first, ": ")
	return fmt.Errorf("is not valid: %.300s", cause)
}

func boolean(value string) (bool, error) {
	set, err := strconv.ParseBool(value)
	if err != nil {
		return false, fmt.Errorf(`must be "true" or "false" (got %.80q)`, value)
	}
	return set, nil
}

func seconds(value string) (*envelope.Duration, error) {
	count, err := strconv.ParseUint(strings.TrimSuffix(value, "s"), 10, 31)
	if err != nil {
		return nil, fmt.Errorf(`must be a number of seconds, such as "600" (got %.80q)`, value)
	}
	return new(envelope.Duration(time.Duration(count) * time.Second)), nil
}

func readBodySize(n *nginx, values []string) error {
	digits := strings.ToLower(values[0])
	shift := 0
	if unit := strings.IndexByte("kmg", digits[len(digits)-1]); unit >= 0 {
		digits = digits[:len(digits)-1]
		shift = 10 * (unit + 1)
	}
	count, err := strconv.ParseUint(digits, 10, 63-shift)
	if err != nil {
		return fmt.Errorf(`must be a size such as "8m", or "0" for no limit (got %.80q)`, values[0])
	}
	n.filters.MaxBodyBytes = count << shift
	return nil
}

func redirectWith(defaultStatus string) func(*nginx, []string) error {
	return func(n *nginx, values []string) error {
		status, err := strconv.ParseUint(cmp.Or(values[1], defaultStatus), 10, 16)
		if err != nil {
			return fmt.Errorf("needs a code from 300 to 308 (got %.80q)", values[1])
		}
		redirect := &envelope.Redirect{Status: uint16(status), URL: values[0]}
		n.filters.Redirect = redirect
		if !variable.MatchString(redirect.URL) {
			return nil
		}
		origin, keepsPath := strings.CutSuffix(redirect.URL, "$request_uri")
		to, err := url.Parse(origin)
		if !keepsPath || err != nil || origin != to.Scheme+"://"+to.Host || variable.MatchString(origin) {
			return fmt.Errorf("must be a URL, or one like https://example.com$request_uri (got %.80q)", values[0])
		}
		port, _ := strconv.ParseUint(to.Port(), 10, 16) // Without one, it is the scheme's.
		*redirect = envelope.Redirect{
			Status: redirect.Status,
			Scheme: to.Scheme,
			Host:   strings.ToLower(to.Hostname()),
			Port:   uint16(port),
		}
		return nil
	}
}

// The defaults of ingress-nginx.
const (
	defaultCORSMethods = "GET, PUT, POST, DELETE, PATCH, OPTIONS"
	defaultCORSHeaders = "DNT, Keep-Alive, User-Agent, X-Requested-With, If-Modified-Since, Cache-Control, " +
		"Content-Type, Range, Authorization"
	defaultCORSMaxAge = "1728000"
	defaultCookie     = "INGRESSCOOKIE"
)

func list(value string) []string {
	return strings.FieldsFunc(value, func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
}

func readCORS(n *nginx, values []string) error {
	if on, err := boolean(values[0]); err != nil || !on {
		return err
	}
	credentials, err := boolean(cmp.Or(values[5], "true"))
	if err != nil {
		return fmt.Errorf("has a cors-allow-credentials that %w", err)
	}
	maxAge, err := seconds(cmp.Or(values[6], defaultCORSMaxAge))
	if err != nil {
		return fmt.Errorf("has a cors-max-age that %w", err)
	}
	n.filters.CORS = &envelope.CORS{
		AllowOrigins:     list(strings.ToLower(cmp.Or(values[1], "*"))),
		AllowMethods:     list(cmp.Or(values[2], defaultCORSMethods)),
		AllowHeaders:     list(cmp.Or(values[3], defaultCORSHeaders)),
		ExposeHeaders:    list(values[4]),
		AllowCredentials: credentials,
		MaxAge:           *maxAge,
	}
	return nil
}

func readAffinity(n *nginx, values []string) error {
	if values[0] != "cookie" {
		return fmt.Errorf(`must be "cookie" (got %.80q)`, values[0])
	}
	maxAge, err := seconds(cmp.Or(values[3], values[4], "0"))
	if err != nil {
		return fmt.Errorf("has a session-cookie-max-age or -expires that %w", err)
	}
	secure, err := boolean(cmp.Or(values[6], "false"))
	if err != nil {
		return fmt.Errorf("has a session-cookie-secure that %w", err)
	}
	n.affinity = &envelope.Affinity{
		Cookie:   cmp.Or(values[1], defaultCookie),
		Path:     values[2],
		MaxAge:   *maxAge,
		SameSite: values[5],
		Secure:   secure,
	}
	for _, mode := range []string{"Strict", "Lax", "None"} {
		if strings.EqualFold(mode, values[5]) {
			n.affinity.SameSite = mode
		}
	}
	return withoutField(envelope.Backend{Name: "any", Address: "any:80", Affinity: n.affinity}.Validate())
}

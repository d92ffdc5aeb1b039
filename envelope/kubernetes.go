package envelope

import (
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// KubernetesPrefix starts every user and group that a [Kubernetes] backend is told of, so none is a system: one.
const KubernetesPrefix = "tailnet:"

// Kubernetes makes a backend an API server, to which each request goes as its caller. Who that is, is said by
// [Callers.Login] and [Callers.Group]: a user's node needs a login, and a tagged node a group. All other callers
// are refused, and so are browsers. An open request ends when its caller loses the login or one of its groups.
type Kubernetes struct {
	// TokenFile holds the token of an account that may impersonate those users and groups.
	TokenFile string `json:"tokenFile"`
}

// IsKubernetesName reports whether a login or a group reaches an API server as the very same text.
func IsKubernetesName(name string) bool {
	return name != "" && utf8.ValidString(name) && strings.TrimSpace(name) == name &&
		!strings.ContainsFunc(name, unicode.IsControl)
}

// IsKubernetesLogin also keeps a user from passing for a tagged node.
func IsKubernetesLogin(login string) bool {
	return IsKubernetesName(login) && !strings.HasPrefix(login, "tag:")
}

// subjects validates the logins and groups of the sets.
func (p *problems) subjects(sets []Callers) {
	logins := map[string]string{}
	users := map[string]string{}
	for i, set := range sets {
		path := fmt.Sprintf("callers[%d]", i)
		if set.Login == "" && set.Group == "" {
			continue
		}
		lists := len(set.Prefixes) + len(set.Includes) + len(set.Ports) + len(set.Hosts)
		if set.AnyUser || set.AnyTag || !set.Until.IsZero() || lists > 0 {
			p.add(path, "can have only users and tags beside a login or a group")
		}
		if set.Group != "" && !IsKubernetesName(set.Group) {
			p.add(path+".group", "%q has a control character, or a space at an end", set.Group)
		}
		switch {
		case set.Login == "":
		case !IsKubernetesLogin(set.Login):
			p.add(path+".login", "%q has a control character or a space at an end, or looks like a tag", set.Login)
		case len(set.Users) != 1 || len(set.Tags) > 0:
			p.add(path+".login", "needs a set of exactly one user")
		default:
			p.unique(logins, path+".login", set.Login)
			p.unique(users, path+".users[0]", fmt.Sprint(set.Users[0]))
		}
	}
}

func (p *problems) kubernetesBackend(path string, b Backend) {
	if b.Kubernetes == nil {
		return
	}
	p.required(path+".kubernetes.tokenFile", b.Kubernetes.TokenFile)
	if b.TLS == nil || !b.HTTP2 {
		p.add(path+".kubernetes", "needs tls and http2")
	}
}

// kubernetesRoute keeps the token and the callers' identities from any other place, and from plaintext.
func (p *problems) kubernetesRoute(path string, r Route, known declared) {
	isAPI := func(name string) bool { return known.backends[name].Kubernetes != nil }
	if !slices.ContainsFunc(r.Backends, func(ref BackendRef) bool { return isAPI(ref.Name) }) &&
		!slices.ContainsFunc(r.Filters.Mirrors, func(m Mirror) bool { return isAPI(m.Backend) }) {
		return
	}
	if len(r.Backends) > 1 || len(r.Filters.Mirrors) > 0 || r.Filters.CORS != nil {
		p.add(path, "can have no other backend, no mirror and no cors with a kubernetes backend")
	}
	isPlain := func(name string) bool { return known.listeners[name].Protocol != ProtocolHTTPS }
	if r.Access == nil || slices.ContainsFunc(r.Listeners, isPlain) {
		p.add(path, "needs access, and only https listeners, with a kubernetes backend")
	}
}

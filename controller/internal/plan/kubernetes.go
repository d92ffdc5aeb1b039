package plan

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/envelope"
)

const (
	// KubernetesAPIIngress names the one ingress, in the controller's namespace, whose ServiceAccounts the chart
	// lets impersonate.
	KubernetesAPIIngress = "kubernetes-api"
	// KubernetesAPIConfigMap is there while the chart has kubernetesAPI.enabled. It has a group or a tag on each
	// line of its entry groups. Package generator makes the ingress from its entry spec.
	KubernetesAPIConfigMap = "tailmoor-kubernetes-api"

	dirServiceAccount = "/var/run/secrets/kubernetes.io/serviceaccount"
)

// ServesKubernetesAPI reports whether an ingress asks to publish the cluster's own API.
func ServesKubernetesAPI(object *v1alpha1.TailnetIngress) bool {
	return slices.ContainsFunc(object.Spec.Exposes, func(e v1alpha1.Expose) bool { return e.KubernetesAPI })
}

// kubernetesGroups returns the groups and tags that the chart lists, and whether it has turned the API on.
func (p *planner) kubernetesGroups() (groups []string, enabled bool) {
	data, enabled := p.objects.ConfigMaps[KubernetesAPIConfigMap]
	unfit := func(group string) bool {
		isKnownKind := strings.HasPrefix(group, "group:") || strings.HasPrefix(group, "tag:") && group != "tag:"
		return !isKnownKind || !envelope.IsKubernetesName(group)
	}
	return sorted(slices.DeleteFunc(strings.Split(data["groups"], "\n"), unfit)), enabled
}

// denyKubernetesAPI keeps the API to one ingress, and that ingress to the API.
func (p *planner) denyKubernetesAPI(in *ingress) Problem {
	isNamed := in.Ref.Namespace == p.settings.Namespace && in.Ref.Name == KubernetesAPIIngress
	serves := ServesKubernetesAPI(in.object)
	if !isNamed && !serves {
		return Problem{}
	}
	isWildcard := func(host string) bool { return strings.HasPrefix(host, "*") }
	switch _, enabled := p.kubernetesGroups(); {
	case !isNamed:
		return problemf(v1alpha1.ReasonInvalidSpec, "only the ingress %s in the controller's namespace, %s, "+
			"may have an expose with kubernetesAPI", KubernetesAPIIngress, p.settings.Namespace)
	case serves && !enabled:
		return problemf(v1alpha1.ReasonInvalidSpec,
			"the Kubernetes API is not turned on; set the chart's value kubernetesAPI.enabled")
	case !serves && enabled:
		return problemf(v1alpha1.ReasonInvalidSpec, "the agent of this name may impersonate users, so it serves "+
			"nothing but an expose with kubernetesAPI; choose another name")
	case serves && slices.ContainsFunc(in.object.Spec.Exposes[0].Hosts, isWildcard):
		return problemf(v1alpha1.ReasonInvalidSpec, "spec.exposes[0].hosts can have no wildcard with kubernetesAPI")
	}
	return Problem{}
}

// leadToKubernetes gives the route of such an expose, which so far has no backend, the API server.
func (t *table) leadToKubernetes(expose v1alpha1.Expose, clusterDomain string) {
	service := v1alpha1.Backend{Service: "kubernetes", Port: httpsPort, Protocol: v1alpha1.BackendHTTP2}
	backend := NewBackend("default", service, "", nil, clusterDomain)
	backend.Name = expose.Name
	backend.TLS = &envelope.BackendTLS{ServerName: "kubernetes.default.svc", CAFile: dirServiceAccount + "/ca.crt"}
	backend.Kubernetes = &envelope.Kubernetes{TokenFile: dirServiceAccount + "/token"}
	t.backends = append(t.backends, backend)
	for i := range t.routes {
		if route := &t.routes[i]; route.ID == expose.Name && route.Status == http.StatusNotFound {
			route.Status = 0
			route.Backends = []envelope.BackendRef{{Name: backend.Name}}
			// The API server has timeouts of its own, and knows which requests are meant to be long.
			route.Timeouts = TimeoutsOf(expose)
		}
	}
}

// addSubjects adds the sets that say who each caller is to the API server.
func (p *planner) addSubjects(in *ingress, resolver *Resolver) {
	logins := p.logins(in, resolver)
	groups, _ := p.kubernetesGroups()
	for _, group := range groups {
		set := p.callersFor(in, Admission{Source: group, By: "the chart"}, resolver)
		set.Group = group
		if !p.isAgentsTag(group) {
			in.Access.Callers = append(in.Access.Callers, set)
		}
	}
	in.Access.Callers = append(in.Access.Callers, logins...)
	in.unresolved = cmp.Or(in.unresolved, unresolved(resolver, groups))
}

// isAgentsTag reports whether an ingress or an egress has the tag, or may soon. Its node acts for other people.
func (p *planner) isAgentsTag(tag string) bool {
	return len(p.tagHolders[tag])+len(p.siblingTags[tag]) > 0 ||
		slices.ContainsFunc(p.egresses, func(eg *egress) bool { return eg.Tag == tag })
}

// logins returns a set for each user who may be admitted and has a login of their own. Without a reading of
// Headscale, the last ones stay.
func (p *planner) logins(in *ingress, resolver *Resolver) (sets []envelope.Callers) {
	if p.observed.Headscale == nil {
		return lastLogins(p.observed.Callers[in.Ref])
	}
	admitted := map[uint64]bool{}
	anyone := false
	for _, set := range in.Access.Callers {
		anyone = anyone || set.AnyUser || len(set.Prefixes) > 0
		for _, id := range set.Users {
			admitted[id] = true
		}
	}
	logins := map[uint64]string{}
	for _, user := range p.observed.Headscale.Users {
		// This is the name that Headscale gives the user's nodes.
		login := cmp.Or(user.Email, user.Name, user.ProviderID)
		only, err := resolver.User(login + "@")
		if err == nil && only == user.ID && envelope.IsKubernetesLogin(login) && (anyone || admitted[user.ID]) {
			logins[user.ID] = login
		}
	}
	for _, id := range slices.Sorted(maps.Keys(logins)) {
		sets = append(sets, envelope.Callers{Name: fmt.Sprint("user ", id), Users: []uint64{id}, Login: logins[id]})
	}
	return sets
}

// lastLogins takes the sets of all replicas, which repeat each other and may disagree.
func lastLogins(stored []envelope.Callers) (sets []envelope.Callers) {
	names := map[string]bool{}
	logins := map[string]bool{}
	for _, set := range stored {
		if set.Login != "" && !names[set.Name] && !logins[set.Login] {
			names[set.Name] = true
			logins[set.Login] = true
			sets = append(sets, set)
		}
	}
	return sets
}

// CertificateSecret names the Secret with a hand-written ingress's certificate. It is empty for the built-in CA.
func CertificateSecret(object *v1alpha1.TailnetIngress, tailnet *v1alpha1.Tailnet) string {
	secret, _ := certificateSource(object, tailnet)
	return secret
}

package gatewayapi

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"k8s.io/utils/ptr"
	gwv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/envelope"
)

// An entry is a route of the envelope, with its precedence.
type entry struct {
	plan.Route
	rank rank
}

// translateRules makes an entry for each match and place. A route that is served nowhere still has its
// references checked.
func (a *attachment) translateRules() {
	r := a.route
	invalid := 0
	seen := map[string]bool{}
	for i, rule := range r.rules {
		action, err := a.actionOf(rule)
		if err != nil {
			// The specification forbids to pass over a filter, which may have been meant to keep someone out.
			action = envelope.Route{Status: http.StatusInternalServerError}
			invalid++
			a.partial = cmp.Or(a.partial,
				problemf(gwv1.RouteReasonUnsupportedValue, "Dropped Rule %d, whose requests fail: it %v", i, err))
		}
		if r.refusal.Exists() {
			action = envelope.Route{Status: http.StatusForbidden}
		}
		matches := rule.Matches
		if len(matches) == 0 {
			matches = []gwv1.HTTPRouteMatch{{}}
		}
		for _, match := range matches {
			// Of equal matches, the first gets all requests.
			if id := idOf(r.ref, matchOf(match)); !seen[id] {
				seen[id] = true
				a.addMatch(id, action, match)
			}
		}
	}
	if invalid == len(r.rules) {
		a.refused = a.partial
	}
}

// idOf stays the same when rules are added or moved, since the agent knows an open connection's route by it.
func idOf(route plan.Ref, match envelope.Match) string {
	if rankOf(match) == (rank{}) {
		return route.String()
	}
	text, _ := json.Marshal(match) // These types always encode.
	return route.String() + "/" + digest(string(text))
}

func (a *attachment) addMatch(id string, action envelope.Route, match gwv1.HTTPRouteMatch) {
	action.ID = id
	action.Source = envelope.Source{Kind: a.source.Kind, Namespace: a.source.Namespace, Name: a.source.Name}
	action.Match = matchOf(match)
	// Without a path, a host's requests are cheaper to match.
	if action.Match.Path == "/" && action.Match.PathType == envelope.PathPrefix && !replacesPrefix(action.Filters) {
		action.Match.Path = ""
		action.Match.PathType = ""
	}
	if err := validate(action); err != nil {
		a.partial = cmp.Or(a.partial, problemf(gwv1.RouteReasonUnsupportedValue, "Dropped Rule: a match %v", err))
		if a.route.allowFrom == nil && !a.route.refusal.Exists() {
			return
		}
		// Its requests must not fall to a route that admits more people.
		action = envelope.Route{ID: id, Source: action.Source, Status: http.StatusInternalServerError}
		if a.route.isHTTP() {
			action.Match = widened(match)
		}
	}
	for i, p := range a.places {
		r := plan.Route{Route: action}
		r.Hosts = p.hosts
		r.Listeners = namesOf(p.listeners)
		if i > 0 {
			r.ID += "/" + digest(append(slices.Clone(p.hosts), r.Listeners[0])...)
		}
		if name := a.source.String(); r.ID != name {
			r.Target = name
		}
		a.add(r, a.route.allowFrom, rankOf(r.Match))
	}
}

// add gives a route the Gateway's list, narrowed by its own.
func (a *attachment) add(r plan.Route, own []string, rank rank) {
	r.AllowFrom = a.gateway.AllowFrom
	r.Exclusive = false
	r.HostAllowFrom = own
	r.Restricted = own != nil
	if r.Status == http.StatusForbidden {
		r.AllowFrom = nil
		r.Exclusive = true
	}
	a.entries = append(a.entries, entry{Route: r, rank: rank})
}

// validate drops the name of the envelope's field, which the author of a route does not know.
func validate(r envelope.Route) error {
	r.ID = cmp.Or(r.ID, "any")
	err := r.Validate()
	if err == nil {
		return nil
	}
	first, _, _ := strings.Cut(err.Error(), "\n")
	_, cause, _ := strings.Cut(first, ": ")
	return fmt.Errorf("is not valid: %.300s", cause)
}

// actionOf returns all of a rule's route but its match.
func (a *attachment) actionOf(rule gwv1.HTTPRouteRule) (envelope.Route, error) {
	r := envelope.Route{IdentityHeaders: a.route.identityHeaders}
	var filtersErr, backendsErr, timeoutsErr error
	r.Filters, filtersErr = a.filtersOf(rule.Filters)
	r.Backends, backendsErr = a.backendsOf(rule)
	r.Timeouts, timeoutsErr = timeoutsOf(ptr.Deref(rule.Timeouts, gwv1.HTTPRouteTimeouts{}))
	if err := cmp.Or(filtersErr, backendsErr, timeoutsErr); err != nil {
		return r, err
	}
	switch {
	case r.Filters.Redirect != nil:
		r.Backends = nil
		r.Filters.Mirrors = nil
	case len(r.Backends) == 0:
		return envelope.Route{Status: http.StatusInternalServerError}, nil
	case rule.Retry != nil:
		var err error
		if r.Retry, err = retryOf(*rule.Retry); err != nil {
			return r, err
		}
	}
	trial := r
	trial.Match = envelope.Match{Path: "/any", PathType: envelope.PathPrefix}
	return r, validate(trial)
}

func durationOf(text *gwv1.Duration) (*envelope.Duration, error) {
	parsed, err := time.ParseDuration(string(ptr.Deref(text, "0s")))
	switch {
	case err != nil || parsed < 0:
		return nil, fmt.Errorf("has the duration %.40q; write one such as 1m30s", *text)
	case parsed == 0:
		return nil, nil
	}
	return new(envelope.Duration(parsed)), nil
}

func timeoutsOf(spec gwv1.HTTPRouteTimeouts) (envelope.Timeouts, error) {
	request, requestErr := durationOf(spec.Request)
	attempt, attemptErr := durationOf(spec.BackendRequest)
	return envelope.Timeouts{Request: request, Attempt: attempt}, cmp.Or(requestErr, attemptErr)
}

func retryOf(spec gwv1.HTTPRouteRetry) (*envelope.Retry, error) {
	attempts := min(ptr.Deref(spec.Attempts, 1), envelope.MaxRetries)
	backoff, err := durationOf(spec.Backoff)
	if err != nil || attempts <= 0 {
		return nil, err
	}
	retry := &envelope.Retry{Attempts: uint16(attempts), Backoff: ptr.Deref(backoff, 0)}
	for _, code := range spec.Codes {
		retry.Codes = append(retry.Codes, uint16(code))
	}
	return retry, nil
}

package plan

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tailmoor/tailmoor/controller/internal/headscale"
	"github.com/tailmoor/tailmoor/controller/internal/policy"
	"github.com/tailmoor/tailmoor/envelope"
)

// ErrNotObserved means that a source can't be resolved without a reading of Headscale.
var ErrNotObserved = errors.New("there is no reading of Headscale")

// ErrNoSuchUser means that Headscale does not know a user.
var ErrNoSuchUser = errors.New("no user has that name, email or provider id")

// A Resolver turns the sources of a policy into sets of callers, as Headscale would.
type Resolver struct {
	// declarations has the groups and hosts. It is nil if they are not known.
	declarations *policy.Document
	observed     bool
	users        map[uint64]headscale.User
	byProvider   map[string]uint64
	byLogin      map[string][]uint64
	resolved     map[string]resolution
}

type resolution struct {
	callers envelope.Callers
	err     error
}

// NewResolver takes groups and hosts from the policy, and users from the reading. Either may be nil.
func NewResolver(declarations *policy.Document, reading *Headscale) *Resolver {
	r := &Resolver{
		declarations: declarations,
		observed:     reading != nil,
		users:        map[uint64]headscale.User{},
		byProvider:   map[string]uint64{},
		byLogin:      map[string][]uint64{},
		resolved:     map[string]resolution{},
	}
	if reading != nil {
		for _, user := range reading.Users {
			r.index(user)
		}
	}
	return r
}

func (r *Resolver) index(user headscale.User) {
	r.users[user.ID] = user
	if user.ProviderID != "" {
		r.byProvider[user.ProviderID] = user.ID
	}
	for _, login := range slices.Compact([]string{user.Name, user.Email}) {
		if login != "" {
			r.byLogin[login] = append(r.byLogin[login], user.ID)
		}
	}
}

// Resolve returns the set for a source, under the source's name. With an error, the set has
// those that could be resolved all the same.
func (r *Resolver) Resolve(source string) (envelope.Callers, error) {
	known, ok := r.resolved[source]
	if !ok {
		known.callers, known.err = r.resolve(source)
		r.resolved[source] = known
	}
	return known.callers, known.err
}

func (r *Resolver) resolve(source string) (envelope.Callers, error) {
	members, err := policy.MembersOf(source, r.declarations)
	callers := envelope.Callers{
		Name: source, Tags: members.Tags, Prefixes: members.Prefixes, AnyUser: members.AnyUser, AnyTag: members.AnyTag,
	}
	if errors.Is(err, policy.ErrNeedsPolicy) || len(members.Users) > 0 && !r.observed {
		return callers, ErrNotObserved
	}
	for _, name := range members.Users {
		switch id, failure := r.User(name); {
		case failure == nil:
			callers.Users = append(callers.Users, id)
		case name == source:
			err = failure
		case !errors.Is(failure, ErrNoSuchUser):
			// A member who has never logged in is no mistake.
			err = fmt.Errorf("its member %s: %w", name, failure)
		}
	}
	slices.Sort(callers.Users)
	callers.Users = slices.Compact(callers.Users)
	return callers, err
}

// User returns the id of a user. It prefers a provider id, which is unique. A name or email must be one user's alone.
func (r *Resolver) User(name string) (uint64, error) {
	name = strings.TrimSuffix(name, "@")
	if id, ok := r.byProvider[name]; ok {
		return id, nil
	}
	switch ids := r.byLogin[name]; len(ids) {
	case 0:
		return 0, ErrNoSuchUser
	case 1:
		return ids[0], nil
	default:
		return 0, fmt.Errorf("the users with the ids %v all have that name or email", ids)
	}
}

// Spellings returns all the ways in which a policy can name the same as a source. A user may have several.
func (r *Resolver) Spellings(source string) []string {
	if id, err := r.User(source); err == nil && policy.IsUser(source) {
		return r.SpellingsOf(id)
	}
	return []string{source}
}

// SpellingsOf returns the sources that stand for a user alone, the most usual first.
func (r *Resolver) SpellingsOf(id uint64) (all []string) {
	user := r.users[id]
	for _, login := range []string{user.Name, user.Email, user.ProviderID} {
		if only, err := r.User(login); err != nil || only != id {
			continue
		}
		if policy.IsUser(login) {
			all = append(all, login)
		}
		all = append(all, login+"@")
	}
	return all
}

package inquiry

import (
	"fmt"
	"slices"
)

// The links between a caller and an answer, in the order in which the caller meets them.
const (
	LinkUser    = "user"
	LinkDNS     = "DNS"
	LinkPolicy  = "policy"
	LinkAgent   = "agent"
	LinkList    = "list"
	LinkBackend = "backend"
)

// State says whether a link holds.
type State string

// The states. Unknown means that it can't be seen from the API server.
const (
	StateOK      State = "ok"
	StateUnknown State = "unknown"
	StateMissing State = "missing"
)

func (s State) betterThan(other State) bool {
	order := []State{StateOK, StateUnknown, StateMissing}
	return slices.Index(order, s) < slices.Index(order, other)
}

// A Link is one of the things that have to hold for a caller to get an answer.
type Link struct {
	Name   string `json:"link"`
	State  State  `json:"state"`
	Detail string `json:"detail"`
	Fix    string `json:"fix,omitempty"`
}

func ok(name, format string, args ...any) Link {
	return Link{Name: name, State: StateOK, Detail: fmt.Sprintf(format, args...)}
}

func unknown(name, format string, args ...any) Link {
	return Link{Name: name, State: StateUnknown, Detail: fmt.Sprintf(format, args...)}
}

func missing(name, format string, args ...any) Link {
	return Link{Name: name, State: StateMissing, Detail: fmt.Sprintf(format, args...)}
}

func (l Link) mend(fix string) Link {
	l.Fix = fix
	return l
}

// firstMissing returns len(links) if none is.
func firstMissing(links []Link) int {
	if i := slices.IndexFunc(links, func(l Link) bool { return l.State == StateMissing }); i >= 0 {
		return i
	}
	return len(links)
}

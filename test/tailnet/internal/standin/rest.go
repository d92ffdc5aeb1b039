package standin

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// object is a JSON object of an answer.
type object map[string]any

// call is an authenticated request whose body has been read.
type call struct {
	*http.Request
	body   []byte
	strict bool
}

// failure is a refusal, with the status that it has before 0.30 and from then on.
type failure struct {
	before, since int
	message       string
}

func fail(before, since int, format string, args ...any) *failure {
	return &failure{before, since, fmt.Sprintf(format, args...)}
}

func invalid(format string, args ...any) *failure {
	return fail(http.StatusBadRequest, http.StatusBadRequest, format, args...)
}

// An endpoint runs under the server's lock.
type endpoint func(call) (object, *failure)

func (s *Server) routeREST() {
	endpoints := map[string]endpoint{
		"GET health": func(call) (object, *failure) {
			return object{"databaseConnectivity": true}, nil
		},
		"POST apikey":                   s.createAPIKey,
		"GET apikey":                    s.listAPIKeys,
		"POST apikey/expire":            s.expireAPIKey,
		"DELETE apikey/{prefix}":        s.deleteAPIKey,
		"POST user":                     s.createUser,
		"GET user":                      s.listUsers,
		"POST preauthkey":               s.createPreAuthKey,
		"GET preauthkey":                s.listPreAuthKeys,
		"POST preauthkey/expire":        s.expirePreAuthKey,
		"DELETE preauthkey":             s.deletePreAuthKey,
		"GET node":                      s.listNodes,
		"GET node/{id}":                 s.onNode(s.getNode),
		"DELETE node/{id}":              s.onNode(s.deleteNode),
		"POST node/{id}/expire":         s.onNode(s.expireNode),
		"POST node/{id}/rename/{name}":  s.onNode(s.renameNode),
		"POST node/{id}/tags":           s.onNode(s.setTags),
		"POST node/{id}/approve_routes": s.approveRoutes,
		"GET policy":                    s.getPolicy,
		"PUT policy":                    s.setPolicy,
	}
	if !s.legacy() {
		endpoints["POST policy/check"] = s.checkPolicy
	}
	for route, e := range endpoints {
		s.mux.Handle(strings.Replace(route, " ", " /api/v1/", 1), s.serveEndpoint(e))
	}
	if s.config.Version < V030 {
		s.mux.Handle("/api/v1/", s.serveEndpoint(func(call) (object, *failure) {
			return nil, fail(http.StatusNotFound, http.StatusNotFound, "Not Found")
		}))
	}
	s.mux.HandleFunc("GET /health", func(w http.ResponseWriter, _ *http.Request) {
		writeJSON(w, http.StatusOK, object{"status": "pass"})
	})
	s.mux.HandleFunc("GET /version", func(w http.ResponseWriter, _ *http.Request) {
		writeJSON(w, http.StatusOK, object{"version": "dev"})
	})
}

func (s *Server) serveEndpoint(e endpoint) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		c, refusal := s.read(r)
		var answer object
		if refusal == nil {
			answer, refusal = s.run(e, c)
		}
		if refusal != nil {
			s.writeFailure(w, refusal)
			return
		}
		writeJSON(w, http.StatusOK, answer)
	}
}

func (s *Server) read(r *http.Request) (call, *failure) {
	strict, limit := s.config.Version >= V030, 4<<20
	if strict {
		limit = 1 << 20
	}
	body, err := io.ReadAll(r.Body)
	switch {
	case err != nil:
		return call{}, invalid("reading the body: %v", err)
	case len(body) > limit:
		return call{}, fail(http.StatusTooManyRequests, http.StatusRequestEntityTooLarge,
			"received message larger than max (%d vs. %d)", len(body), limit)
	case strict && len(body) > 0 && r.Header.Get("Content-Type") != "application/json":
		return call{}, fail(0, http.StatusUnsupportedMediaType, "unknown content type")
	}
	return call{r, body, strict}, nil
}

// run returns an answer that shares nothing changeable with the server's state.
func (s *Server) run(e endpoint, c call) (object, *failure) {
	s.mu.Lock()
	defer s.mu.Unlock()
	bearer := c.Header.Get("Authorization")
	accepts := func(k *apiKey) bool { return "Bearer "+k.secret == bearer && k.expiration.After(time.Now()) }
	if find(s.apiKeys, accepts) == nil {
		return nil, fail(http.StatusUnauthorized, http.StatusUnauthorized, "Unauthorized")
	}
	return e(c)
}

func (c call) decode(into any) *failure {
	decoder := json.NewDecoder(bytes.NewReader(c.body))
	if c.strict {
		decoder.DisallowUnknownFields()
	}
	if err := decoder.Decode(into); err != nil {
		return fail(http.StatusBadRequest, http.StatusUnprocessableEntity, "validation failed: %v", err)
	}
	return nil
}

var grpcCodes = map[int]int{
	http.StatusInternalServerError: 2,
	http.StatusBadRequest:          3,
	http.StatusNotFound:            5,
	http.StatusTooManyRequests:     8,
}

func (s *Server) writeFailure(w http.ResponseWriter, f *failure) {
	switch {
	case s.config.Version >= V030:
		detail, cause, hasCause := strings.Cut(f.message, ": ")
		problem := object{"title": http.StatusText(f.since), "status": f.since, "detail": detail}
		if hasCause {
			problem["errors"] = []object{{"message": cause}}
		}
		w.Header().Set("Content-Type", "application/problem+json")
		writeJSON(w, f.since, problem)
	case f.before == http.StatusUnauthorized:
		http.Error(w, f.message, f.before)
	default:
		writeJSON(w, f.before, object{"code": grpcCodes[f.before], "message": f.message, "details": []string{}})
	}
}

func writeJSON(w http.ResponseWriter, status int, value any) {
	if w.Header().Get("Content-Type") == "" {
		w.Header().Set("Content-Type", "application/json")
	}
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(value) // fails only if the client has gone
}

func decimal(id uint64) string { return strconv.FormatUint(id, 10) }

// list returns a copy that encodes as [] when empty.
func list[T any](items []T) []T { return append([]T{}, items...) }

// timeOrNull encodes an unset time as null.
func timeOrNull(t time.Time) *time.Time {
	if t.IsZero() {
		return nil
	}
	return new(t.UTC())
}

package podapi

import (
	"crypto/rand"
	"encoding/json"
	"encoding/pem"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
)

const token = "the-agents-token"

// Server is safe for concurrent use.
type Server struct {
	// URL is where it listens, and AccountDir has a token and ca.crt for it.
	URL, AccountDir string

	calls atomic.Int64

	mu         sync.Mutex
	namespaces map[string]*namespace
}

// Object is a Pod or an EndpointSlice.
type Object interface {
	metav1.Object
	runtime.Object
}

type namespace struct {
	objects map[string]Object
	// events has all that happened. Their number is the resource version.
	events []event
	// status, if set, is the answer to every call.
	status int
	// changed is closed and replaced on each change.
	changed chan struct{}
}

type event struct {
	Type   string `json:"type"`
	Object Object `json:"object"`
}

// New starts a server that ends with the test.
func New(t testing.TB) *Server {
	t.Helper()
	s := &Server{AccountDir: t.TempDir(), namespaces: map[string]*namespace{}}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /api/v1/namespaces/{namespace}/pods", s.serve)
	mux.HandleFunc("GET /apis/discovery.k8s.io/v1/namespaces/{namespace}/endpointslices", s.serve)
	server := httptest.NewUnstartedServer(mux)
	server.EnableHTTP2 = true
	server.StartTLS()
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	s.URL = server.URL
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	for name, content := range map[string][]byte{"token": []byte(token), "ca.crt": ca} {
		if err := os.WriteFile(filepath.Join(s.AccountDir, name), content, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return s
}

// Pod returns one that is on a node, and runs if it has addresses.
func Pod(namespace, name string, addresses ...string) *corev1.Pod {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, UID: types.UID(namespace + "/" + name)},
		Spec:       corev1.PodSpec{NodeName: "node"},
		Status:     corev1.PodStatus{Phase: corev1.PodPending},
	}
	for _, address := range addresses {
		pod.Status.Phase = corev1.PodRunning
		pod.Status.PodIPs = append(pod.Status.PodIPs, corev1.PodIP{IP: address})
	}
	return pod
}

// Slice returns a new one of a Service, with a ready Pod at each address. With the port 0 it lists no port.
func Slice(namespace, service, portName string, port int32, addresses ...string) *discoveryv1.EndpointSlice {
	name := service + "-" + strings.ToLower(rand.Text())
	slice := &discoveryv1.EndpointSlice{ObjectMeta: metav1.ObjectMeta{
		Namespace: namespace, Name: name, UID: types.UID(name),
		Labels: map[string]string{discoveryv1.LabelServiceName: service},
	}}
	if port != 0 {
		slice.Ports = []discoveryv1.EndpointPort{{Name: &portName, Port: &port}}
	}
	for _, address := range addresses {
		pod := &corev1.ObjectReference{UID: types.UID(rand.Text())}
		slice.Endpoints = append(slice.Endpoints, discoveryv1.Endpoint{Addresses: []string{address}, TargetRef: pod})
	}
	return slice
}

// Put adds or replaces an object.
func (s *Server) Put(o Object) {
	s.change(o.GetNamespace(), func(ns *namespace) { ns.objects[o.GetName()] = ns.record("MODIFIED", o) })
}

// Delete removes an object.
func (s *Server) Delete(o Object) {
	s.change(o.GetNamespace(), func(ns *namespace) {
		ns.record("DELETED", o)
		delete(ns.objects, o.GetName())
	})
}

// Fail ends a namespace's watches, and answers its calls with a status until that is 0.
func (s *Server) Fail(name string, status int) {
	s.change(name, func(ns *namespace) { ns.status = status })
}

// Calls counts all calls so far.
func (s *Server) Calls() int64 { return s.calls.Load() }

func (ns *namespace) record(kind string, o Object) Object {
	o = o.DeepCopyObject().(Object)
	o.SetResourceVersion(strconv.Itoa(len(ns.events) + 1))
	ns.events = append(ns.events, event{Type: kind, Object: o})
	return o
}

// askedFor returns whether an object has the kind and the labels that r names.
func askedFor(r *http.Request) func(Object) bool {
	selector, err := labels.Parse(r.FormValue("labelSelector"))
	return func(o Object) bool {
		_, isPod := o.(*corev1.Pod)
		return err == nil && isPod == strings.HasSuffix(r.URL.Path, "/pods") &&
			selector.Matches(labels.Set(o.GetLabels()))
	}
}

func (s *Server) change(name string, edit func(*namespace)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	ns := s.namespaceLocked(name)
	edit(ns)
	close(ns.changed)
	ns.changed = make(chan struct{})
}

func (s *Server) namespaceLocked(name string) *namespace {
	if s.namespaces[name] == nil {
		s.namespaces[name] = &namespace{objects: map[string]Object{}, changed: make(chan struct{})}
	}
	return s.namespaces[name]
}

func (s *Server) snapshot(name string) namespace {
	s.mu.Lock()
	defer s.mu.Unlock()
	ns := *s.namespaceLocked(name)
	ns.objects = maps.Clone(ns.objects)
	return ns
}

func (s *Server) serve(w http.ResponseWriter, r *http.Request) {
	s.calls.Add(1)
	switch ns := s.snapshot(r.PathValue("namespace")); {
	case r.Header.Get("Authorization") != "Bearer "+token:
		w.WriteHeader(http.StatusUnauthorized)
	case ns.status != 0:
		w.WriteHeader(ns.status)
	case r.FormValue("watch") == "true":
		s.watch(w, r)
	default:
		ns.list(w, r)
	}
}

// list gives no consistent pages of a namespace that changes meanwhile.
func (ns *namespace) list(w http.ResponseWriter, r *http.Request) {
	first, _ := strconv.Atoi(r.FormValue("continue"))
	limit, _ := strconv.Atoi(r.FormValue("limit"))
	var page struct {
		metav1.ListMeta `json:"metadata"`
		Items           []Object `json:"items"`
	}
	page.ResourceVersion = strconv.Itoa(len(ns.events))
	wanted := askedFor(r)
	maps.DeleteFunc(ns.objects, func(_ string, o Object) bool { return !wanted(o) })
	names := slices.Sorted(maps.Keys(ns.objects))[first:]
	if limit > 0 && len(names) > limit {
		names = names[:limit]
		page.Continue = strconv.Itoa(first + limit)
	}
	for _, name := range names {
		page.Items = append(page.Items, ns.objects[name])
	}
	_ = json.NewEncoder(w).Encode(page) // It fails only if the client has gone.
}

func (s *Server) watch(w http.ResponseWriter, r *http.Request) {
	sent, _ := strconv.Atoi(r.FormValue("resourceVersion"))
	wanted := askedFor(r)
	for {
		ns := s.snapshot(r.PathValue("namespace"))
		if ns.status != 0 {
			return
		}
		for ; sent < len(ns.events); sent++ {
			if wanted(ns.events[sent].Object) {
				_ = json.NewEncoder(w).Encode(ns.events[sent]) // As in list.
			}
		}
		w.(http.Flusher).Flush()
		select {
		case <-ns.changed:
		case <-r.Context().Done():
			return
		}
	}
}

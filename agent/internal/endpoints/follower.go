package endpoints

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tailmoor/tailmoor/agent/internal/kube"
	"github.com/tailmoor/tailmoor/envelope"
	"github.com/tailmoor/tailmoor/proxy/balance"
)

const (
	// firstListWait is the longest that a new follower is not ready.
	firstListWait = 3 * time.Second
	// maxSelected is the most Services that a selector names. With more, all of a
	// namespace's slices are read.
	maxSelected = 100
)

// Options configure a [Follower].
type Options struct {
	Account   kube.Account
	Directory *balance.Directory
	Logger    *slog.Logger
	// Changed is called when a Service's view has. It must not call the follower.
	Changed func(envelope.Service)
}

// Follower keeps a directory current. Calls of Set and Close must not overlap, and
// all else is safe for concurrent use.
type Follower struct {
	opts    Options
	started time.Time
	// api is nil until it is needed.
	api *kube.API
	wg  sync.WaitGroup

	mu         sync.Mutex
	namespaces map[string]*namespace
	statuses   map[envelope.Service]envelope.ServiceStatus
}

// namespace is one watch. A change of its Services replaces it with another.
type namespace struct {
	name string
	// services are in a fixed order.
	services []envelope.Service
	stop     context.CancelFunc

	// slices goes by UID.
	slices map[string]*slice
	open   bool
	err    error
}

// New returns a follower of no Services, which must be closed.
func New(opts Options) *Follower {
	return &Follower{
		opts: opts, started: time.Now(),
		namespaces: map[string]*namespace{}, statuses: map[envelope.Service]envelope.ServiceStatus{},
	}
}

// Set replaces the Services. What is known of one that stays is kept.
func (f *Follower) Set(services []envelope.Service) {
	wanted := byNamespace(services)
	var unavailable error
	if f.api == nil && len(services) > 0 {
		f.api, unavailable = kube.NewAPI(f.opts.Account)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	for name, old := range f.namespaces {
		if slices.Equal(old.services, wanted[name]) && (old.stop != nil || unavailable != nil) {
			delete(wanted, name)
			continue
		}
		if old.stop != nil {
			old.stop()
		}
		delete(f.namespaces, name)
		for _, service := range old.services {
			if !slices.Contains(wanted[name], service) {
				delete(f.statuses, service)
				f.opts.Directory.Set(service, balance.View{})
			}
		}
	}
	for name, services := range wanted {
		ns := &namespace{name: name, services: services}
		f.namespaces[name] = ns
		if unavailable != nil {
			f.failLocked(ns, fmt.Errorf("following EndpointSlices: %w", unavailable))
			continue
		}
		var ctx context.Context
		ctx, ns.stop = context.WithCancel(context.Background())
		f.wg.Go(func() { f.watch(ns).Run(ctx) })
	}
}

func byNamespace(services []envelope.Service) map[string][]envelope.Service {
	grouped := map[string][]envelope.Service{}
	for _, service := range services {
		grouped[service.Namespace] = append(grouped[service.Namespace], service)
	}
	for name, group := range grouped {
		slices.SortFunc(group, func(a, b envelope.Service) int {
			return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.PortName, b.PortName), cmp.Compare(a.Port, b.Port))
		})
		grouped[name] = slices.Compact(group)
	}
	return grouped
}

func (ns *namespace) selector() string {
	names := map[string]bool{}
	for _, service := range ns.services {
		names[service.Name] = true
	}
	if len(names) > maxSelected {
		return serviceLabel
	}
	return serviceLabel + " in (" + strings.Join(slices.Sorted(maps.Keys(names)), ",") + ")"
}

func (f *Follower) watch(ns *namespace) *kube.Watch[sliceObject, slice] {
	// update runs change under the lock, unless the watch has been replaced.
	update := func(change func()) {
		f.mu.Lock()
		defer f.mu.Unlock()
		if f.namespaces[ns.name] == ns {
			change()
		}
	}
	return &kube.Watch[sliceObject, slice]{
		API: f.api, Kind: "EndpointSlices",
		Path:     "/apis/discovery.k8s.io/v1/namespaces/" + ns.name + "/endpointslices",
		Selector: url.Values{"labelSelector": {ns.selector()}},
		Listed:   func(all map[string]*slice) { update(func() { ns.slices = all }) },
		Opened:   func() { update(func() { f.openLocked(ns) }) },
		Changed:  func(uid string, s *slice) { update(func() { f.changeLocked(ns, uid, s) }) },
		Failed:   func(err error) { update(func() { f.failLocked(ns, err) }) },
	}
}

func (f *Follower) openLocked(ns *namespace) {
	if ns.err != nil {
		f.opts.Logger.Info("following the EndpointSlices of a namespace", "namespace", ns.name)
	}
	ns.open = true
	ns.err = nil
	f.publishLocked(ns, func(string) bool { return true })
}

func (f *Follower) changeLocked(ns *namespace, uid string, s *slice) {
	old := ns.slices[uid]
	if s == nil {
		delete(ns.slices, uid)
	} else {
		ns.slices[uid] = s
	}
	f.publishLocked(ns, func(name string) bool {
		return old != nil && old.service == name || s != nil && s.service == name
	})
}

// publishLocked is for an open watch, and takes the Services whose names are affected.
func (f *Follower) publishLocked(ns *namespace, affected func(name string) bool) {
	byService := map[string][]*slice{}
	for _, s := range ns.slices {
		if affected(s.service) {
			byService[s.service] = append(byService[s.service], s)
		}
	}
	for _, service := range ns.services {
		if !affected(service.Name) {
			continue
		}
		endpoints, ready := usable(service, byService[service.Name])
		status := envelope.ServiceStatus{Following: true}
		if ready {
			status.Ready = len(endpoints)
		}
		f.setLocked(service, balance.View{Endpoints: endpoints, Current: true}, status)
	}
}

func (f *Follower) failLocked(ns *namespace, err error) {
	if ns.err == nil {
		f.opts.Logger.Warn("cannot follow the EndpointSlices of a namespace", "namespace", ns.name, "error", err)
	}
	ns.open = false
	ns.err = err
	for _, service := range ns.services {
		var view balance.View
		status := envelope.ServiceStatus{Error: err.Error()}
		// A denial may last, and the cluster then gives these addresses to other Pods.
		if !errors.Is(err, kube.ErrDenied) {
			view.Endpoints = f.opts.Directory.View(service).Endpoints
			status.Ready = f.statuses[service].Ready
		}
		f.setLocked(service, view, status)
	}
}

func (f *Follower) setLocked(service envelope.Service, view balance.View, status envelope.ServiceStatus) {
	f.statuses[service] = status
	old := f.opts.Directory.View(service)
	if old.Current != view.Current || !slices.Equal(old.Endpoints, view.Endpoints) {
		f.opts.Directory.Set(service, view)
		f.opts.Changed(service)
	}
}

// Status describes one of the Services.
func (f *Follower) Status(service envelope.Service) envelope.ServiceStatus {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.statuses[service]
}

// Ready waits for the first outcome of each watch, but only in the follower's first seconds.
func (f *Follower) Ready() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, ns := range f.namespaces {
		if !ns.open && ns.err == nil && time.Since(f.started) < firstListWait {
			return fmt.Errorf("the EndpointSlices of namespace %s have not been read yet", ns.name)
		}
	}
	return nil
}

// Close stops following.
func (f *Follower) Close() {
	f.Set(nil)
	f.wg.Wait()
	if f.api != nil {
		f.api.Close()
	}
}

package balance

import (
	"sync"

	"github.com/tailmoor/tailmoor/envelope"
)

// Endpoint is one place at which a Service is served.
type Endpoint struct {
	// Address is ip:port.
	Address string
	// Key is the value of an affinity cookie that leads here.
	Key string
}

// View is what is known of a Service. The zero value knows nothing.
type View struct {
	// Endpoints are those that may be used. The slice never changes.
	Endpoints []Endpoint
	// Current is false if the Service may have changed unnoticed.
	Current bool
}

// Directory passes the views of Services to the groups that use them. The zero
// value knows no Service. It is safe for concurrent use.
type Directory struct {
	mu        sync.Mutex
	views     map[envelope.Service]View
	followers map[envelope.Service]map[follower]struct{}
}

type follower interface{ set(View) }

// Set replaces a Service's view. When it returns, all groups use the new one.
func (d *Directory) Set(service envelope.Service, view View) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.views == nil {
		d.views = map[envelope.Service]View{}
	}
	d.views[service] = view
	if !view.Current && len(view.Endpoints) == 0 {
		delete(d.views, service)
	}
	for f := range d.followers[service] {
		f.set(view)
	}
}

// View returns what was last set for a Service.
func (d *Directory) View(service envelope.Service) View {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.views[service]
}

func (d *Directory) follow(service envelope.Service, f follower) (stop func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.followers == nil {
		d.followers = map[envelope.Service]map[follower]struct{}{}
	}
	if d.followers[service] == nil {
		d.followers[service] = map[follower]struct{}{}
	}
	d.followers[service][f] = struct{}{}
	f.set(d.views[service])
	return func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		delete(d.followers[service], f)
		if len(d.followers[service]) == 0 {
			delete(d.followers, service)
		}
	}
}

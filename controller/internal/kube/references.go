package kube

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Reference names a Secret or a ConfigMap.
type Reference struct {
	Secret          bool
	Namespace, Name string
}

// References watches the Secrets and ConfigMaps that objects refer to, each by
// its name, so that the others of the cluster are never read.
type References struct {
	// Core is a client of the core API group.
	Core rest.Interface
	// Changed is fired for each user of an object that has changed.
	Changed *Trigger

	running sync.WaitGroup

	mu      sync.Mutex
	watches map[Reference]*watch
	used    map[types.NamespacedName][]Reference
	stopped bool
}

type watch struct {
	store  cache.Store
	synced func() bool
	stop   context.CancelFunc
	// users is guarded by References.mu.
	users map[types.NamespacedName]bool
}

// Start implements manager.Runnable. It ends the watches when ctx does.
func (r *References) Start(ctx context.Context) error {
	<-ctx.Done()
	r.mu.Lock()
	r.stopped = true
	for _, w := range r.watches {
		w.stop()
	}
	r.mu.Unlock()
	r.running.Wait()
	return nil
}

// Read returns those of the wanted objects that exist; they must not be
// changed. It watches them from now on, in place of what the user wanted before.
func (r *References) Read(
	ctx context.Context, user types.NamespacedName, wanted []Reference,
) (map[Reference]client.Object, error) {
	watches, open := r.want(user, wanted)
	if !open {
		return nil, context.Canceled
	}
	found := map[Reference]client.Object{}
	for ref, w := range watches {
		synced := func(context.Context) (bool, error) { return w.synced(), nil }
		if err := wait.PollUntilContextTimeout(ctx, 5*time.Millisecond, 5*time.Second, true, synced); err != nil {
			return nil, fmt.Errorf("watching %s/%s: %w", ref.Namespace, ref.Name, err)
		}
		for _, item := range w.store.List() {
			found[ref] = item.(client.Object)
		}
	}
	return found, nil
}

// Forget ends the watches that only this user needed.
func (r *References) Forget(user types.NamespacedName) { r.want(user, nil) }

func (r *References) want(user types.NamespacedName, wanted []Reference) (map[Reference]*watch, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.stopped {
		return nil, false
	}
	if r.watches == nil {
		r.watches = map[Reference]*watch{}
		r.used = map[types.NamespacedName][]Reference{}
	}
	watches := map[Reference]*watch{}
	for _, ref := range wanted {
		if r.watches[ref] == nil {
			r.watches[ref] = r.start(ref)
		}
		watches[ref] = r.watches[ref]
		watches[ref].users[user] = true
	}
	for _, ref := range r.used[user] {
		if watches[ref] == nil {
			w := r.watches[ref]
			delete(w.users, user)
			if len(w.users) == 0 {
				w.stop()
				delete(r.watches, ref)
			}
		}
	}
	r.used[user] = slices.Collect(maps.Keys(watches))
	if len(watches) == 0 {
		delete(r.used, user)
	}
	return watches, true
}

func (r *References) start(key Reference) *watch {
	resource := "configmaps"
	kind := client.Object(&corev1.ConfigMap{})
	if key.Secret {
		resource = "secrets"
		kind = &corev1.Secret{}
	}
	ctx, stop := context.WithCancel(context.Background())
	w := &watch{stop: stop, users: map[types.NamespacedName]bool{}}
	changed := func(any) {
		r.mu.Lock()
		defer r.mu.Unlock()
		for user := range w.users {
			r.Changed.Fire(user.Namespace, user.Name)
		}
	}
	store, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewListWatchFromClient(r.Core, resource, key.Namespace,
			fields.OneTermEqualSelector("metadata.name", key.Name)),
		ObjectType: kind,
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc:    changed,
			DeleteFunc: changed,
			UpdateFunc: func(_, now any) { changed(now) },
		},
	})
	w.store = store
	w.synced = informer.HasSynced
	r.running.Go(func() { informer.RunWithContext(ctx) })
	return w
}

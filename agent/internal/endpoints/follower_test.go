package endpoints_test

import (
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"
	discoveryv1 "k8s.io/api/discovery/v1"

	"github.com/tailmoor/tailmoor/agent/internal/endpoints"
	"github.com/tailmoor/tailmoor/agent/internal/kube"
	"github.com/tailmoor/tailmoor/envelope"
	"github.com/tailmoor/tailmoor/proxy/balance"
	"github.com/tailmoor/tailmoor/test/podapi"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var web = envelope.Service{Namespace: "shop", Name: "web", PortName: "http", Port: 80}

type follower struct {
	*endpoints.Follower
	t         *testing.T
	directory balance.Directory
}

func follow(t *testing.T, account kube.Account, services ...envelope.Service) *follower {
	f := &follower{t: t}
	f.Follower = endpoints.New(endpoints.Options{
		Account: account, Directory: &f.directory, Logger: slog.New(slog.DiscardHandler),
		Changed: func(envelope.Service) {},
	})
	t.Cleanup(f.Close)
	f.Set(services)
	return f
}

func accountOf(api *podapi.Server) kube.Account {
	return kube.Account{APIServer: api.URL, Dir: api.AccountDir}
}

// describe is like "following 1 10.0.0.1:8080".
func (f *follower) describe(service envelope.Service) string {
	status := f.Status(service)
	view := f.directory.View(service)
	text := fmt.Sprint("stale ", status.Ready)
	if status.Following && view.Current {
		text = fmt.Sprint("following ", status.Ready)
	}
	for _, endpoint := range view.Endpoints {
		text += " " + endpoint.Address
	}
	return text
}

func (f *follower) await(service envelope.Service, want string) {
	f.t.Helper()
	for deadline := time.Now().Add(30 * time.Second); f.describe(service) != want; time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			f.t.Fatalf("%s is %q, want %q", service.Name, f.describe(service), want)
		}
	}
}

func TestOnlyReadyEndpointsAreUsedAndTerminatingOnesAsALastResort(t *testing.T) {
	api := podapi.New(t)
	slice := podapi.Slice("shop", "web", "http", 8080, "10.0.0.1", "10.0.0.2", "10.0.0.3", "10.0.0.4")
	slice.Endpoints[1].Conditions = discoveryv1.EndpointConditions{Ready: new(false), Serving: new(false)}
	slice.Endpoints[2].Conditions = discoveryv1.EndpointConditions{
		Ready: new(false), Serving: new(true), Terminating: new(true),
	}
	slice.Endpoints[3].Conditions = discoveryv1.EndpointConditions{Serving: new(false), Terminating: new(true)}
	api.Put(slice)
	f := follow(t, accountOf(api), web)
	f.await(web, "following 1 10.0.0.1:8080")
	slice.Endpoints = slice.Endpoints[1:]
	api.Put(slice)
	f.await(web, "following 0 10.0.0.3:8080")
	api.Delete(slice)
	f.await(web, "following 0")
}

func TestEachSliceGivesItsOwnNumberToAPortsName(t *testing.T) {
	api := podapi.New(t)
	for _, slice := range []*discoveryv1.EndpointSlice{
		podapi.Slice("shop", "web", "http", 8080, "10.0.0.1"),
		podapi.Slice("shop", "web", "http", 3000, "10.0.0.2"),
		podapi.Slice("shop", "web", "http", 8080, "10.0.0.1", "10.0.0.3"),
		podapi.Slice("shop", "web", "http", 8080, "fd00::1"),
		podapi.Slice("shop", "web", "metrics", 9090, "10.0.0.9"),
		podapi.Slice("shop", "unnamed", "", 5432, "fd00::2"),
		podapi.Slice("shop", "portless", "", 0, "10.0.1.1"),
	} {
		api.Put(slice)
	}
	f := follow(t, accountOf(api), web)
	f.await(web, "following 3 10.0.0.1:8080 10.0.0.2:3000 10.0.0.3:8080")

	unnamed := envelope.Service{Namespace: "shop", Name: "unnamed", Port: 1}
	portless := envelope.Service{Namespace: "shop", Name: "portless", Port: 80}
	f.Set([]envelope.Service{web, unnamed, portless})
	if got := f.describe(web); !strings.HasPrefix(got, "following 3") {
		t.Errorf("new Services made the first one %q", got)
	}
	f.await(unnamed, "following 1 [fd00::2]:5432")
	f.await(portless, "following 1 10.0.1.1:80")
	f.Set([]envelope.Service{unnamed})
	f.await(web, "stale 0")
}

func TestEndpointsOutlastAnOutageButNotADenial(t *testing.T) {
	for status, want := range map[int]string{
		http.StatusServiceUnavailable: "stale 1 10.0.0.1:8080", http.StatusForbidden: "stale 0",
	} {
		t.Run(http.StatusText(status), func(t *testing.T) {
			t.Parallel()
			api := podapi.New(t)
			api.Put(podapi.Slice("shop", "web", "http", 8080, "10.0.0.1"))
			f := follow(t, accountOf(api), web)
			f.await(web, "following 1 10.0.0.1:8080")
			api.Fail("shop", status)
			f.await(web, want)
			if cause := f.Status(web).Error; !strings.Contains(cause, http.StatusText(status)) || f.Ready() != nil {
				t.Errorf("the cause is %q, and Ready says %v", cause, f.Ready())
			}
			api.Fail("shop", 0)
			f.await(web, "following 1 10.0.0.1:8080")
		})
	}
}

func TestWithoutKubernetesItIsReadyAndSaysWhyItDoesNotFollow(t *testing.T) {
	f := follow(t, kube.Account{}, web)
	if cause := f.Status(web).Error; !strings.Contains(cause, "only in a Pod") || f.Ready() != nil {
		t.Errorf("the cause is %q, and Ready says %v", cause, f.Ready())
	}
}

func TestAnAffinityKeyIsThePodsAndCannotBeDerivedFromItsAddress(t *testing.T) {
	api := podapi.New(t)
	slice := podapi.Slice("shop", "web", "http", 8080, "10.0.0.1")
	keyOf := func() string {
		api.Put(slice)
		f := follow(t, accountOf(api), web)
		f.await(web, "following 1 10.0.0.1:8080")
		return f.directory.View(web).Endpoints[0].Key
	}
	first := keyOf()
	if again := keyOf(); again != first {
		t.Errorf("two agents have the keys %s and %s", first, again)
	}
	slice.Endpoints[0].TargetRef.UID = "another"
	if keyOf() == first {
		t.Error("another Pod at the same address has the same key")
	}
}

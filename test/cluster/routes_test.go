//go:build e2e

package cluster_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/http/cookiejar"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/test/cluster"
	"github.com/tailmoor/tailmoor/test/cluster/echo"
)

const (
	nginx   = "nginx.ingress.kubernetes.io/"
	ownHost = "www." + ownDomain

	// noCertificate starts the error of a handshake for a host that is not served.
	noCertificate = "remote error: tls:"
)

func TestEditsOfAnIngressAreSwappedIn(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.Backend(t, s.namespace, "other", nil)
	s.TLSSecret(t, s.namespace, "own-tls", s.ca.Issue("*."+ownDomain))
	home := rule(s.host, "/ shop:http")
	browser := s.open(t, "", home)
	awaitAnswer(t, browser, "http://"+s.host+"/", "308")
	if warnings := s.Kubectl(t, "-n", s.namespace, "get", "events", "-o", "jsonpath={.items[*].message}",
		"--field-selector", "type=Warning,involvedObject.kind=Ingress"); warnings != "" {
		t.Errorf("a healthy Ingress was warned: %s", warnings)
	}
	before := s.pod(t)
	node := s.status(t)
	stop := wantOnlyAnswers(t, browser, s.url())
	open := openStream(t, browser, s.host)

	api := "https://" + s.host + "/api"
	edit := func(what, url, want, annotations string, rules ...string) {
		t.Helper()
		s.publish(t, "shop", annotations, rules...)
		measured(t, what, awaitAnswer(t, browser, url, want))
	}
	edit("adding a path", api, "200 other", "", home, rule(s.host, "/api other:http"))
	edit("adding a host", "https://"+ownHost, "200 other", "", home, rule(ownHost, "/ other:http"))
	edit("changing a backend", "https://"+ownHost, "200 shop", "", home, rule(ownHost, "/ shop:http"))
	edit("adding a wildcard", "https://any."+ownDomain, "200 other", "", home, rule("*."+ownDomain, "/ other:http"))
	edit("removing a host", "https://"+ownHost, noCertificate, "", home, rule(s.host, "/api other:http"))
	edit("removing a path", api, "200 shop", "", home)
	check(t, s.tn.Stop())
	last, err := agentStatus(t.Context(), before)
	check(t, err)
	s.publish(t, "shop", nginx+`proxy-read-timeout: "5"`, home)
	changed := time.Now()
	cluster.Eventually(t, "the agent to have the timeout", func(ctx context.Context) error {
		if now, err := agentStatus(ctx, before); err != nil || now.Envelope.Digest == last.Envelope.Digest {
			return errors.Join(errors.New("it has not"), err)
		}
		return nil
	})
	measured(t, "changing a timeout, without Headscale", time.Since(changed))
	cluster.Eventually(t, "a timeout", func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
		defer cancel()
		if got := answerOf(ctx, browser, "https://"+s.host+echo.SilentPath); !strings.HasPrefix(got, "504") {
			return errors.New(got)
		}
		return nil
	})
	check(t, s.tn.Resume(t.Context()))
	open.wantFlowing(t)
	stop()
	wantSamePod(t, before, s.pod(t))

	s.WaitReady(t, s.namespace, shopIngress)
	measured(t, "the restart of a single replica, with a stream open", s.outageOf(t, func() {
		s.Kubectl(t, "-n", s.namespace, "delete", "pod", "--wait=false", before.Name)
	}))
	s.wantSameNode(t, node)
}

func TestAMistakeCostsOnlyTheRoutesThatItTouches(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	browser := s.open(t, "", rule(s.host, "/ shop:http"))
	before := s.pod(t)
	node := s.status(t)
	stop := wantOnlyAnswers(t, browser, s.url())
	open := openStream(t, browser, s.host)

	admin := "https://" + s.host + "/admin"
	own := rule(s.host, "/admin shop:http")
	mistake := func(reason, url, want, annotations string, rules ...string) {
		t.Helper()
		s.publish(t, "admin", annotations, rules...)
		awaitAnswer(t, browser, url, want)
		s.awaitWarning(t, "admin", reason)
	}
	mistake(v1alpha1.ReasonBackendPortUnknown, admin, "503", "", rule(s.host, "/admin absent:http"))
	mistake(v1alpha1.ReasonNotExpressible, admin, "403", nginx+"auth-url: https://sso.example", own)
	mistake(v1alpha1.ReasonInvalidAnnotation, admin, "200", `tsunaro.io/request-timeout: "30"`, own)
	mistake(v1alpha1.ReasonPolicyDenied, admin, "403", `tsunaro.io/allow-from: "member@"`, own)
	mistake(v1alpha1.ReasonBackendCAInvalid, admin, "502", "tsunaro.io/backend-tls-ca: absent",
		rule(s.host, "/admin shop:https"))
	mistake(v1alpha1.ReasonTLSSecretMissing, "https://"+ownHost, noCertificate, "", own, rule(ownHost, "/ shop:http"))
	s.TLSSecret(t, s.namespace, "own-tls", s.ca.Issue("*."+ownDomain))
	awaitAnswer(t, browser, "https://"+ownHost, "200")

	const taken = "taken." + ownDomain
	rival := s.Namespace(t)
	s.Apply(t, rival, fmt.Sprintf(`
apiVersion: tsunaro.io/v1alpha1
kind: TailnetIngress
metadata: {name: rival}
spec:
  tailnetRef: {name: %s}
  allowFrom: [group:staff]
  tls: {secretName: absent}
  exposes: [{name: web, mode: http, port: 443, hosts: [%s], backend: {service: shop, port: 80}}]
`, s.tn.Name, taken))
	awaitCondition(t, s.Cluster, rival, "tailnetingress/rival", v1alpha1.ConditionTLSReady,
		v1alpha1.ReasonTLSSecretMissing)
	mistake(v1alpha1.ReasonDNSNameConflict, "https://"+taken, noCertificate, "", own, rule(taken, "/ shop:http"))

	open.wantFlowing(t)
	stop()
	wantSamePod(t, before, s.pod(t))
	s.wantSameNode(t, node)
}

// awaitWarning waits for an event on an Ingress.
func (s *site) awaitWarning(t *testing.T, ingress, reason string) {
	t.Helper()
	cluster.Eventually(t, "the warning "+reason, func(ctx context.Context) error {
		var events corev1.EventList
		err := s.Client.List(ctx, &events, client.InNamespace(s.namespace), client.MatchingFields{
			"type": corev1.EventTypeWarning, "reason": reason,
			"involvedObject.kind": "Ingress", "involvedObject.name": ingress,
		})
		if len(events.Items) == 0 {
			return errors.Join(errors.New("there is none"), err)
		}
		return nil
	})
}

func TestBackendTLSIsAddedLiveOrTheAgentIsStopped(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	plain := rule(s.host, "/ shop:http")
	browser := s.open(t, "", plain)
	before := s.pod(t)
	secure := func() {
		s.publish(t, "shop", "tsunaro.io/backend-tls-ca: backend-ca, tsunaro.io/backend-tls-server-name: "+backendName,
			rule(s.host, "/ shop:https"))
	}
	stop := wantOnlyAnswers(t, browser, s.url())
	secure()
	measured(t, "adding backend TLS", awaitAnswer(t, browser, s.url(), "200 shop https"))
	s.WaitReady(t, s.namespace, shopIngress)
	gives := func(ctx context.Context, want string) error {
		if got := answerOf(ctx, browser, s.url()); got != want {
			return errors.New(got)
		}
		return nil
	}
	throughout(t, 2*time.Second, "under TLS", func(ctx context.Context) error { return gives(ctx, "200 shop https") })
	stop()
	wantSamePod(t, before, s.pod(t))

	s.publish(t, "shop", "", plain)
	cluster.Eventually(t, "plaintext again", func(ctx context.Context) error { return gives(ctx, "200 shop http") })
	s.WaitReady(t, s.namespace, shopIngress)
	s.Signal(t, before, "SIGSTOP")
	secure()
	cluster.Eventually(t, "the silent agent to be stopped", func(ctx context.Context) error {
		pods, err := s.pods(ctx)
		if len(pods) != 1 || pods[0].DeletionTimestamp == nil {
			return errors.Join(errors.New("it runs"), err)
		}
		return nil
	})
	s.Signal(t, before, "SIGCONT")
	if s.pod(t).UID == before.UID {
		t.Error("the Pod was not replaced")
	}
	awaitAnswer(t, browser, s.url(), "200 shop https")
}

// A headless Service with a named target port leads to the right port only by its endpoints.
const balancedServices = `
apiVersion: v1
kind: Service
metadata: {name: app}
spec:
  clusterIP: None
  selector: {backend: blue}
  ports:
    - {name: http, port: 80, targetPort: web}
    - {name: grpc, port: 81, targetPort: web, appProtocol: kubernetes.io/h2c}
`

// spread counts the answers of each server to so many requests, which share one connection.
func spread(t *testing.T, browser *http.Client, url string, requests int) map[string]int {
	t.Helper()
	transport := browser.Transport.(*http.Transport).Clone()
	transport.DisableKeepAlives = false
	transport.ForceAttemptHTTP2 = true
	defer transport.CloseIdleConnections()
	counts := map[string]int{}
	for range requests {
		seen, err := fetch(t.Context(), &http.Client{Transport: transport, Jar: browser.Jar}, url)
		check(t, err)
		counts[seen.Server]++
	}
	return counts
}

func awaitEvenSpread(t *testing.T, browser *http.Client, url string, servers int) {
	t.Helper()
	cluster.Eventually(t, "an even spread", func(context.Context) error {
		counts := spread(t, browser, url, 60)
		if len(counts) != servers || slices.Max(slices.Collect(maps.Values(counts))) > 60/servers+2 {
			return fmt.Errorf("it is %v", counts)
		}
		t.Logf("measured: the spread of %s: %v", url, slices.Collect(maps.Values(counts)))
		return nil
	})
}

func TestRequestsAreBalancedThroughARollingUpdate(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.Deployment(t, s.namespace, "blue", 3)
	s.Apply(t, s.namespace, balancedServices)
	browser := s.open(t, `tsunaro.io/replicas: "2"`, rule(s.host, "/ app:http", "/rpc app:grpc"))
	awaitEvenSpread(t, browser, s.url(), 3)
	awaitEvenSpread(t, browser, "https://"+s.host+"/rpc", 3)

	sticky := "https://" + s.host + "/sticky"
	s.publish(t, "sticky", nginx+"affinity: cookie", rule(s.host, "/sticky app:http"))
	jar, err := cookiejar.New(nil)
	check(t, err)
	servers := map[string]int{}
	for _, replica := range s.status(t).Replicas {
		withCookies := s.browserAt(replica.TailnetIPs[0])
		awaitAnswer(t, withCookies, sticky, "200")
		cluster.Eventually(t, "the sticky route", func(context.Context) (err error) {
			withCookies.Jar, err = cookiejar.New(nil)
			if counts := spread(t, withCookies, sticky, 3); len(counts) > 1 {
				return fmt.Errorf("the spread is %v", counts)
			}
			return err
		})
		withCookies.Jar = jar
		maps.Copy(servers, spread(t, withCookies, sticky, 10))
	}
	if len(servers) != 1 {
		t.Errorf("one session went to %v", servers)
	}

	stop := wantOnlyAnswers(t, browser, s.url())
	stopCalls := wantOnlyAnswers(t, browser, "https://"+s.host+"/rpc")
	s.Kubectl(t, "-n", s.namespace, "rollout", "restart", "deployment/blue")
	s.Kubectl(t, "-n", s.namespace, "rollout", "status", "--timeout", cluster.Patience.String(), "deployment/blue")
	cluster.Eventually(t, "the old Pods to go", func(context.Context) error {
		if pods := s.backendPods(t, "blue"); len(pods) != 3 {
			return fmt.Errorf("there are %d Pods", len(pods))
		}
		return nil
	})
	stop()
	stopCalls()
	awaitEvenSpread(t, browser, s.url(), 3)
}

func (s *site) backendPods(t *testing.T, name string) []corev1.Pod {
	t.Helper()
	var pods corev1.PodList
	check(t, s.Client.List(t.Context(), &pods, client.InNamespace(s.namespace), client.MatchingLabels{"backend": name}))
	return pods.Items
}

// It is not parallel, because it takes the controller away.
func TestTheAgentFollowsAServiceWhileTheControllerIsDown(t *testing.T) {
	s := newSite(t)
	s.Deployment(t, s.namespace, "green", 2)
	s.Apply(t, s.namespace, `---
{apiVersion: v1, kind: Service, metadata: {name: app},
  spec: {selector: {backend: shop}, ports: [{name: http, port: 80, targetPort: 8080}]}}`)
	browser := s.open(t, "", rule(s.host, "/ app:http"))
	s.ScaleController(t, 0)
	stop := wantOnlyAnswers(t, browser, s.url())

	s.Kubectl(t, "-n", s.namespace, "patch", "service/app", "-p", `{"spec":{"selector":{"backend":"green"}}}`)
	measured(t, "following a new selector", awaitAnswer(t, browser, s.url(), "200 green"))
	awaitEvenSpread(t, browser, s.url(), 2)

	pods := s.backendPods(t, "green")
	check(t, echo.NewClient(pods[0].Status.PodIP).SetReady(t.Context(), false))
	cluster.Eventually(t, "the endpoint to be unready", func(ctx context.Context) error {
		var list discoveryv1.EndpointSliceList
		check(t, s.Client.List(ctx, &list, client.InNamespace(s.namespace),
			client.MatchingLabels{discoveryv1.LabelServiceName: "app"}))
		for _, slice := range list.Items {
			if slices.ContainsFunc(slice.Endpoints, func(e discoveryv1.Endpoint) bool { return !*e.Conditions.Ready }) {
				return nil
			}
		}
		return errors.New("all are ready")
	})
	unready := time.Now()
	awaitEvenSpread(t, browser, s.url(), 1)
	measured(t, "leaving an unready Pod, and 60 requests", time.Since(unready))
	awaitAnswer(t, browser, s.url(), "200 "+pods[1].Name)
	stop()
}

//go:build e2e

package cluster_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/x509"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/test/chart"
	"github.com/tailmoor/tailmoor/test/cluster"
	"github.com/tailmoor/tailmoor/test/cluster/echo"
	"github.com/tailmoor/tailmoor/test/tailnet"
)

// apiPolicy takes the members of group:ops. The chart does not list group:staff.
const apiPolicy = `{
  "groups": {"group:admins": ["admin@"], "group:staff": ["member@"], "group:ops": [%s]},
  "tagOwners": {"tag:fabric": ["group:admins"], "tag:deploy": ["group:admins"], "tag:printer": ["group:admins"]},
  "grants": []
}`

// apiManifest is a tenant's attempt to have the same.
const apiManifest = `
apiVersion: tsunaro.io/v1alpha1
kind: TailnetIngress
metadata: {name: kubernetes-api}
spec:
  tailnetRef: {name: %s}
  allowFrom: [group:staff, tag:deploy, tag:printer]
  exposes: [{name: api, mode: http, port: 443, kubernetesAPI: true}]
`

const (
	apiAgent  = "system:serviceaccount:" + cluster.ControllerNamespace + ":ingress-kubernetes-api"
	apiMember = "tailnet:member"
)

// A publishedAPI is the cluster's API on a tailnet, and a member of group:ops who may edit one namespace.
type publishedAPI struct {
	*cluster.Cluster
	tn *cluster.Tailnet
	// laptop's namespace has the Pod toolbox.
	laptop  workstation
	server  string
	address string
	roots   *x509.CertPool
}

func publishAPI(t *testing.T) *publishedAPI {
	t.Helper()
	c := cluster.For(t)
	a := &publishedAPI{Cluster: c, roots: x509.NewCertPool()}
	a.tn = c.Tailnet(t, cluster.TailnetOptions{
		BasePolicy: fmt.Sprintf(apiPolicy, `"member@"`),
		Edit: func(spec *v1alpha1.TailnetSpec) {
			spec.DNS = v1alpha1.TailnetDNS{MagicDNSDomain: tailnet.BaseDomain}
			spec.Policy.IngressSourceAllowlist = []string{"group:*", "tag:*"}
			spec.Proxy.AccessLog = true
		},
	})
	const ingress = "tailnetingress/kubernetes-api"
	namespace := c.Namespace(t)
	c.Apply(t, namespace, fmt.Sprintf(apiManifest, a.tn.Name))
	// This restarts no controller, so other tests can run meanwhile.
	c.Helm(t, "upgrade", chart.Release, c.Chart(), "--reuse-values",
		"--set", "kubernetesAPI.enabled=true,kubernetesAPI.tailnet="+a.tn.Name,
		"--set", "kubernetesAPI.groups={group:ops,tag:deploy}",
		"--set", "kubernetesAPI.allowFrom={group:staff,tag:deploy,tag:printer}")
	t.Cleanup(func() {
		c.Helm(t, "upgrade", chart.Release, c.Chart(), "--reuse-values", "--set", "kubernetesAPI.enabled=false")
		c.Kubectl(t, "wait", "-n", cluster.ControllerNamespace, "--for=delete", "--timeout=60s", ingress)
	})
	c.Kubectl(t, "wait", "-n", cluster.ControllerNamespace, "--for=create", ingress)
	c.Kubectl(t, "-n", namespace, "create", "rolebinding", "ops", "--clusterrole=edit", "--group=tailnet:group:ops")
	c.Toolbox(t, namespace, "toolbox")
	c.WaitReady(t, cluster.ControllerNamespace, ingress)
	awaitCondition(t, c, namespace, ingress, v1alpha1.ConditionReady, v1alpha1.ReasonInvalidSpec)
	a.address = c.Kubectl(t, "get", "-n", cluster.ControllerNamespace, ingress, "-o=jsonpath={.status.tailnetIps[0]}")

	kubeconfig := c.Shell(t, t.TempDir(), "kubectl tailmoor kubeconfig")
	config, err := clientcmd.RESTConfigFromKubeConfig([]byte(kubeconfig))
	check(t, err)
	a.server = config.Host
	a.roots.AppendCertsFromPEM(config.CAData)
	a.laptop = newWorkstation(t, c.Laptop(t, a.tn, cluster.Member), kubeconfig, namespace)
	cluster.Eventually(t, "kubectl to get through", func(context.Context) error {
		_, err := a.laptop.try("get", "pod", "toolbox", "--request-timeout=3s")
		return err
	})
	return a
}

func TestKubectlWorksByTailnetIdentity(t *testing.T) {
	t.Parallel()
	a := publishAPI(t)
	t.Run("RBAC decides", a.testRBAC)
	t.Run("cp", a.testCopy)
	t.Run("other callers", a.testOtherCallers)
	t.Run("a write after a pause", a.testWriteAfterPause)
	t.Run("leaving the group", a.testLeavingTheGroup)
	t.Run("the logs name the person", a.testLogs)
}

func (a *publishedAPI) testRBAC(t *testing.T) {
	const whoami = "-o=jsonpath={.status.userInfo.username} {.status.userInfo.groups}"
	admin := a.Kubectl(t, "create", "token", "-n", cluster.ControllerNamespace, chart.Controller)
	got := a.laptop.run(t, "auth", "whoami", whoami, "--token", strings.TrimSpace(admin))
	if want := apiMember + ` ["tailnet:group:ops","system:authenticated"]`; got != want {
		t.Errorf("the caller is %s, want %s", got, want)
	}
	a.laptop.wantRefusal(t, `User "tailnet:member" cannot list`, "get", "secrets", "-n", cluster.ControllerNamespace)
	a.laptop.wantRefusal(t, "cannot impersonate", "get", "pods", "--as=admin", "--as-group=system:masters")
	for group, want := range map[string]string{
		"tailnet:group:ops": "yes", "tailnet:group:staff": "no", "system:masters": "no",
	} {
		answer, _ := a.TryKubectl("", "auth", "can-i", "impersonate", "groups/"+group, "--as", apiAgent)
		if strings.TrimSpace(answer) != want {
			t.Errorf("may the agent impersonate %s? %q, want %s", group, answer, want)
		}
	}
}

func (a *publishedAPI) testCopy(t *testing.T) {
	content := make([]byte, 2<<20)
	rand.Read(content)
	w := a.laptop
	check(t, os.WriteFile(filepath.Join(w.home, "sent"), content, 0o600))
	for _, w.spdy = range []bool{false, true} {
		name := fmt.Sprint("copy-", w.spdy)
		w.run(t, "cp", "sent", "toolbox:/tmp/"+name)
		w.run(t, "cp", "toolbox:/tmp/"+name, name)
		if got, err := os.ReadFile(filepath.Join(w.home, name)); !bytes.Equal(got, content) {
			t.Errorf("%s has %d other bytes (%v)", name, len(got), err)
		}
	}
}

// ask returns the status and the body of a GET. It waits for the peer to get an answer at all.
func (a *publishedAPI) ask(t *testing.T, peer *tailnet.Peer, path string, header http.Header) (answer string) {
	t.Helper()
	cluster.Eventually(t, "an answer", func(ctx context.Context) error {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, a.server+path, nil)
		check(t, err)
		request.Header = header
		response, err := cluster.HTTPClient(peer, a.address, a.roots).Do(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		answer = fmt.Sprint(response.StatusCode, " ", string(body))
		return err
	})
	return answer
}

func (a *publishedAPI) testOtherCallers(t *testing.T) {
	for tag, want := range map[string]string{
		"tag:deploy":  `User \"tailnet:tag:deploy\" cannot list`,
		"tag:printer": "403 none of this node's tags is listed",
	} {
		peer, err := a.tn.Join(t.Context(), tailnet.PeerOptions{Tags: []string{tag}})
		check(t, err)
		if got := a.ask(t, peer, "/api/v1/nodes", http.Header{}); !strings.Contains(got, want) {
			t.Errorf("%s gets %q, want %q", tag, got, want)
		}
	}
	listed := a.Shell(t, t.TempDir(), "kubectl tailmoor who-can "+strings.TrimPrefix(a.server, "https://"))
	if !strings.Contains(listed, cluster.Member) || !strings.Contains(listed, "tag:deploy") ||
		strings.Contains(listed, "tag:printer") {
		t.Errorf("who-can does not agree:\n%s", listed)
	}
	member := a.tn.Peer(t, cluster.Member)
	page := fmt.Sprintf("/api/v1/namespaces/%s/pods/toolbox:%d/proxy/", a.laptop.namespace, echo.HTTPPort)
	seen := a.ask(t, member, page, http.Header{})
	if !strings.HasPrefix(seen, "200 ") || strings.Contains(seen, "Bearer") {
		t.Errorf("a program gets %q from the Pod, want a 200 that shows no token", seen)
	}
	if got := a.ask(t, member, page, http.Header{"Sec-Fetch-Site": {"none"}}); !strings.HasPrefix(got, "403 ") {
		t.Errorf("a browser gets %q from the Pod, want 403", got)
	}
}

func (a *publishedAPI) testWriteAfterPause(t *testing.T) {
	podIP := a.Kubectl(t, "get", "pods", "-n", cluster.ControllerNamespace, "-l", ownerLabel+"=kubernetes-api",
		"-o=jsonpath={.items[0].status.podIP}")
	handshakes := a.DistantAPIServer(t, podIP, 50*time.Millisecond)
	cluster.Eventually(t, "a request to take the long way", func(context.Context) error {
		_, err := a.laptop.try("get", "pod", "toolbox")
		return err
	})
	before := handshakes.Load()
	for i := range 2 {
		time.Sleep(3 * time.Second)
		// With --raw, no GET comes first.
		path := "/api/v1/namespaces/" + a.laptop.namespace + "/configmaps"
		object := fmt.Appendf(nil, `{"metadata": {"name": "write-%d"}}`, i)
		check(t, os.WriteFile(filepath.Join(a.laptop.home, "object"), object, 0o600))
		a.laptop.run(t, "create", "--raw", path, "-f", "object")
	}
	if after := handshakes.Load(); before == 0 || after != before {
		t.Errorf("there were %d handshakes before the writes and %d after, want some and no more", before, after)
	}
}

// openSessions returns one of each kind that has been seen to work.
func (a *publishedAPI) openSessions(t *testing.T) []*session {
	w := a.laptop
	cluster.Eventually(t, "kubectl to get through", func(context.Context) error {
		_, err := w.try("get", "pod", "toolbox")
		return err
	})
	watch := w.start(t, "get", "configmaps", "--watch")
	logs := w.start(t, "logs", "-f", "toolbox")
	sessions := []*session{watch, logs}
	watch.await(t, "kube-root-ca.crt")
	w.run(t, "create", "configmap", "watched")
	watch.await(t, "watched")
	for i, spdy := range []bool{false, true} {
		w.spdy = spdy
		shell := w.start(t, "exec", "-i", "toolbox", "--", "sh")
		fmt.Fprintf(shell.input, "echo $((6*7)); echo logged-%d >/proc/1/fd/1\n", i)
		shell.await(t, "42")
		logs.await(t, fmt.Sprint("logged-", i))

		port := 20000 + i
		forward := w.start(t, "port-forward", "--address=127.0.0.1", "toolbox", fmt.Sprint(port, ":", echo.RawPort))
		forward.await(t, "Forwarding from")
		conn, err := w.host.Dial(t.Context(), "tcp", fmt.Sprint("127.0.0.1:", port))
		check(t, err)
		t.Cleanup(func() { conn.Close() })
		check(t, roundTrip(t.Context(), conn))
		sessions = append(sessions, shell, forward)
	}
	return sessions
}

func (a *publishedAPI) testLeavingTheGroup(t *testing.T) {
	sessions := a.openSessions(t)
	if i := slices.IndexFunc(sessions, (*session).hasEnded); i >= 0 {
		t.Fatalf("too early an end of %s", sessions[i])
	}
	left := time.Now()
	a.ConfigMap(t, cluster.ControllerNamespace, a.tn.Name+"-policy", "policy", fmt.Sprintf(apiPolicy, ""))
	cluster.Eventually(t, "all sessions to end", func(context.Context) error {
		if i := slices.IndexFunc(sessions, func(s *session) bool { return !s.hasEnded() }); i >= 0 {
			return fmt.Errorf("there is still %s", sessions[i])
		}
		return nil
	})
	measured(t, "from leaving the group to the end of the last kubectl", time.Since(left))
	// The member still gets in, by group:staff.
	a.laptop.wantRefusal(t, `User "tailnet:member" cannot get`, "get", "pod", "toolbox")
}

func (a *publishedAPI) testLogs(t *testing.T) {
	events := a.AuditLog(t)
	// A WebSocket begins with a GET, and SPDY with a POST.
	for _, want := range []string{"get /exec", "create /exec", "get /portforward", "create /portforward"} {
		verb, path, _ := strings.Cut(want, " ")
		if !slices.ContainsFunc(events, func(e cluster.AuditEvent) bool {
			return e.Verb == verb && strings.Contains(e.RequestURI, path) && e.ImpersonatedUser.Username == apiMember &&
				e.ResponseStatus.Code == http.StatusSwitchingProtocols && strings.HasPrefix(e.SourceIPs[0], "100.")
		}) {
			t.Errorf("the API server's audit log has no %s by %s, among %d events", want, apiMember, len(events))
		}
	}
	logOf := func(selector string) string {
		return a.Kubectl(t, "logs", "-n", cluster.ControllerNamespace, "--tail=-1", "-l", selector)
	}
	for _, want := range []string{
		`"msg":"access started","user":"member"`, `"msg":"access ended","user":"member"`,
		"the caller has left tailnet:group:ops", `/pods/toolbox/exec","status":101`,
		`"block":"groups","key":"group:ops","values":["member@"]`,
	} {
		// The controller logs a change once Headscale has taken it, which may be after the agent has acted.
		cluster.Eventually(t, "a line in the logs", func(context.Context) error {
			logs := logOf(ownerLabel+"=kubernetes-api") + logOf("app.kubernetes.io/component=controller")
			if !strings.Contains(logs, want) {
				return fmt.Errorf("those of the agent and the controller lack %s", want)
			}
			return nil
		})
	}
}

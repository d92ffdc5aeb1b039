package plan_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/tailmoor/tailmoor/controller/internal/headscale"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/envelope"
)

const (
	apiIngress = system + "/" + plan.KubernetesAPIIngress
	apiExpose  = "exposes: [{name: api, mode: http, port: 443, kubernetesAPI: true}]"
	anyMember  = `policy: {baseConfigMap: base, mode: Apply, tagOwners: ["group:admins"], ` +
		`routeApprovers: ["tag:fabric"], ingressSourceAllowlist: ["autogroup:*"]}`
)

// withAPI is the chart with kubernetesAPI.enabled.
func (w *world) withAPI(groups ...string) *world {
	w.ConfigMaps[plan.KubernetesAPIConfigMap] = map[string]string{"groups": strings.Join(groups, "\n")}
	return w
}

func subjectsOf(in *plan.Ingress) (all []string) {
	for _, set := range in.Workload().Envelope.Callers {
		if name := set.Login + set.Group; name != "" {
			all = append(all, fmt.Sprint(name, " ", set.Users, set.Tags))
		}
	}
	return all
}

func TestTheKubernetesAPIIsABackendOfAnOrdinaryRoute(t *testing.T) {
	w := load(t, tailnet(), ingress(apiIngress, apiExpose, "replicas: 2")).withAPI("group:staff", "tag:ci")
	in := w.synced().withUsers().plan().Ingresses[0]
	e := in.Workload().Envelope
	equal(t, "routes", e.Routes, []envelope.Route{{
		ID: "api", Target: "api", Listeners: list("https"), Hosts: list("kubernetes-api.tailnet-system.ts.example.com"),
		Source: envelope.Source{Kind: "TailnetIngress", Namespace: system, Name: plan.KubernetesAPIIngress},
		Access: &envelope.Access{Allow: list("group:staff")}, Backends: []envelope.BackendRef{{Name: "api"}},
	}})
	const account = "/var/run/secrets/kubernetes.io/serviceaccount/"
	equal(t, "backends", e.Backends, []envelope.Backend{{
		Name: "api", Address: "kubernetes.default.svc.cluster.local.:443", HTTP2: true,
		TLS:        &envelope.BackendTLS{ServerName: "kubernetes.default.svc", CAFile: account + "ca.crt"},
		Kubernetes: &envelope.Kubernetes{TokenFile: account + "token"},
	}})
	// The policy has group:admins too, and Headscale further users.
	equal(t, "subjects", subjectsOf(in), list("group:staff [2] []", "tag:ci [] [tag:ci]", "ann [2] []"))
	for i, name := range list("ingress-kubernetes-api", "ingress-kubernetes-api.2") {
		pod := in.Replicas[i].Workload.Deployment.Spec.Template.Spec
		equal(t, "the account that the chart binds", pod.ServiceAccountName, name)
	}
}

func TestNoTenantCanHaveTheKubernetesAPI(t *testing.T) {
	const wildcard = `exposes: [{name: api, mode: http, port: 443, kubernetesAPI: true, hosts: ["*.example.com"]}]`
	for want, w := range map[string]*world{
		"is not turned on":     load(t, tailnet(), ingress(apiIngress, apiExpose)),
		"only the ingress":     load(t, tailnet(), ingress("shop/"+plan.KubernetesAPIIngress, apiExpose)).withAPI(),
		"may have an expose":   load(t, tailnet(), ingress(system+"/other", apiExpose)).withAPI(),
		"choose another name":  load(t, tailnet(), ingress(apiIngress, exposes(web("web")))).withAPI(),
		"can have no wildcard": load(t, tailnet(), ingress(apiIngress, wildcard)).withAPI(),
		"kubernetesAPI.groups": load(t, tailnet(anyTag), ingress("shop/db", `tag: "tag:db"`)).withAPI("tag:db"),
	} {
		r := w.synced().plan()
		mentions(t, r.Ingresses[0].Problem.Message, want)
		withdrawnWhole(t, r, &r.Ingresses[0].Agent)
	}
}

func TestTurningTheKubernetesAPIOffAdmitsNobody(t *testing.T) {
	w := load(t, tailnet(), ingress(apiIngress, apiExpose)).withAPI("group:staff").synced().withUsers()
	in := w.plan().Ingresses[0]
	w.enroll(in.Ref, in.Tag, in.Hostname, "100.64.0.9")
	delete(w.ConfigMaps, plan.KubernetesAPIConfigMap)
	stored := w.plan().Ingresses[0].Access.GuardStored(in.Workload().ConfigMap.Data[plan.KeyEnvelope])
	e, err := envelope.Decode([]byte(stored))
	if err != nil || len(e.Callers) > 0 || len(e.Routes[0].Access.Allow) > 0 {
		t.Errorf("the running agent is left with %s (%v)", stored, err)
	}
}

func TestAnEgressIsNobodyToTheKubernetesAPI(t *testing.T) {
	toAPI := targets(`{name: api, address: kubernetes-api.tailnet-system.ts.example.com, port: 443}`)
	w := load(t, tailnet(), ingress(apiIngress, apiExpose), egress("out", toAPI))
	tag := w.withAPI().synced().plan().Egresses[0].Tag
	in := w.withAPI(tag).synced().withUsers().plan().Ingresses[0]
	equal(t, "access", accessOf(in)["api"], allow("group:staff"))
	equal(t, "subjects", subjectsOf(in), list("ann [2] []"))
}

func TestOnlyALoginOfOneUsersOwnReachesTheKubernetesAPI(t *testing.T) {
	w := load(t, tailnet(anyMember), ingress(apiIngress, apiExpose, `allowFrom: ["autogroup:member"]`))
	w.withAPI("group:staff").synced().Headscale.Users = slices.Concat(users, []headscale.User{
		{ID: 5, Name: "kim"}, {ID: 6, Name: "kim"},
		{ID: 7, Name: "lee", Email: "lee@example.com"}, {ID: 8, Name: "lee@example.com"},
		{ID: 9, Name: "root "}, {ID: 10, Name: "x\r\nImpersonate-Group: system:masters"}, {ID: 11, Name: "tag:ci"},
	})
	in := w.plan().Ingresses[0]
	want := list("group:staff [2] []", "root [1] []", "ann [2] []", "sam@one.example [3] []",
		"o'brien@example.com [4] []")
	equal(t, "subjects", subjectsOf(in), want)

	// A controller that starts while Headscale is down finds them in each replica's envelope.
	w.Headscale = nil
	w.Callers = map[plan.Ref][]envelope.Callers{in.Ref: slices.Repeat(in.Workload().Envelope.Callers, 2)}
	equal(t, "without a reading", subjectsOf(w.plan().Ingresses[0]), want)
}

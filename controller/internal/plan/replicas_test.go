package plan_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/envelope"
)

// install applies a plan as the reconciler does, and returns the Deployments
// whose Pods that stops. With start, those that were down come up.
func (w *world) install(start bool) (stopped []string) {
	r := w.plan()
	for ref, state := range w.Deployments {
		if start {
			state.Serving = true
			state.Settled = true
			w.Deployments[ref] = state
		}
	}
	for _, a := range agents(r) {
		for _, replica := range a.Replicas {
			was := w.Deployments[replica.Ref]
			is := plan.DeploymentOf(replica.Workload.Deployment)
			switch {
			case replica.Queued:
				continue
			case was.Template == is.Template && was.GracePeriod == is.GracePeriod:
				is.Serving = was.Serving
				is.Settled = was.Settled
			case was.Template != "":
				stopped = append(stopped, replica.Workload.Deployment.Name)
			}
			w.Deployments[replica.Ref] = is
		}
	}
	return stopped
}

func running(t *testing.T, documents ...string) *world {
	t.Helper()
	w := load(t, append(documents, tailnet())...)
	w.install(true)
	w.install(true)
	return w
}

func TestReplicasShareNoChildWithEachOtherOrWithANamesake(t *testing.T) {
	r := load(t, tailnet(), ingress("shop/web", "replicas: 3"), ingress("shop/web-2"), egress("out", "replicas: 2"),
		egress("out-2")).plan()
	equal(t, "statuses", reasons(r), list("Accepted", "Accepted", "Accepted", "Accepted"))
	seen := map[string]bool{}
	for _, object := range r.Objects() {
		id := fmt.Sprintf("%T %s/%s", object, object.GetNamespace(), object.GetName())
		if seen[id] {
			t.Errorf("there are two of %s", id)
		}
		seen[id] = true
	}
	var nodes []string
	for _, replica := range r.Ingresses[0].Replicas {
		node := r.Envelopes()[replica.Ref].Node
		nodes = append(nodes,
			strings.Join(list(replica.Workload.Deployment.Name, node.Hostname, node.State.Secret,
				replica.Workload.KeySecret), " "))
	}
	equal(t, "the replicas", nodes, list(
		"ingress-web ingress-web ingress-web-state ingress-web-key",
		"ingress-web.2 ingress-web--2 ingress-web.2-state ingress-web.2-key",
		"ingress-web.3 ingress-web--3 ingress-web.3-state ingress-web.3-key"))
}

func TestReplicasAreSpreadAndADrainTakesOneAtATime(t *testing.T) {
	r := load(t, tailnet(), ingress("shop/web", "replicas: 3"), ingress("shop/one", "replicas: 1")).plan()
	web := r.Ingresses[0]
	equal(t, "the budget", asJSON(t, web.Budget.Spec),
		`{"minAvailable":2,"selector":{"matchLabels":`+asJSON(t,
			web.Ref.Labels())+`},"unhealthyPodEvictionPolicy":"AlwaysAllow"}`)
	equal(t, "the budget of one replica", r.Ingresses[1].Budget, nil)
	apart := web.Replicas[1].Workload.Deployment.Spec.Template.Spec.Affinity.PodAntiAffinity
	equal(t, "what is required", apart.RequiredDuringSchedulingIgnoredDuringExecution, nil)
	equal(t, "whom it avoids",
		apart.PreferredDuringSchedulingIgnoredDuringExecution[0].PodAffinityTerm.LabelSelector.MatchLabels,
		web.Ref.Labels())
}

func TestScalingRestartsNoPodAndALeavingOneFitsItsGracePeriod(t *testing.T) {
	w := running(t, ingress("shop/web", exposes(web("a"))), egress("out"))
	single := w.plan()
	equal(t, "how one replica leaves", single.Ingresses[0].Workload().Envelope.Leave,
		envelope.Leave{Drain: envelope.Duration(time.Second)})
	scale := func(replicas int32) (delays []string) {
		w.Ingresses[0].Spec.Replicas = replicas
		w.Egresses[0].Spec.Replicas = replicas
		equal(t, "stopped by scaling", append(w.install(true), w.install(true)...), nil)
		for _, a := range agents(w.plan()) {
			for _, replica := range a.Replicas {
				leave := replica.Workload.Envelope.Leave
				grace := max(30, w.Deployments[replica.Ref].GracePeriod)
				if time.Duration(leave.Delay+leave.Drain) > time.Duration(grace-5)*time.Second {
					t.Errorf("%s would be killed after %d s, while it leaves as %v", replica.Ref, grace, leave)
				}
				delays = append(delays, time.Duration(leave.Delay).String())
			}
		}
		return delays
	}
	equal(t, "delays", scale(2), list("20s", "35s", "10s", "10s"))
	equal(t, "the first Deployment", w.plan().Ingresses[0].Workload().Deployment,
		single.Ingresses[0].Workload().Deployment)

	w.Tailnets[0].Spec.Proxy.MTU = 1400
	equal(t, "the delay of a Pod that awaits its restart",
		time.Duration(w.plan().Ingresses[0].Workload().Envelope.Leave.Delay), 20*time.Second)
	for range 4 {
		w.install(true)
	}
	equal(t, "delays after a restart", scale(2), list("35s", "35s", "10s", "10s"))
	equal(t, "delays of one", scale(1), list("0s", "0s"))
}

func TestANewTemplateReachesOneReplicaAtATime(t *testing.T) {
	for name, edit := range map[string]func(*world){
		"its own image":     func(w *world) { w.Ingresses[0].Spec.Image = "agent:2" },
		"the default image": func(w *world) { w.Settings.AgentImage = "agent:2" },
		"its hostname":      func(w *world) { w.Ingresses[0].Spec.Hostname = "other" },
	} {
		w := running(t, ingress("shop/web", "replicas: 3"))
		edit(w)
		for _, next := range list("ingress-web", "ingress-web.2", "ingress-web.3") {
			equal(t, name+", stopped", w.install(false), list(next))
			equal(t, name+", stopped before that is back", append(w.install(false), w.install(true)...), nil)
		}
	}

	w := running(t, ingress("shop/web", "replicas: 2"))
	w.enroll(ingressRef("shop/web"), "tag:ingress-web", "ingress-web").enroll(ingressRef("shop/web").Nth(2),
		"tag:ingress-web", "ingress-web--2")
	equal(t, "stopped, with their nodes gone", w.install(false), list("ingress-web", "ingress-web.2"))
}

func TestNamesResolveToTheReadyReplicas(t *testing.T) {
	web := ingressRef("shop/web")
	for ready, want := range map[string]string{"12": "12", "2": "2", "123": "12", "": "12", "3": "12"} {
		w := load(t, tailnet(), ingress("shop/web", "replicas: 2"))
		for i := 1; i <= 3; i++ {
			w.enroll(web.Nth(i), "tag:ingress-web", "", fmt.Sprint("100.64.0.", i))
			w.Deployments[web.Nth(i)] = plan.Deployment{Serving: strings.Contains(ready, fmt.Sprint(i))}
		}
		got := ""
		for _, host := range w.plan().Hosts {
			got += fmt.Sprint(host.Address.As4()[3])
		}
		equal(t, "listed, of which these are ready: "+ready, got, want)
	}
}

func TestTheHostnamesOfReplicasAreArbitrated(t *testing.T) {
	rival := func(fields ...string) string {
		return ingress("bank/rival", append(fields, "hostname: ingress-web--2")...)
	}
	const heldByReplica = "hostname: ingress-web, replicas: [{hostname: ingress-web, ready: true}, {hostname: " +
		"ingress-web--2, ready: true}]"
	for name, c := range map[string]struct{ documents, want []string }{
		"the older wins": {
			list(ingress("shop/web", "replicas: 2"), rival()), list("Accepted", "HostnameConflict"),
		},
		"a replica holds it": {
			list(rival(), ingress("shop/web", "replicas: 2", holds(heldByReplica))),
			list("HostnameConflict", "Accepted"),
		},
		"the rival holds it": {
			list(ingress("shop/web", "replicas: 2"), rival(holds("hostname: ingress-web--2"))),
			list("HostnameConflict", "Accepted"),
		},
		"no replica wants it": {list(ingress("shop/web"), rival()), list("Accepted", "Accepted")},
		"it would be too long": {
			list(ingress("shop/web", "replicas: 2", "hostname: "+strings.Repeat("a", 61))), list("InvalidDNSName"),
		},
	} {
		equal(t, name, reasons(load(t, append(c.documents, tailnet())...).plan()), c.want)
	}

	w := load(t, tailnet(), ingress("shop/web"), rival()).enroll(ingressRef("shop/web").Nth(2), "tag:ingress-web",
		"ingress-web--2").synced()
	r := w.plan()
	equal(t, "against keys, while a surplus replica has its node", list(r.Ingresses[0].Replicas[0].KeyProblem.Reason,
		r.Ingresses[1].Replicas[0].KeyProblem.Reason), list("", "ReleasePending"))
}

func TestAScaleUpIntoATakenHostnameWithdrawsNobody(t *testing.T) {
	r := load(t, tailnet(),
		ingress("shop/web", "replicas: 2", holds(`tag: "tag:ingress-web", hostname: ingress-web`)),
		ingress("bank/rival", "hostname: ingress-web--2", holds("hostname: ingress-web--2")),
	).plan()
	for _, a := range agents(r) {
		if a.Withdrawn || len(a.Replicas) != 1 ||
			(a.Problem.Reason == v1alpha1.ReasonHostnameConflict) != (a.Ref.Name == "web") {
			t.Errorf("%s: withdrawn is %t, with %d replicas and %v", a.Ref, a.Withdrawn, len(a.Replicas), a.Problem)
		}
	}
}

func TestWhatNoImageCuresDoesNotStallARollout(t *testing.T) {
	withoutCertificate := func(w *world, i int) {
		w.Ingresses[i].Status.Exposes = []v1alpha1.ExposeStatus{{Name: "web", TLSReady: new(false)}}
	}
	for name, c := range map[string]struct {
		stall func(*world)
		want  string
	}{
		"a marked one is at zero": {func(w *world) {
			w.Deployments[ingressRef("shop/web0")] = plan.Deployment{Image: "agent:2", Upgrading: true, Stopped: true}
		}, "2221112"},
		"a marked one has lost its certificate": {func(w *world) {
			w.Deployments[ingressRef("shop/web0")] = plan.Deployment{Image: "agent:2", Upgrading: true}
			withoutCertificate(w, 0)
		}, "2221112"},
		"a whole batch waits for certificates": {func(w *world) {
			for i := range 3 {
				withoutCertificate(w, i)
			}
		}, "1112212"},
	} {
		w := fleet(t)
		w.Settings.AgentImage = "agent:2"
		c.stall(w)
		equal(t, name, w.deploy(false), c.want)
	}
}

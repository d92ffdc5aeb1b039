package plan_test

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/envelope"
)

// pods returns the templates of an ingress, an egress and a router.
func pods(r *plan.Result) []corev1.PodTemplateSpec {
	return []corev1.PodTemplateSpec{
		r.Ingresses[0].Workload().Deployment.Spec.Template,
		r.Egresses[0].Workload().Deployment.Spec.Template,
		r.Routers[0].Workload.StatefulSet.Spec.Template,
	}
}

func TestEveryAgentGetsTheTailnetsEnvironment(t *testing.T) {
	const env = `proxy: {env: [{name: NO_PROXY, value: .internal}, ` +
		`{name: HTTPS_PROXY, valueFrom: {secretKeyRef: {name: proxy, key: url}}}]}`
	without := pods(load(t, tailnet(), ingress("shop/db"), egress("out"), router("gw")).plan())
	for i, pod := range pods(load(t, tailnet(env), ingress("shop/db"), egress("out"), router("gw")).plan()) {
		equal(t, "the environment", pod.Spec.Containers[0].Env, append(without[i].Spec.Containers[0].Env,
			corev1.EnvVar{Name: "NO_PROXY", Value: ".internal"},
			corev1.EnvVar{Name: "HTTPS_PROXY", ValueFrom: &corev1.EnvVarSource{SecretKeyRef: &corev1.SecretKeySelector{
				LocalObjectReference: corev1.LocalObjectReference{Name: "proxy"}, Key: "url",
			}}}))
		if pod.Annotations[plan.AnnotationAgentTemplate] == without[i].Annotations[plan.AnnotationAgentTemplate] {
			t.Error("the template's digest is the same, so no Pod would be replaced")
		}
	}
}

func TestWhereTheClusterAssignsIDsNoPodNamesAny(t *testing.T) {
	w := load(t, tailnet(), ingress("shop/web", exposes(web("web", tlsBackend))), egress("out"), router("gw"))
	w.Settings.AssignsIDs = true
	for i, pod := range pods(w.plan()) {
		want := &corev1.PodSecurityContext{
			RunAsNonRoot:   new(true),
			SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
		}
		if isRouter := i == 2; isRouter {
			want.Sysctls = []corev1.Sysctl{{Name: "net.ipv4.ping_group_range", Value: "0 2147483647"}}
		}
		equal(t, "the security context", pod.Spec.SecurityContext, want)
		for _, volume := range pod.Spec.Volumes {
			if volume.EmptyDir == nil && *volume.Projected.DefaultMode&0o004 == 0 {
				t.Errorf("only root's group can read the volume %s", volume.Name)
			}
		}
	}
}

func TestARouterIsNotMadeWithStockTailscale(t *testing.T) {
	for image, stock := range map[string]bool{
		"tailscale/tailscale":                          true,
		"registry.example/tailscale/tailscale:v1.90.1": true,
		"tailscale/tailscale:stable@sha256:0123":       true,
		"registry.example/tailscale/tailmoor:v1":       false,
		"registry.example/tailscale/tailscale/agent:1": false,
	} {
		rt := load(t, tailnet(), router("gw", "image: "+image)).plan().Routers[0]
		equal(t, image+" is refused", rt.Workload == nil, stock)
		if stock {
			mentions(t, rt.Problem.Message, image, "remove spec.image")
		}
	}
	rt := load(t, tailnet("proxy: {image: tailscale/tailscale}"), router("gw")).plan().Routers[0]
	mentions(t, rt.Problem.Message, "remove the Tailnet's spec.proxy.image")
}

func TestOnlyARouterWithAStandbyTakesTimeToHandDNSOver(t *testing.T) {
	for replicas, want := range map[string]time.Duration{"1": 0, "2": 10 * time.Second} {
		w := load(t, tailnet(), router("gw", "replicas: "+replicas)).plan().Routers[0].Workload
		equal(t, "leave with "+replicas, w.Envelope.Leave, envelope.Leave{Drain: envelope.Duration(want)})
	}
}

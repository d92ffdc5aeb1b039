package plan_test

import (
	"path"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	podsecurity "k8s.io/pod-security-admission/api"
	podchecks "k8s.io/pod-security-admission/policy"

	"github.com/tailmoor/tailmoor/controller/internal/plan"
)

// child returns the first of a workload's supporting objects that has this type.
func child[T plan.Object](t *testing.T, w *plan.Workload) (found T) {
	t.Helper()
	for _, object := range w.Support {
		if typed, ok := object.(T); ok {
			return typed
		}
	}
	t.Fatalf("the workload has no %T", found)
	return found
}

func TestEveryAgentPodPassesTheRestrictedLevel(t *testing.T) {
	evaluator, err := podchecks.NewEvaluator(podchecks.DefaultChecks(), nil)
	if err != nil {
		t.Fatal(err)
	}
	r := load(t, tailnet(), ingress("shop/tcp"), ingress("shop/web", exposes(web("a", tlsBackend))), egress("out"),
		router("gw")).synced().plan()
	checked := 0
	for _, object := range r.Objects() {
		var pod corev1.PodTemplateSpec
		switch workload := object.(type) {
		case *appsv1.Deployment:
			pod = workload.Spec.Template
			equal(t, "strategy", workload.Spec.Strategy.Type, appsv1.RecreateDeploymentStrategyType)
		case *appsv1.StatefulSet:
			pod = workload.Spec.Template
		default:
			continue
		}
		checked++
		level := podsecurity.LevelVersion{Level: podsecurity.LevelRestricted, Version: podsecurity.LatestVersion()}
		if result := podchecks.AggregateCheckResults(evaluator.EvaluatePod(level, &pod.ObjectMeta,
			&pod.Spec)); !result.Allowed {
			t.Errorf("%s: %s", object.GetName(), result.ForbiddenDetail())
		}
		equal(t, "a read-only root", pod.Spec.Containers[0].SecurityContext.ReadOnlyRootFilesystem, new(true))
	}
	if checked < 3 {
		t.Errorf("the plan has only %d workloads", checked)
	}
}

func TestThePodHasEveryFileThatItsEnvelopeNames(t *testing.T) {
	w := load(t, tailnet(),
		ingress("shop/web", "tls: {secretName: cert}", exposes(web("a", tlsBackend)))).plan().Ingresses[0].Workload()
	pod := w.Deployment.Spec.Template.Spec
	files := map[string]string{}
	for _, mount := range pod.Containers[0].VolumeMounts {
		volume := pod.Volumes[slices.IndexFunc(pod.Volumes, func(v corev1.Volume) bool { return v.Name == mount.Name })]
		if volume.Projected == nil {
			continue
		}
		equal(t, "subPath, which is never updated", mount.SubPath, "")
		for _, source := range volume.Projected.Sources {
			var name string
			var items []corev1.KeyToPath
			if source.Secret != nil {
				name = source.Secret.Name
				items = source.Secret.Items
			} else {
				name = source.ConfigMap.Name
				items = source.ConfigMap.Items
			}
			files[mount.MountPath] = name
			for _, item := range items {
				files[path.Join(mount.MountPath, item.Path)] = name + "/" + item.Key
			}
		}
	}
	e := w.Envelope
	equal(t, "sources", list(files[e.Certificates[0].CertFile], files[e.Certificates[0].KeyFile],
		files[e.Backends[0].TLS.CAFile],
		files[e.Node.AuthKeyFile]),
		list("cert/tls.crt", "cert/tls.key", "ca/ca.crt", w.KeySecret+"/"+plan.KeyAuthKey))
	dir, file := path.Split(pod.Containers[0].Command[2])
	equal(t, "the envelope", list(files[path.Clean(dir)], file), list(w.ConfigMap.Name, plan.KeyEnvelope))
}

func TestAPodMountsNoKeyOfAnotherRegistration(t *testing.T) {
	w := load(t, tailnet(), ingress("shop/tcp"))
	for _, registration := range []string{"first", "second"} {
		w.Enrollments[ingressRef("shop/tcp")] = plan.Enrollment{Tag: "tag:ingress-tcp", Registration: registration}
		volumes := w.plan().Ingresses[0].Workload().Deployment.Spec.Template.Spec.Volumes
		key := volumes[slices.IndexFunc(volumes, func(v corev1.Volume) bool { return v.Name == "key" })]
		equal(t, "the key", key.Projected.Sources[0].Secret.Items,
			[]corev1.KeyToPath{{Key: "authkey-" + registration, Path: "authkey"}})
	}
}

func TestAnAgentReachesItsOwnStateAndEndpointsAndNothingElse(t *testing.T) {
	w := load(t, tailnet(), ingress("shop/web"), egress("out"))
	w.Ingresses[0].UID = "uid-1"
	r := w.plan()
	in := r.Ingresses[0]
	equal(t, "rules", child[*rbacv1.Role](t, in.Workload()).Rules, []rbacv1.PolicyRule{{
		APIGroups:     list(""),
		Resources:     list("secrets"),
		ResourceNames: list(in.Workload().Envelope.Node.State.Secret),
		Verbs:         list("get", "update", "patch"),
	}, {
		APIGroups: list("discovery.k8s.io"),
		Resources: list("endpointslices"),
		Verbs:     list("list", "watch"),
	}})
	equal(t, "the Deployment", in.Workload().Deployment.Name, "ingress-web")
	for _, object := range append(in.Workload().Support, in.Workload().ConfigMap, in.Workload().Deployment) {
		if owner, ours := plan.OwnerOf(object); !ours || owner != in.Ref ||
			object.GetOwnerReferences()[0].UID != "uid-1" {
			t.Errorf("%T %s is not marked as the ingress's", object, object.GetName())
		}
	}
}

func TestTheTailnetsPodSettingsApplyUnlessReplacedWhole(t *testing.T) {
	r := load(t,
		tailnet(`proxy: {image: "fleet:1", imagePullSecrets: [pull], resources: {limits: {memory: 1Gi}}, `+
			`nodeSelector: {pool: edge}, `+
			`tolerations: [{key: edge, operator: Exists}], priorityClassName: high, podLabels: {team: net, `+
			`tsunaro.io/owner-name: other}, `+
			`podAnnotations: {note: hello, tsunaro.io/agent-config-protocol: http-v1}}`),
		ingress("shop/plain"), ingress("shop/own", `image: "own:1"`, "resources: {requests: {cpu: 1}}")).plan()
	plain := r.Ingresses[0].Workload().Deployment.Spec.Template
	own := r.Ingresses[1].Workload().Deployment.Spec.Template
	equal(t, "settings", list(plain.Spec.Containers[0].Image, plain.Spec.ImagePullSecrets[0].Name,
		plain.Spec.Containers[0].Resources.Limits.Memory().String(),
		plain.Spec.NodeSelector["pool"], plain.Spec.Tolerations[0].Key, plain.Spec.PriorityClassName,
		plain.Labels["team"], plain.Annotations["note"]),
		list("fleet:1", "pull", "1Gi", "edge", "edge", "high", "net", "hello"))
	equal(t, "what they cannot overwrite", list(plain.Labels[plan.LabelOwnerName],
		plan.MarkersOf(plain.Annotations).ConfigProtocol), list("plain", "l4-v8"))
	equal(t, "its own image", own.Spec.Containers[0].Image, "own:1")
	equal(t, "limits beside its own resources", len(own.Spec.Containers[0].Resources.Limits), 0)
}

func TestOnlyWhatTakesARestartChangesThePodTemplate(t *testing.T) {
	const ca = "caConfigMapRef: {name: hs-ca, key: ca.crt}"
	start := func() *world {
		w := load(t, tailnet(ca), ingress("shop/tcp"),
			ingress("shop/web", exposes(web("a", tlsBackend), web("b", "dnsLabel: b", tlsBackend))), egress("out"))
		w.ConfigMaps["hs-ca"] = map[string]string{"ca.crt": "one"}
		return w.enroll(ingressRef("shop/tcp"), "tag:ingress-tcp", "ingress-tcp")
	}
	for name, c := range map[string]struct {
		edit     func(*world)
		restarts []string
	}{
		"who is allowed":       {func(w *world) { w.Ingresses[1].Spec.AllowFrom = list("tag:ci") }, nil},
		"the order of exposes": {func(w *world) { slices.Reverse(w.Ingresses[1].Spec.Exposes) }, nil},
		"an L4-only port and backend": {func(w *world) {
			e := &w.Ingresses[0].Spec.Exposes[0]
			e.Port = 1
			e.Backend.Service = "other"
		}, nil},
		"egress targets": {func(w *world) {
			e := &w.Egresses[0].Spec.Targets[0]
			e.Name = "new"
			e.Address = "db"
		}, nil},
		"egress consumers": {func(w *world) { w.Egresses[0].Spec.ConsumerNamespaces = list("bank") }, nil},
		"the API's URL and Secret": {func(w *world) {
			s := &w.Tailnets[0].Spec
			s.APIURL = "http://hs:8080"
			s.APISecretRef.Name = "other"
		}, nil},
		"the probe interval": {func(w *world) { w.Tailnets[0].Spec.Proxy.ProbeInterval = "1m" }, nil},
		"the name template": {
			func(w *world) { w.Tailnets[0].Spec.DNS.IngressNameTemplate = "{name}.ts.example.com" }, nil,
		},
		"the server CA's content": {func(w *world) { w.ConfigMaps["hs-ca"]["ca.crt"] = "two" }, nil},
		"the policy":              {func(w *world) { w.base("broken").Tailnets[0].Spec.Policy.Mode = "DryRun" }, nil},
		"a recreated Tailnet": {func(w *world) {
			w.Tailnets[0].UID = "new"
			w.Tailnets[0].Generation = 7
		}, nil},
		"joining": {func(w *world) {
			w.enroll(ingressRef("shop/tcp"), "tag:ingress-tcp", "ingress-tcp", "100.64.0.1").synced()
		}, nil},
		"recorded claims": {func(w *world) { w.record(w.plan()) }, nil},

		"the server": {
			func(w *world) { w.Tailnets[0].Spec.Server = "https://new.example.com" }, list("tcp", "web", "out"),
		},
		"the MTU":    {func(w *world) { w.Tailnets[0].Spec.Proxy.MTU = 1400 }, list("tcp", "web", "out")},
		"a hostname": {func(w *world) { w.Egresses[0].Spec.Hostname = "other" }, list("out")},
		"a tag":      {func(w *world) { w.Ingresses[0].Spec.Tag = "tag:ingress-other" }, list("tcp")},
		"the issuer": {func(w *world) { w.Tailnets[0].Spec.Defaults.TLS.IssuerRef.Name = "other" }, list("web")},
		"a new node": {func(w *world) {
			w.Enrollments[ingressRef("shop/tcp")] = plan.Enrollment{Tag: "tag:ingress-tcp", Registration: "second"}
		}, list("tcp")},
	} {
		t.Run(name, func(t *testing.T) {
			before := agents(start().plan())
			w := start()
			c.edit(w)
			var restarts []string
			for i, a := range agents(w.plan()) {
				if !cmp.Equal(a.Workload().Deployment.Spec.Template, before[i].Workload().Deployment.Spec.Template) {
					restarts = append(restarts, a.Ref.Name)
				}
			}
			equal(t, "restarts", restarts, c.restarts)
		})
	}
}

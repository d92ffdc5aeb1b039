package model_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/headscale"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/policy"
	"github.com/tailmoor/tailmoor/controller/test/fixture"
)

// contents returns all that a backup of the world would have.
func (w world) contents() []client.Object {
	w.T.Helper()
	return w.all(
		&v1alpha1.TailnetList{}, &v1alpha1.TailnetIngressList{}, &v1alpha1.TailnetEgressList{},
		&v1alpha1.TailnetSiteList{}, &v1alpha1.TailnetGatewayList{}, &v1alpha1.TailnetGrantList{},
		&corev1.SecretList{}, &corev1.ConfigMapList{}, &corev1.ServiceAccountList{}, &corev1.ServiceList{},
		&rbacv1.RoleList{}, &rbacv1.RoleBindingList{}, &networkingv1.NetworkPolicyList{},
		&policyv1.PodDisruptionBudgetList{},
		&appsv1.DeploymentList{}, &appsv1.StatefulSetList{},
	)
}

// A snapshot is the cluster and Headscale, read past the controller, and the plan for them.
type snapshot struct {
	objects  map[plan.Ref]client.Object
	observed plan.Observed
	plan     *plan.Result
}

func (w world) snapshot() snapshot {
	w.T.Helper()
	all := w.contents()
	users, err := w.Headscale.Client.Users(w.T.Context())
	w.Must(err)
	s := snapshot{objects: map[plan.Ref]client.Object{}, observed: plan.Observed{
		Headscale:   &plan.Headscale{Nodes: w.Nodes(), Users: users, Policy: w.LivePolicy()},
		Enrollments: map[plan.Ref]plan.Enrollment{},
		Services:    map[string]plan.Service{},
		Deployments: map[plan.Ref]plan.Deployment{},
	}}
	for _, object := range all {
		s.objects[refOf(object)] = object
	}
	declared := plan.Objects{
		Settings: plan.Settings{Namespace: fixture.Namespace, AgentImage: fixture.AgentImage}, TailnetName: w.Name,
		Tailnets:   only[*v1alpha1.Tailnet](all),
		Ingresses:  only[*v1alpha1.TailnetIngress](all),
		Egresses:   only[*v1alpha1.TailnetEgress](all),
		Sites:      only[*v1alpha1.TailnetSite](all),
		Routers:    only[*v1alpha1.TailnetGateway](all),
		Grants:     only[*v1alpha1.TailnetGrant](all),
		ConfigMaps: map[string]map[string]string{},
	}
	for _, configMap := range only[*corev1.ConfigMap](all) {
		declared.ConfigMaps[configMap.Name] = configMap.Data
		w.Must(s.observe(configMap))
	}
	for _, deployment := range only[*appsv1.Deployment](all) {
		replica, _ := plan.ReplicaOf(deployment)
		s.observed.Deployments[replica] = plan.DeploymentOf(deployment)
	}
	for _, service := range only[*corev1.Service](all) {
		if owner, ours := plan.OwnerOf(service); ours {
			s.observed.Services[service.Name] = plan.Service{
				Owner:      owner,
				TargetPort: service.Spec.Ports[0].TargetPort.IntVal,
				ClusterIPs: []netip.Addr{netip.MustParseAddr(service.Spec.ClusterIP)},
			}
		}
	}
	s.plan = plan.Plan(declared, s.observed, time.Now())
	return s
}

// observe takes in what the controller has written down.
func (s *snapshot) observe(configMap *corev1.ConfigMap) (err error) {
	switch configMap.Labels[plan.LabelRole] {
	case "accepted-base":
		s.observed.AcceptedBase, err = policy.Parse([]byte(configMap.Data[plan.KeyPolicy]))
	case "node-record":
		var record struct {
			plan.Enrollment
			Owner plan.Ref
			Nodes []struct{ Addresses []netip.Addr }
		}
		err = json.Unmarshal([]byte(configMap.Data["record.json"]), &record)
		if len(record.Nodes) > 0 && record.Owner.Kind == v1alpha1.KindTailnetIngress {
			record.Addresses = record.Nodes[0].Addresses
		}
		s.observed.Enrollments[record.Owner] = record.Enrollment
	}
	return err
}

// awaitIdle waits until the cluster equals the plan and the controller has stopped
// writing. The blocked objects are those that cannot be given their children.
func (w world) awaitIdle(blocked ...plan.Ref) (s snapshot) {
	w.T.Helper()
	w.Eventually("the cluster equals the plan, and nothing is written", func() error {
		before := len(w.OwnWrites())
		w.Polls(2)
		if writes := w.OwnWrites()[before:]; len(writes) > 0 {
			return fmt.Errorf("the controller goes on writing: %v", writes)
		}
		s = w.snapshot()
		return errors.Join(s.children(blocked), s.statuses(blocked), s.headscale(blocked))
	})
	return s
}

// children checks that all that is planned exists, and nothing else of ours.
func (s snapshot) children(blocked []plan.Ref) (err error) {
	surplus := maps.Clone(s.objects)
	for _, planned := range s.plan.Objects() {
		ref := refOf(planned)
		if owner, _ := plan.OwnerOf(planned); !slices.Contains(blocked, owner) && !slices.Contains(blocked, ref) {
			err = errors.Join(err, sameAsPlanned(planned, s.objects[ref]))
		}
		delete(surplus, ref)
	}
	for _, gw := range s.plan.Routers {
		delete(surplus, plan.Ref{Kind: "ConfigMap", Namespace: fixture.Namespace, Name: gw.Ref.Name + "-fresh"})
	}
	for ref, object := range surplus {
		owner, ours := plan.OwnerOf(object)
		if ours && owner.Kind != v1alpha1.KindTailnet && !s.stopped(func(a plan.Agent) bool { return a.Ref == owner }) {
			err = errors.Join(err, fmt.Errorf("%s is not in the plan", ref))
		}
		if object.GetDeletionTimestamp() != nil {
			err = errors.Join(err, fmt.Errorf("%s is still being deleted", ref))
		}
	}
	return err
}

// stopped reports whether such an ingress is stopped. It keeps the children and nodes that it had.
func (s snapshot) stopped(such func(plan.Agent) bool) bool {
	return slices.ContainsFunc(s.plan.Ingresses, func(in *plan.Ingress) bool {
		return in.Stopped && !in.Withdrawn && such(in.Agent)
	})
}

func sameAsPlanned(planned plan.Object, live client.Object) error {
	if live == nil {
		return fmt.Errorf("%s is missing", refOf(planned))
	}
	planned = planned.DeepCopyObject().(plan.Object)
	delete(planned.GetAnnotations(), plan.AnnotationDNSSerial)
	want, wantErr := runtime.DefaultUnstructuredConverter.ToUnstructured(planned)
	have, haveErr := runtime.DefaultUnstructuredConverter.ToUnstructured(live)
	delete(want, "status")
	files, ok := planned.(*corev1.ConfigMap)
	if ok && !maps.Equal(files.Data, live.(*corev1.ConfigMap).Data) || !equality.Semantic.DeepDerivative(want, have) {
		return fmt.Errorf("%s is not as planned (-want +got):\n%s", refOf(planned), cmp.Diff(want, have))
	}
	return errors.Join(wantErr, haveErr)
}

// statuses checks that each object tells of its part of the plan.
func (s snapshot) statuses(blocked []plan.Ref) (err error) {
	says := func(part plan.Part, conditions []metav1.Condition, conditionType, reason string) {
		c := meta.FindStatusCondition(conditions, conditionType)
		if !slices.Contains(blocked, part.Ref) &&
			(c == nil || c.Reason != reason || c.ObservedGeneration != part.Generation) {
			err = errors.Join(err, fmt.Errorf("%s should have %s/%s at generation %d, and has %v",
				part.Ref, conditionType, reason, part.Generation, c))
		}
	}
	agent := func(a plan.Agent, conditions []metav1.Condition, tag, hostname string, names []string) {
		if tag != a.Tag || hostname != a.Hostname || !slices.Equal(names, a.Names) {
			err = errors.Join(err, fmt.Errorf("%s claims %q, %q and %q, and has won %q, %q and %q",
				a.Ref, tag, hostname, names, a.Tag, a.Hostname, a.Names))
		}
		switch status := a.Status(); {
		case !status.Accepted:
			says(a.Part, conditions, v1alpha1.ConditionReady, status.Reason)
		case a.Ref.Kind == v1alpha1.KindTailnetIngress:
			says(a.Part, conditions, v1alpha1.ConditionReady, v1alpha1.ReasonReady)
		default: // An egress's readiness is that of its targets.
			says(a.Part, conditions, v1alpha1.ConditionRegistered, v1alpha1.ConditionRegistered)
		}
	}
	hasConditions := func(part plan.Part, conditions []metav1.Condition) {
		for _, c := range part.Conditions {
			says(part, conditions, c.Type, c.Reason)
		}
	}
	for _, in := range s.plan.Ingresses {
		status := s.objects[in.Ref].(*v1alpha1.TailnetIngress).Status
		agent(in.Agent, status.Conditions, status.Tag, status.Hostname, status.Hosts)
	}
	for _, eg := range s.plan.Egresses {
		status := s.objects[eg.Ref].(*v1alpha1.TailnetEgress).Status
		agent(eg.Agent, status.Conditions, status.Tag, status.Hostname, status.Aliases)
	}
	for _, site := range s.plan.Sites {
		hasConditions(site.Part, s.objects[site.Ref].(*v1alpha1.TailnetSite).Status.Conditions)
	}
	for _, grant := range s.plan.Grants {
		hasConditions(grant.Part, s.objects[grant.Ref].(*v1alpha1.TailnetGrant).Status.Conditions)
	}
	for _, gw := range s.plan.Routers {
		says(gw.Part, s.objects[gw.Ref].(*v1alpha1.TailnetGateway).Status.Conditions, v1alpha1.ConditionReady,
			v1alpha1.ReasonFreshRuntimeReady)
	}
	return err
}

// headscale checks the policy, the approvals, and that just the winners have nodes.
func (s snapshot) headscale(blocked []plan.Ref) (err error) {
	live := s.observed.Headscale
	if rendered := s.plan.Policy.Document; rendered.Hash() != live.Policy.Hash() {
		err = fmt.Errorf("the live policy is not the render (-want +got):\n%s",
			cmp.Diff(rendered.Text(), live.Policy.Text()))
	}
	if len(s.plan.Approvals) > 0 {
		err = errors.Join(err, fmt.Errorf("approvals are owed: %v", s.plan.Approvals))
	}
	var want, have []string
	for ref, e := range s.plan.Envelopes() {
		if ref.Kind == v1alpha1.KindTailnetGateway || !slices.Contains(blocked, ref) {
			want = append(want, e.Node.Hostname)
		}
	}
	for _, node := range live.Nodes {
		if !isRouter(node) && !s.stopped(func(a plan.Agent) bool { return slices.Contains(node.Tags, a.Tag) }) {
			have = append(have, node.Name)
		}
	}
	want = sorted(want)
	have = sorted(have)
	if !slices.Equal(want, have) {
		err = errors.Join(err, fmt.Errorf("Headscale has the nodes %q, and the plan %q", have, want))
	}
	return err
}

// isRouter reports whether a node is one of a test's own.
func isRouter(node headscale.Node) bool { return slices.Contains(node.Tags, "tag:fabric") }

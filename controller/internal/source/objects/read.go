package objects

import (
	"context"
	"encoding/json"
	"errors"
	"net/netip"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/kube"
	"github.com/tailmoor/tailmoor/controller/internal/manifest"
	"github.com/tailmoor/tailmoor/controller/internal/noderecord"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/policy"
	"github.com/tailmoor/tailmoor/controller/internal/source/headscalecache"
	"github.com/tailmoor/tailmoor/controller/internal/translator/gatewayapi"
	"github.com/tailmoor/tailmoor/envelope"
)

// A Reader reads through one client, which is usually the cache.
type Reader struct {
	Client    client.Reader
	Headscale *headscalecache.Cache
	Settings  plan.Settings
	// Routings returns those of the last translation.
	Routings func() map[plan.Ref]*plan.Routing
	// Kinds are those that are installed besides Tailnet.
	Kinds []string
}

// Input is all that a plan is made from. It shares memory with the cache.
type Input struct {
	Objects  plan.Objects
	Observed plan.Observed
	Snapshot headscalecache.Snapshot
	// Tailnet is nil if there is none. It may be being deleted.
	Tailnet *v1alpha1.Tailnet
	// Restoring has the node records from a backup that wait for something.
	Restoring []*noderecord.Record
}

// Partial reports whether the render may lack entries, because it was made
// without a reading of the nodes that they depend on.
func (in Input) Partial(result *plan.Result) bool {
	return in.Snapshot.Reading == nil && (in.Snapshot.Pending() ||
		slices.ContainsFunc(result.Egresses, func(eg *plan.Egress) bool { return eg.Provisional }) ||
		slices.ContainsFunc(result.Routers, func(router *plan.Router) bool { return router.Active }))
}

// AcceptedBaseName names the ConfigMap that keeps a Tailnet's last accepted
// base policy, for while the present one is broken.
func AcceptedBaseName(tailnet string) string { return "tailnet-" + tailnet + "-accepted-base" }

// Read gathers a Tailnet's input. It gives all of it or an error: a plan from
// a part would take away what belongs to the rest.
func (r *Reader) Read(ctx context.Context, tailnet string) (Input, error) {
	in := Input{Objects: plan.Objects{Settings: r.Settings, TailnetName: tailnet}, Snapshot: r.Headscale.Get(tailnet)}
	o := &in.Objects
	err := errors.Join(
		list(ctx, r.Client, &v1alpha1.TailnetList{}, &o.Tailnets),
		list(ctx, r.Client, &v1alpha1.TailnetIngressList{}, &o.Ingresses),
		list(ctx, r.Client, &v1alpha1.TailnetEgressList{}, &o.Egresses),
		r.readConfigMaps(ctx, &in), r.readDeployments(ctx, &in.Observed), r.readServices(ctx, &in.Observed),
	)
	if slices.Contains(r.Kinds, v1alpha1.KindTailnetSite) {
		err = errors.Join(err, list(ctx, r.Client, &v1alpha1.TailnetSiteList{}, &o.Sites))
	}
	if slices.Contains(r.Kinds, v1alpha1.KindTailnetGateway) {
		err = errors.Join(err, list(ctx, r.Client, &v1alpha1.TailnetGatewayList{}, &o.Routers))
	}
	if slices.Contains(r.Kinds, v1alpha1.KindTailnetGrant) {
		err = errors.Join(err, list(ctx, r.Client, &v1alpha1.TailnetGrantList{}, &o.Grants))
	}
	o.Routings = r.Routings()
	err = errors.Join(err, r.readBackends(ctx, o))
	for _, t := range o.Tailnets {
		if t.Name == tailnet {
			in.Tailnet = t
			in.Snapshot = in.Snapshot.Of(t.Spec.Server)
		}
	}
	in.Observed.Headscale = in.Snapshot.Reading
	in.Observed.Feedback = in.Snapshot.Feedback
	if reading := in.Snapshot.Reading; reading == nil || reading.Policy == nil {
		err = errors.Join(err, r.readCallers(ctx, &in.Observed))
	}
	return in, err
}

func (r *Reader) readBackends(ctx context.Context, objects *plan.Objects) error {
	objects.Services = map[types.NamespacedName]*corev1.Service{}
	for _, ingress := range objects.Ingresses {
		for _, name := range plan.BackendServices(ingress) {
			service := &corev1.Service{}
			if err := r.Client.Get(ctx, name, service, client.UnsafeDisableDeepCopy); err == nil {
				objects.Services[name] = service
			} else if !apierrors.IsNotFound(err) {
				return err
			}
		}
	}
	return nil
}

// ReadSources returns all that a translation depends on. Without ingresses it reads neither those nor their classes.
func (r *Reader) ReadSources(ctx context.Context, ingresses bool, gatewayKinds []string) ([]manifest.Object, error) {
	lists := []client.ObjectList{&v1alpha1.TailnetList{}, &v1alpha1.TailnetIngressList{}, &corev1.ServiceList{}}
	if ingresses {
		lists = append(lists, &networkingv1.IngressList{}, &networkingv1.IngressClassList{})
	}
	for _, kind := range gatewayKinds {
		lists = append(lists, gatewayapi.Kinds[kind].List())
	}
	if len(gatewayKinds) > 0 {
		lists = append(lists, &corev1.NamespaceList{})
	}
	var all []manifest.Object
	for _, of := range lists {
		if err := list(ctx, r.Client, of, &all); err != nil {
			return nil, err
		}
	}
	return all, nil
}

// readCallers takes the last answers from the envelopes of ingresses. A tenant can edit one, which
// affects only who may use their own ingress.
func (r *Reader) readCallers(ctx context.Context, observed *plan.Observed) error {
	var all []*corev1.ConfigMap
	ofIngresses := client.MatchingLabels{plan.LabelOwnerKind: v1alpha1.KindTailnetIngress}
	err := list(ctx, r.Client, &corev1.ConfigMapList{}, &all, ofIngresses)
	slices.SortFunc(all, func(a, b *corev1.ConfigMap) int { return strings.Compare(a.Name, b.Name) })
	observed.Callers = map[plan.Ref][]envelope.Callers{}
	for _, files := range all {
		var stored envelope.Envelope
		owner, ours := plan.OwnerOf(files)
		if ours && json.Unmarshal([]byte(files.Data[plan.KeyEnvelope]), &stored) == nil {
			observed.Callers[owner] = append(observed.Callers[owner], stored.Callers...)
		}
	}
	return err
}

func list[T client.Object](
	ctx context.Context, reader client.Reader, of client.ObjectList, into *[]T, options ...client.ListOption,
) error {
	items, err := kube.Items(ctx, reader, of, append(options, client.UnsafeDisableDeepCopy)...)
	for _, item := range items {
		*into = append(*into, item.(T))
	}
	return err
}

func (r *Reader) readConfigMaps(ctx context.Context, in *Input) error {
	var all []*corev1.ConfigMap
	err := list(ctx, r.Client, &corev1.ConfigMapList{}, &all, client.InNamespace(r.Settings.Namespace))
	in.Objects.ConfigMaps = map[string]map[string]string{}
	in.Observed.Enrollments = map[plan.Ref]plan.Enrollment{}
	for _, configMap := range all {
		in.Objects.ConfigMaps[configMap.Name] = configMap.Data
		// A damaged record is reported by its own object, and holds up no other.
		if record, _ := noderecord.Parse(configMap); record != nil && record.Tailnet == in.Objects.TailnetName {
			in.Observed.Enrollments[record.Owner] = record.Enrollment()
			if record.AwaitsOwner || record.AwaitsState {
				in.Restoring = append(in.Restoring, record)
			}
		}
		if _, ours := plan.OwnerOf(configMap); ours && configMap.Name == AcceptedBaseName(in.Objects.TailnetName) {
			if base, err := policy.Parse([]byte(configMap.Data[plan.KeyPolicy])); err == nil && !base.Open() {
				in.Observed.AcceptedBase = base
			}
		}
	}
	return err
}

func (r *Reader) readDeployments(ctx context.Context, observed *plan.Observed) error {
	var all []*appsv1.Deployment
	err := list(ctx, r.Client, &appsv1.DeploymentList{}, &all)
	observed.Deployments = map[plan.Ref]plan.Deployment{}
	for _, d := range all {
		if owner, ours := plan.ReplicaOf(d); ours && d.Name == owner.WorkloadName() {
			observed.Deployments[owner] = plan.DeploymentOf(d)
		}
	}
	return err
}

func (r *Reader) readServices(ctx context.Context, observed *plan.Observed) error {
	var all []*corev1.Service
	err := list(ctx, r.Client, &corev1.ServiceList{}, &all, client.InNamespace(r.Settings.Namespace))
	observed.Services = map[string]plan.Service{}
	for _, s := range all {
		owner, ours := plan.OwnerOf(s)
		if !ours || len(s.Spec.Ports) == 0 {
			continue
		}
		service := plan.Service{Owner: owner, TargetPort: s.Spec.Ports[0].TargetPort.IntVal}
		for _, text := range s.Spec.ClusterIPs {
			if addr, err := netip.ParseAddr(text); err == nil {
				service.ClusterIPs = append(service.ClusterIPs, addr)
			}
		}
		observed.Services[s.Name] = service
	}
	return err
}

package translator

import (
	"encoding/json"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	gwv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/manifest"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/translator/gatewayapi"
	"github.com/tailmoor/tailmoor/envelope"
)

// A draft is the translation of one source, under way.
type draft struct {
	Translation
	cluster *cluster
	source  manifest.Object
	// home is the node that was made for it, or that it has inherited. live is that node's object, if any,
	// and name its name.
	home    *node
	live    *v1alpha1.TailnetIngress
	name    string
	options options
	tailnet *v1alpha1.Tailnet
	// sound means that all that may keep someone out was understood, and that the Tailnet exists.
	sound bool
	// digest sums up what the source's author has said. It is empty until that is understood.
	digest string
	// missingTailnet names its Tailnet if nothing else is wrong.
	missingTailnet string

	// gateway, guests and served are a Gateway's. guests are the Ingresses that their class puts on it.
	gateway *gwv1.Gateway
	guests  []*draft
	served  gatewayapi.Served

	// exposes are a Service's or a Gateway's. The rest is an Ingress's.
	exposes []v1alpha1.Expose
	// parent is the Gateway that its class names, if any.
	parent  *draft
	ingress *networkingv1.Ingress
	nginx   nginx
	hosts   []*host
	// outside has the hosts that the Tailnet does not give to its namespace.
	outside []string
}

// read returns nil for a Service that has nothing to do with us.
func (c *cluster) read(source manifest.Object) *draft {
	ref := refOf(source)
	c.versions[ref] = source.GetResourceVersion()
	service, isService := source.(*corev1.Service)
	if isService && !Concerns(service) && len(c.founded[ref]) == 0 {
		return nil
	}
	d := &draft{
		Translation: Translation{Source: ref, UID: source.GetUID(), Version: source.GetResourceVersion()},
		cluster:     c,
		source:      source,
		name:        GeneratedName(source),
	}
	c.drafts[ref] = d
	d.Listed = slices.DeleteFunc(listedAddresses(source), func(address string) bool { return !c.addresses[address] })
	d.findHome()
	d.gateway, _ = source.(*gwv1.Gateway)
	switch {
	case source.GetDeletionTimestamp() != nil:
		d.Released = true
	case isService:
		d.readService(service)
	case d.gateway != nil:
		d.readGateway()
	default:
		d.readIngress(source.(*networkingv1.Ingress))
	}
	return d
}

func listedAddresses(source manifest.Object) (addresses []string) {
	switch o := source.(type) {
	case *networkingv1.Ingress:
		for _, entry := range o.Status.LoadBalancer.Ingress {
			addresses = append(addresses, entry.IP)
		}
	case *corev1.Service:
		for _, entry := range o.Status.LoadBalancer.Ingress {
			addresses = append(addresses, entry.IP)
		}
	}
	return addresses
}

func (d *draft) problem(reason, format string, args ...any) {
	problem := plan.Problem{Reason: reason, Message: fmt.Sprintf(format, args...)}
	if len(d.Problems) < maxProblems && !slices.Contains(d.Problems, problem) {
		d.Problems = append(d.Problems, problem)
	}
}

func (d *draft) warn(reason, format string, args ...any) {
	d.Warnings = append(d.Warnings, plan.Problem{Reason: reason, Message: fmt.Sprintf(format, args...)})
}

// join looks the Tailnet up, and notes the digest of the source's spec and options.
func join[Spec any](d *draft, spec Spec, tailnet, namedBy string) bool {
	// API types always encode.
	said, _ := json.Marshal(struct {
		Tailnet string
		Spec    Spec
		Options options
	}{tailnet, spec, d.options})
	d.digest = envelope.Digest(said)
	d.tailnet = d.cluster.tailnets[tailnet]
	if d.tailnet == nil {
		d.missingTailnet = tailnet
		d.problem(v1alpha1.ReasonNoTailnet, "there is no Tailnet %q; create it, or correct %s", tailnet, namedBy)
	}
	return d.tailnet != nil
}

package gatewayapi

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"
	gwv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/envelope"
)

// Parent is one of our Gateways, with what its annotations, its Tailnet and its node say.
type Parent struct {
	Gateway *gwv1.Gateway
	// Refusal is why it admits nobody, if so.
	Refusal   plan.Problem
	AllowFrom []string
	Replicas  int
	DNS       v1alpha1.TailnetDNS
	// Record is that of the last translation.
	Record string
	Guests []*Guest
}

// Served is what a Gateway comes to.
type Served struct {
	Routing *plan.Routing
	// Record says what each namespace has, so that it keeps that. It is to be stored with the node.
	Record string
	// Refusal is why the Gateway has nothing to serve, if so.
	Refusal plan.Problem
	// Sets are its ListenerSets, whose statuses depend on its node as its own does.
	Sets []plan.Ref
}

// A gateway is the translation of one Gateway, under way.
type gateway struct {
	*Translator
	Parent
	ref       plan.Ref
	routing   *plan.GatewayRouting
	listeners []*listener
	// client is the pair that backends are shown. It is nil without one, or if clientProblem says why.
	client                   *envelope.TLS
	clientProblem            plan.Problem
	filesSize, listenersSize budget
	// certificates has all that were read, by name.
	certificates map[string]envelope.Certificate
	// last is the stored record. holders has the namespace of each name that is claimed so far.
	last    record
	holders map[string]string
	// wanted has the namespaces that ask for each name.
	wanted map[string][]string
	// backends has all that were made, by name, and secured the outcome of each policy.
	backends map[string]plan.Backend
	secured  map[*gwv1.BackendTLSPolicy]*envelope.BackendTLS
}

// Serve translates a Gateway and all that attaches to it.
func (t *Translator) Serve(parent Parent) Served {
	g := &gateway{
		Translator:   t,
		Parent:       parent,
		ref:          RefOf(parent.Gateway),
		routing:      &plan.GatewayRouting{Files: map[string][]byte{}},
		certificates: map[string]envelope.Certificate{},
		last:         parseRecord(parent.Record),
		holders:      map[string]string{},
		backends:     map[string]plan.Backend{},
		secured:      map[*gwv1.BackendTLSPolicy]*envelope.BackendTLS{},
	}
	g.filesSize = budget{maxFilesSize, maxTenantFilesSize, g.ref.Namespace, map[string]int{}}
	g.listenersSize = budget{maxListenersSize, maxTenantListenersSize, g.ref.Namespace, map[string]int{}}
	g.findWanted()
	own := g.addListeners(g.ref, g.Gateway.Spec.Listeners)
	refusal := cmp.Or(g.checkSpec(), checkListeners(own, func(l *listener) bool { return !l.refused.Exists() }))
	g.readClient()
	sets := g.addSets(refusal)
	g.readInfrastructure()
	attachments := g.attachAll(sets)
	routing, next := g.assemble(attachments)
	g.report(own, refusal)
	g.reportSets(sets)
	served := Served{Routing: routing, Record: next.String(), Refusal: refusal}
	if len(g.routing.Listeners) == 0 {
		served.Refusal = cmp.Or(refusal, problemf(gwv1.GatewayReasonInvalid, "none of its listeners is usable"))
	}
	g.statusOf(g.Gateway).NotProgrammed = served.Refusal
	for _, a := range attachments {
		a.report()
	}
	for _, s := range sets {
		served.Sets = append(served.Sets, RefOf(s.ListenerSet))
	}
	return served
}

func (g *gateway) checkSpec() plan.Problem {
	spec := g.Gateway.Spec
	if spec.Infrastructure != nil && spec.Infrastructure.ParametersRef != nil {
		return problemf(gwv1.GatewayReasonInvalidParameters,
			"spec.infrastructure.parametersRef is not supported; remove it, and use annotations")
	}
	for _, address := range spec.Addresses {
		if address.Value != "" || ptr.Deref(address.Type, gwv1.IPAddressType) != gwv1.IPAddressType {
			return problemf(gwv1.GatewayReasonUnsupportedAddress,
				"Headscale chooses the address of a node; remove spec.addresses")
		}
	}
	if g.Refusal.Exists() {
		return problemf(gwv1.GatewayReasonInvalid, "%s", g.Refusal.Message)
	}
	return plan.Problem{}
}

// checkListeners has a problem unless one of them is good.
func checkListeners(listeners []*listener, good func(*listener) bool) plan.Problem {
	if slices.ContainsFunc(listeners, good) {
		return plan.Problem{}
	}
	return problemf(gwv1.GatewayReasonListenersNotValid, "none of its listeners is valid; see their conditions")
}

// A set is a ListenerSet that names the Gateway. It has no listeners if it is refused as a whole.
type set struct {
	*gwv1.ListenerSet
	listeners []*listener
	refusal   plan.Problem
}

func (g *gateway) addSets(ofGateway plan.Problem) (sets []set) {
	allowed := ptr.Deref(ptr.Deref(g.Gateway.Spec.AllowedListeners, gwv1.AllowedListeners{}).Namespaces,
		gwv1.ListenerNamespaces{})
	from := ptr.Deref(allowed.From, gwv1.NamespacesFromNone)
	for _, object := range g.sets[g.ref] {
		s := set{ListenerSet: object}
		if !g.selects(from, allowed.Selector, g.ref.Namespace, object.Namespace) {
			s.refusal = problemf(gwv1.ListenerSetReasonNotAllowed,
				"spec.allowedListeners of the %s does not allow this namespace", g.ref.Title())
			sets = append(sets, s)
			continue
		}
		var specs []gwv1.Listener
		for _, entry := range object.Spec.Listeners {
			specs = append(specs, gwv1.Listener(entry))
		}
		s.listeners = g.addListeners(RefOf(object), specs)
		s.refusal = checkListeners(s.listeners, (*listener).usable)
		if ofGateway.Exists() {
			s.refusal = problemf(gwv1.ListenerSetReasonParentNotAccepted, "the %s is not accepted", g.ref.Title())
		}
		sets = append(sets, s)
	}
	return sets
}

func (g *gateway) readClient() {
	config := g.Gateway.Spec.TLS
	if config == nil || config.Backend == nil || config.Backend.ClientCertificateRef == nil {
		return
	}
	to := secretReference(g.ref.Namespace, *config.Backend.ClientCertificateRef)
	pair, err := g.keyPair(g.ref, to)
	if err != nil {
		const invalid = string(gwv1.GatewayReasonInvalidClientCertificateRef)
		g.clientProblem = explain(to, err, invalid, invalid)
		return
	}
	g.client = &pair
}

// readInfrastructure passes over our own keys, which say whose a Pod is and when it must stop.
func (g *gateway) readInfrastructure() {
	g.routing.Labels = map[string]string{}
	g.routing.Annotations = map[string]string{}
	wanted := ptr.Deref(g.Gateway.Spec.Infrastructure, gwv1.GatewayInfrastructure{})
	for key, value := range wanted.Labels {
		g.routing.Labels[string(key)] = string(value)
	}
	for key, value := range wanted.Annotations {
		g.routing.Annotations[string(key)] = string(value)
	}
	ours := func(key, _ string) bool { return strings.HasPrefix(key, v1alpha1.Group+"/") }
	maps.DeleteFunc(g.routing.Labels, ours)
	maps.DeleteFunc(g.routing.Annotations, ours)
	if len(validation.IsValidLabelValue(g.ref.Name)) == 0 {
		g.routing.Labels[gwv1.GatewayNameLabelKey] = g.ref.Name
	}
}

func (g *gateway) report(own []*listener, refusal plan.Problem) {
	status := g.statusOf(g.Gateway)
	status.Gateway = keyOfRef(g.ref)
	unresolved := g.clientProblem
	for _, l := range own {
		status.Listeners = append(status.Listeners, l.status())
		if l.unresolved.Exists() {
			unresolved = cmp.Or(unresolved,
				problemf(gwv1.GatewayReasonListenersNotResolved, "the listener %s: %s", l.Name, l.unresolved.Message))
		}
	}
	status.Conditions = []metav1.Condition{acceptance(own, refusal), unless(typeResolvedRefs, unresolved)}
	if slices.ContainsFunc(g.routing.Listeners, func(l envelope.Listener) bool {
		return l.ClientCA != nil && l.ClientCA.Optional
	}) {
		status.Conditions = append(status.Conditions, newCondition(typeInsecure, true,
			problemf(gwv1.GatewayReasonConfigurationChanged, "clients without a valid certificate are admitted")))
	}
}

func acceptance(listeners []*listener, refusal plan.Problem) metav1.Condition {
	accepted := unless(typeAccepted, refusal)
	if i := slices.IndexFunc(listeners, func(l *listener) bool { return !l.usable() }); i >= 0 && !refusal.Exists() {
		accepted.Reason = string(gwv1.GatewayReasonListenersNotValid)
		accepted.Message = fmt.Sprintf("the listener %s is not valid; see its conditions", listeners[i].Name)
	}
	return accepted
}

func (g *gateway) reportSets(sets []set) {
	for _, s := range sets {
		status := g.statusOf(s.ListenerSet)
		status.Gateway = keyOfRef(g.ref)
		status.NotProgrammed = s.refusal
		status.Conditions = []metav1.Condition{acceptance(s.listeners, s.refusal)}
		for _, l := range s.listeners {
			status.Listeners = append(status.Listeners, l.status())
		}
		if !s.refusal.Exists() {
			g.statusOf(g.Gateway).AttachedSets++
		}
	}
}

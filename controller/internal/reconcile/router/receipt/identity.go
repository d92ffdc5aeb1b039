package receipt

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/status/condition"
)

// AnnotationIdentity is on each created object, for as long as there is no receipt to say it.
const AnnotationIdentity = v1alpha1.Group + "/gateway-identity"

// Identity is all that cannot change once a router's creation has begun.
type Identity struct {
	Tailnet           string   `json:"tailnet"`
	Server            string   `json:"server"`
	Hostname          string   `json:"hostname"`
	Tags              []string `json:"tags"`
	StateSecret       string   `json:"stateSecret"`
	AuthKeySecret     string   `json:"authKeySecret,omitempty"`
	Zone              string   `json:"zone"`
	DNSService        string   `json:"dnsService"`
	DNSServiceIP      string   `json:"dnsServiceIP,omitempty"`
	LoadBalancerIP    string   `json:"loadBalancerIP,omitempty"`
	LoadBalancerClass string   `json:"loadBalancerClass,omitempty"`
}

// IdentityOf spells each value one way, so that saying the same otherwise is no change.
func IdentityOf(router *v1alpha1.TailnetGateway, server string) Identity {
	spec := router.Spec
	names := plan.NamesOf(router)
	id := Identity{
		Tailnet:     spec.TailnetRef.Name,
		Server:      serverOf(server),
		Hostname:    spec.Hostname,
		Tags:        slices.Compact(slices.Sorted(slices.Values(spec.Tags))),
		StateSecret: names.StateSecret,
		Zone:        spec.DNS.Zone,
		DNSService:  names.DNSService,
	}
	if ref := spec.AuthKeySecretRef; ref != nil {
		id.AuthKeySecret = ref.Name
	}
	if addr, err := netip.ParseAddr(spec.DNS.ServiceClusterIP); err == nil {
		id.DNSServiceIP = addr.String()
	}
	if service := spec.Service; service != nil {
		id.LoadBalancerIP = service.LoadBalancerIP
		id.LoadBalancerClass = service.LoadBalancerClass
	}
	return id
}

func serverOf(url string) string { return strings.TrimRight(url, "/") }

// Annotate returns a copy of a planned object that has the identity in an annotation.
func (id Identity) Annotate(planned plan.Object) (plan.Object, error) {
	text, err := json.Marshal(id)
	if err != nil {
		return nil, err
	}
	object := planned.DeepCopyObject().(plan.Object)
	annotations := map[string]string{AnnotationIdentity: string(text)}
	maps.Copy(annotations, planned.GetAnnotations())
	object.SetAnnotations(annotations)
	return object, nil
}

// IdentityOn returns the identity that an object was created with, or nil.
func IdentityOn(object plan.Object) *Identity {
	var id Identity
	if json.Unmarshal([]byte(object.GetAnnotations()[AnnotationIdentity]), &id) != nil || id.Tailnet == "" {
		return nil
	}
	return &id
}

// OnOtherServer reports whether the identity has a server on record, and that is not this one.
func (id Identity) OnOtherServer(url string) bool {
	return id.Server != "" && serverOf(url) != id.Server
}

// Against names each field in which the wanted identity differs. A server that
// is not on record is not compared.
func (id Identity) Against(wanted Identity) plan.Problem {
	if id.Server == "" {
		wanted.Server = ""
	}
	var changes []string
	for _, field := range []struct{ name, was, is string }{
		{"spec.tailnetRef.name", id.Tailnet, wanted.Tailnet},
		{"the Tailnet's spec.server", id.Server, wanted.Server},
		{"spec.hostname", id.Hostname, wanted.Hostname},
		{"spec.tags", strings.Join(id.Tags, ", "), strings.Join(wanted.Tags, ", ")},
		{"spec.stateSecretRef.name", id.StateSecret, wanted.StateSecret},
		{"spec.authKeySecretRef.name", id.AuthKeySecret, wanted.AuthKeySecret},
		{"spec.dns.zone", id.Zone, wanted.Zone},
		{"spec.dns.serviceName", id.DNSService, wanted.DNSService},
		{"spec.dns.serviceClusterIP", id.DNSServiceIP, wanted.DNSServiceIP},
		{"spec.service.loadBalancerIP", id.LoadBalancerIP, wanted.LoadBalancerIP},
		{"spec.service.loadBalancerClass", id.LoadBalancerClass, wanted.LoadBalancerClass},
	} {
		switch field.was {
		case field.is:
		case "":
			changes = append(changes, field.name+" was unset")
		default:
			changes = append(changes, field.name+" was "+field.was)
		}
	}
	if changes == nil {
		return plan.Problem{}
	}
	return condition.Becausef(v1alpha1.ReasonIdentityChanged,
		"when the router was created, %s. Nothing is updated: change that back, or %s",
		strings.Join(changes, "; "), RecreateHint)
}

// RecreateHint is the way out of all that cannot be mended in place.
const RecreateHint = "delete the router with deletionPolicy: Delete and recreate it"

// ReplaceHint says how to get a new replica in place of this one.
func ReplaceHint(number int32) string {
	if number > 1 {
		return fmt.Sprintf("set spec.replicas to %d until this replica has gone, and raise it again", number-1)
	}
	return RecreateHint
}

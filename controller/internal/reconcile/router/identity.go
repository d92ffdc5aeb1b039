package router

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/status/condition"
)

// annotationIdentity is on each created object, for as long as there is no receipt to say it.
const annotationIdentity = v1alpha1.Group + "/gateway-identity"

// identity is all that cannot change once a router's creation has begun.
type identity struct {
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

// identityOf spells each value one way, so that saying the same otherwise is no change.
func identityOf(router *v1alpha1.TailnetGateway, server string) identity {
	spec := router.Spec
	names := plan.NamesOf(router)
	id := identity{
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

// against names each field in which the wanted identity differs. A server that
// is not on record is not compared.
func (id identity) against(wanted identity) plan.Problem {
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
		"when the gateway was created, %s. Nothing is updated: change that back, or %s",
		strings.Join(changes, "; "), recreateHint)
}

// recreateHint is the way out of all that cannot be mended in place.
const recreateHint = "delete the gateway with deletionPolicy: Delete and recreate it"

// replaceHint says how to get a new replica in place of this one.
func replaceHint(number int32) string {
	if number > 1 {
		return fmt.Sprintf("set spec.replicas to %d until this replica has gone, and raise it again", number-1)
	}
	return recreateHint
}

package setup

import (
	"cmp"
	"fmt"
	"io"
	"strings"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
)

// A report tells what init has found, and what comes next.
type report struct {
	findings
	tailnet *v1alpha1.Tailnet
	// class is an IngressClass of the Tailnet, if there is one.
	class string
}

func (r report) writeFindings(w io.Writer) {
	spec := r.tailnet.Spec
	fmt.Fprintf(w, "Headscale at %s accepts the key. Users: %d. Nodes: %d.\n", spec.Server, r.users, r.nodes)
	r.writePolicy(w)
	switch {
	case spec.DNS.MagicDNSDomain != "":
		fmt.Fprintf(w, "Ingresses are served at <hostname>.%s. That domain must be Headscale's dns.base_domain,\n"+
			"which its API does not tell.\n", spec.DNS.MagicDNSDomain)
	case len(plan.CADomains(spec.DNS)) == 0:
		fmt.Fprint(w, "HTTPS has no names yet: repeat this with --magic-dns-domain, Headscale's dns.base_domain.\n")
	}
}

func (r report) writePolicy(w io.Writer) {
	spec := r.tailnet.Spec
	switch {
	case r.policy == nil:
		fmt.Fprintf(w, "Its policy can't be read, and no ingress gets a key until it can: %v\n", r.unread)
		return
	case spec.Policy.Mode == v1alpha1.PolicyModeApply:
		fmt.Fprint(w, "The Tailnet writes its policy, and goes on doing so.\n")
	case r.policy.Open():
		fmt.Fprint(w, "Its policy allows everything, and is left alone. Each agent checks its callers itself.\n")
	default:
		fmt.Fprint(w, "Its policy has rules, and is left alone. Each ingress needs its tag and a rule there,\n"+
			"which `kubectl tailmoor` prints.\n")
	}
	if len(r.policy.Wildcards()) == 0 {
		return
	}
	fmt.Fprint(w, "Under that policy, whoever can read an ingress's key can reach other nodes with it.\n")
	if len(spec.TrustedNamespaces) == 0 {
		fmt.Fprint(w, "So no ingress gets a key yet: repeat this with --trusted-namespaces, naming those that may.\n")
	} else {
		fmt.Fprintf(w, "So only ingresses in these namespaces get one: %s.\n",
			strings.Join(spec.TrustedNamespaces, ", "))
	}
}

func (r report) writeNextSteps(w io.Writer) {
	spec := r.tailnet.Spec
	fmt.Fprint(w, "\nNext:\n")
	if r.class == "" {
		fmt.Fprintf(w, "  # No IngressClass is for this Tailnet. Set the chart's value ingressClass.tailnet=%s.\n",
			r.tailnet.Name)
	}
	host := cmp.Or(plan.NodeName(spec.DNS, "NAME"), "HOST")
	fmt.Fprintf(w, "  kubectl -n NAMESPACE create ingress NAME --class=%s --rule='%s/*=SERVICE:PORT' \\\n"+
		"    --annotation=tsunaro.io/allow-from=USER@\n", cmp.Or(r.class, "tailmoor"), host)
	if spec.Defaults.TLS.IssuerRef != nil {
		fmt.Fprintf(w, "  curl https://%s\n", host)
		return
	}
	fmt.Fprintf(w, "  kubectl tailmoor ca --tailnet %s > ca.crt\n", r.tailnet.Name)
	fmt.Fprintf(w, "  curl --cacert ca.crt https://%s\n", host)
}

package render

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"maps"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/texts"
	"github.com/tailmoor/tailmoor/envelope"
)

const notObserved = `Not observed, since there is no cluster or Headscale here:
  - the live policy, and whether Headscale accepts the render
  - nodes, their addresses and their routes; so hosts files are empty, and grants that name a node are missing
  - users, so envelopes have no user ids, and the tags and hostnames of nodes outside the cluster
  - certificates, CA bundles, backends and the addresses of Services
  - names, tags and prefixes held by objects that are not in the input
`

// summary writes a paragraph for each object. Its writer keeps the first error.
type summary struct {
	*report
	out *bufio.Writer
	// entries are those of the policies, until they are written.
	entries map[plan.Ref]plan.PolicyEntries
	// tailnets has that of each ingress. It may be nil.
	tailnets map[plan.Ref]*v1alpha1.Tailnet
}

func (r *report) writeSummary(w io.Writer) error {
	s := &summary{
		report:   r,
		out:      bufio.NewWriter(w),
		entries:  map[plan.Ref]plan.PolicyEntries{},
		tailnets: map[plan.Ref]*v1alpha1.Tailnet{},
	}
	for _, result := range r.results {
		s.result(result)
	}
	for _, t := range r.translated.Sources {
		s.paragraph(t.StatusIn(r.ingresses), func() { s.source(t) })
	}
	for _, status := range r.refused {
		s.paragraph(status, func() {})
	}
	statuses := r.ownStatuses()
	if len(statuses) == 0 {
		fmt.Fprintf(s.out, "The input has no object of %s. Folders inside a folder are read only with -R.\n",
			v1alpha1.GroupVersion)
		return s.out.Flush()
	}
	total := len(statuses)
	rejected := len(slices.DeleteFunc(statuses, func(status plan.Status) bool { return status.Accepted }))
	fmt.Fprintf(s.out, "%s\n%d accepted, %d rejected. ", notObserved, total-rejected, rejected)
	fmt.Fprintln(s.out, "Add -o json for the envelopes, the policy and the Kubernetes objects.")
	return s.out.Flush()
}

func (s *summary) result(result *plan.Result) {
	if result.Policy != nil {
		for _, entries := range result.Policy.Entries {
			s.entries[entries.Ref] = entries
		}
	}
	if result.Tailnet != nil {
		s.paragraph(result.Statuses()[0], func() { s.tailnet(result) })
	}
	generated := s.generated()
	for _, in := range result.Ingresses {
		s.tailnets[in.Ref] = result.Tailnet
		if !generated[in.Ref] {
			s.paragraph(in.Status(), func() { s.ingress(in, cmp.Or(in.Source, in.Ref)) })
		}
	}
	for _, eg := range result.Egresses {
		s.paragraph(eg.Status(), func() { s.egress(eg) })
	}
	for _, site := range result.Sites {
		s.paragraph(site.Status(), func() { s.line("prefixes", joined(site.Prefixes)) })
	}
	for _, router := range result.Routers {
		s.paragraph(router.Status(), func() { s.router(router) })
	}
	for _, grant := range result.Grants {
		s.paragraph(grant.Status(), func() { s.grant(grant) })
	}
}

// paragraph writes an object's status, its details, and what it adds to the policy.
func (s *summary) paragraph(status plan.Status, details func()) {
	if status.Accepted {
		fmt.Fprintf(s.out, "%s: accepted\n", texts.Plain(title(status.Ref)))
	} else {
		fmt.Fprintf(s.out, "%s: REJECTED\n", texts.Plain(title(status.Ref)))
		s.line("reason", status.Reason+": "+status.Message)
	}
	details()
	s.policyEntries(status.Ref)
	fmt.Fprintln(s.out)
}

// policyEntries writes those of an object once. A second object of its name was refused, and adds nothing.
func (s *summary) policyEntries(ref plan.Ref) {
	entries := s.entries[ref]
	for _, grant := range entries.Grants {
		s.line("grant", grant.String())
	}
	for _, route := range slices.SortedFunc(maps.Keys(entries.Routes), netip.Prefix.Compare) {
		s.line("approves", fmt.Sprintf("%s when advertised by %s", route, strings.Join(entries.Routes[route], " or ")))
	}
	delete(s.entries, ref)
}

func (s *summary) line(label, text string) {
	if text != "" {
		fmt.Fprintf(s.out, "  %-9s %s\n", label, texts.Plain(text))
	}
}

func (s *summary) tailnet(result *plan.Result) {
	s.line("server", result.Tailnet.Spec.Server)
	if result.Policy == nil {
		s.line("policy", "left alone: agents check their callers, and Headscale must let those connect")
	}
	document := renderedPolicy(result)
	if document == nil {
		return
	}
	mode := "Apply"
	if result.Policy.WriteProblem.Exists() {
		mode = result.Policy.WriteProblem.Reason + " (not written to Headscale)"
	}
	added := result.Policy.Generated
	s.line("policy", fmt.Sprintf("%s; the objects add tags: %d, grants: %d, routes: %d",
		mode, added.Tags, added.Grants, added.Routes))
	s.line("hash", document.Hash())
	s.line("warning", result.Policy.Warning)
	if tags := document.UndeclaredTags(); len(tags) > 0 {
		s.line("warning",
			fmt.Sprintf("the base policy mentions %q but tagOwners does not, so Headscale may refuse it", tags))
	}
}

func (s *summary) node(e envelope.Envelope, tags ...string) {
	s.line("node", fmt.Sprintf("%s (%s), envelope version %d", e.Node.Hostname, strings.Join(tags, ", "), e.Version))
}

func (s *summary) replicas(a *plan.Agent) {
	for _, replica := range a.Replicas {
		s.node(replica.Workload.Envelope, a.Tag)
	}
}

func (s *summary) egress(eg *plan.Egress) {
	if eg.Workload() == nil {
		return
	}
	s.replicas(&eg.Agent)
	for _, target := range eg.Workload().Envelope.Egress.Targets {
		port := strconv.Itoa(int(target.Port))
		address := net.JoinHostPort(target.Address, port)
		offer := fmt.Sprintf("%s.%s:%s -> %s", target.Name, eg.Ref.Namespace, port, address)
		s.line("offers", offer+note(target.UDP, "over UDP"))
	}
	for _, target := range eg.Targets {
		s.line("warning", target.Conflict)
	}
	s.line("aliases", strings.Join(eg.Names, ", "))
	if eg.Provisional {
		s.line("note", "a target given by name gets its grant once the node of that name is seen")
	}
}

func (s *summary) router(router *plan.Router) {
	if !router.Active && !router.Problem.Exists() {
		s.line("note", "suspended: nothing is created until spec.suspend is false")
	}
	if router.Workload == nil {
		return
	}
	s.node(router.Workload.Envelope, router.Tags...)
	for i, further := range router.Workload.Further {
		s.line(fmt.Sprintf("replica %d", i+2), cmp.Or(further.Problem.Message, further.Envelope.Node.Hostname))
	}
	s.line("routes", joined(router.Routes))
	at := "its tailnet address"
	if len(router.DNSAddresses) > 0 {
		at += " and " + joined(router.DNSAddresses)
	}
	s.line("dns", router.Workload.Envelope.Gateway.DNS.Zone+" at "+at)
	if router.Provisional {
		s.line("note", "it will not advertise an egress target that another router is seen to cover")
	}
}

func (s *summary) grant(grant *plan.Grant) {
	switch {
	case grant.Problem.Reason == v1alpha1.ReasonExpired:
		s.line("expired", grant.ExpiresAt.Format(time.RFC3339)+", so it is not in the policy")
	case grant.Problem.Exists():
	case grant.ExpiresAt.IsZero():
		s.line("expires", "never")
	default:
		s.line("expires", grant.ExpiresAt.Format(time.RFC3339))
	}
}

// note is an addition to a line, if it applies.
func note(applies bool, text string) string {
	if !applies {
		return ""
	}
	return ", " + text
}

func joined[T fmt.Stringer](items []T) string { return strings.Join(texts.Of(items), ", ") }

func title(ref plan.Ref) string {
	name := cmp.Or(ref.Name, "(no name)")
	if ref.Namespace != "" {
		name = ref.Namespace + "/" + name
	}
	return ref.Kind + " " + name
}

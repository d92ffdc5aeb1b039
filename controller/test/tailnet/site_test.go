package tailnet_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/test/tailnet"
)

func (w world) site(name string, routes ...string) plan.Ref {
	w.T.Helper()
	return w.Declare(w.Site(name),
		fmt.Sprintf(`{owner: team-%s, prefixes: ["%s"]}`, name, strings.Join(routes, `", "`)))
}

func (w world) siteStatus(ref plan.Ref) v1alpha1.TailnetSiteStatus {
	var object v1alpha1.TailnetSite
	w.Get("", ref.Name, &object)
	return object.Status
}

func (w world) approved(router *tailnet.Device) []string {
	w.T.Helper()
	node, err := w.Headscale.Client.Node(w.T.Context(), router.ID)
	w.Must(err)
	var routes []string
	for _, route := range node.ApprovedRoutes {
		routes = append(routes, route.String())
	}
	return routes
}

func (w world) approve(router *tailnet.Device, routes ...string) {
	w.T.Helper()
	_, err := w.Headscale.Client.ApproveRoutes(w.T.Context(), router.ID, prefixes(routes...))
	w.Must(err)
}

func (w world) becomesApproved(router *tailnet.Device, routes ...string) {
	w.T.Helper()
	w.Eventually("the routes are approved", func() error { return differs(routes, w.approved(router)) })
}

// table returns the heading and the world's rows as kubectl get prints them, without the age.
func (w world) table(resource string) []string {
	w.T.Helper()
	config := w.Server.Config()
	httpClient, err := rest.HTTPClientFor(config)
	w.Must(err)
	url := strings.TrimSuffix(config.Host, "/") + "/apis/" + v1alpha1.GroupVersion.String() + "/" + resource
	request, err := http.NewRequestWithContext(w.T.Context(), http.MethodGet, url, nil)
	w.Must(err)
	request.Header.Set("Accept", "application/json;as=Table;v=v1;g=meta.k8s.io")
	response, err := httpClient.Do(request)
	w.Must(err)
	defer response.Body.Close()
	var table metav1.Table
	w.Must(json.NewDecoder(response.Body).Decode(&table))
	var heading []string
	for _, column := range table.ColumnDefinitions {
		heading = append(heading, strings.ToUpper(column.Name))
	}
	lines := []string{strings.Join(heading, " ")}
	for _, row := range table.Rows {
		if line := strings.TrimSpace(fmt.Sprintln(row.Cells[:len(row.Cells)-1]...)); strings.HasPrefix(line, w.Name) {
			lines = append(lines, strings.ReplaceAll(line, w.Name, "$W"))
		}
	}
	return lines
}

func TestThreeSitesReadReadyNotAdvertisedAndRouteConflict(t *testing.T) {
	w := start(t, options{Spec: `{reservedNetworks: [{name: nodes, prefixes: [100.64.0.0/10]}]}`})
	router := w.device("router", "tag:fabric", "10.20.0.0/24", "10.21.0.0/24", "10.22.0.0/24")
	served := w.site("a", "10.20.0.0/24")
	unoffered := w.site("b", "10.21.0.9/32")
	mistyped := w.site("c", "10.22.0.0/24", "100.64.7.0/24")
	w.Eventually("kubectl get shows it", func() error {
		return differs([]string{
			"NAME TAILNET OWNER READY AGE", "$W-a $W team-a Ready", "$W-b $W team-b NotAdvertised",
			"$W-c $W team-c RouteConflict",
		}, w.table("tailnetsites"))
	})
	w.Says(unoffered, "Advertised=False/NotAdvertised", "10.21.0.9/32")
	w.Says(mistyped, "RouteConflict=True/OverlapsReserved", `"nodes"`, "100.64.7.0/24")
	status := w.siteStatus(served)
	equal(w, "routesAdvertised and routesApproved",
		[][]string{{"10.20.0.0/24"}, {"10.20.0.0/24"}},
		[][]string{status.RoutesAdvertised, status.RoutesApproved})
	w.settle()
	equal(w, "the router's approvals", []string{"10.20.0.0/24"}, w.approved(router))
	if live := w.liveText(); strings.Contains(live, "10.22.0.0") || strings.Contains(live, `"src"`) {
		t.Errorf("the live policy has a grant, or a route of the blocked site:\n%s", live)
	}
	equal(w, "the Tailnet's row",
		[]string{"NAME SERVER APIKEY COMPAT POLICY AGE", "$W " + w.Headscale.URL + " True True Applied"},
		w.table("tailnets"))
}

func TestAnOverlappingSiteWaitsForTheHolderToGo(t *testing.T) {
	w := start(t, options{})
	older := w.site("a", "10.20.0.0/24")
	holder := w.site("b", "fd00:1::/64")
	w.Condition(holder, "RouteConflict=False")
	newcomer := w.site("c", "fd00:1::/48")
	w.Says(newcomer, "RouteConflict=True/OverlapsSite", holder.Name, "team-b", "fd00:1::/64")
	w.Delete(newcomer)

	// Editing an older site evicts nobody.
	w.Patch(older, `{prefixes: [10.20.0.0/24, "fd00:1::/80"]}`)
	w.Condition(older, "RouteConflict=True/OverlapsSite")
	w.Condition(holder, "RouteConflict=False")
	w.Delete(holder)
	w.Condition(older, "RouteConflict=False")
	w.liveHas("fd00:1::/80")
}

func TestAStrangersRouteIsNamedAndAnOutageIsNotObserved(t *testing.T) {
	w := start(t, options{})
	w.device("router", "tag:fabric", "10.20.0.0/24")
	stranger := w.device("stranger", "tag:other", "10.20.0.0/24")
	site := w.site("a", "10.20.0.0/24")
	w.Says(site, "UnmanagedOverlap=True/Unmanaged", "stranger", "10.20.0.0/24")
	w.Ready(site)
	equal(w, "the stranger's approvals", nil, w.approved(stranger))

	lift := w.breakCall(http.MethodGet, pathNodes)
	w.Condition(site, "Ready=Unknown/NotObserved")
	equal(w, "routesApproved", []string{"10.20.0.0/24"}, w.siteStatus(site).RoutesApproved)
	lift()
	w.Must(stranger.SetRoutes(t.Context()))
	w.Condition(site, "UnmanagedOverlap=False")
	w.Ready(site)
}

func TestMovingRoutesFromTheBaseToSitesWritesNothing(t *testing.T) {
	w := start(t, options{
		Base: baseWith(`"grants": [], "autoApprovers": {"routes": {"10.20.0.0/24": ["tag:fabric"], ` +
			`"fd00:1::/64": ["tag:fabric"]}}`),
	})
	router := w.device("router", "tag:fabric", "10.20.0.0/24", "fd00:1::/64")
	w.settle()
	hash := w.status().Policy.RenderedHash
	puts := w.puts()
	unchanged := func(when string) {
		w.settle()
		equal(w, "renderedHash "+when, hash, w.status().Policy.RenderedHash)
		equal(w, "policy writes "+when, puts, w.puts())
	}
	a := w.site("a", "10.20.0.0/24")
	b := w.site("b", "fd00:1:0::/64")
	w.Ready(a, b)
	unchanged("with both")
	w.SetBase(baseWith(`"grants": []`))
	w.Until("the new base is in use", func() bool {
		return !strings.Contains(w.kept("tailnet-$W-accepted-base"), "10.20")
	})
	unchanged("with sites alone")

	w.Delete(a)
	w.Delete(b)
	w.liveLacks("autoApprovers")
	w.settle()
	equal(w, "approvals without sites", []string{"10.20.0.0/24", "fd00:1::/64"}, w.approved(router))
}

func TestARouteIsApprovedWhicheverCameFirstAndAgainIfThatIsUndone(t *testing.T) {
	w := start(t, options{})
	w.settle()
	router := w.device("router", "tag:fabric", "10.20.0.0/24", "10.30.0.0/24", "10.40.0.0/24")
	w.approve(router, "10.30.0.0/24")
	site := w.site("a", "10.20.0.0/24", "10.21.0.0/24")
	w.becomesApproved(router, "10.20.0.0/24", "10.30.0.0/24")
	w.Must(router.SetRoutes(t.Context(), prefixes("10.20.0.0/24", "10.21.0.0/24", "10.30.0.0/24", "10.40.0.0/24")...))
	w.Ready(site)
	w.settle()

	puts := w.puts()
	w.approve(router, "10.21.0.0/24", "10.30.0.0/24", "10.50.0.0/24")
	w.becomesApproved(router, "10.20.0.0/24", "10.21.0.0/24", "10.30.0.0/24", "10.50.0.0/24")
	equal(w, "policy writes", puts, w.puts())
}

func TestAnApprovalNeverStartsFromAStaleList(t *testing.T) {
	w := start(t, options{})
	router := w.device("router", "tag:fabric", "10.20.0.0/24", "10.30.0.0/24", "10.40.0.0/24")
	w.Ready(w.site("a", "10.20.0.0/24"))
	w.settle()
	w.Headscale.ResetCalls()
	lift := w.Headscale.Inject(tailnet.Fault{Method: http.MethodGet, Path: pathNodes + "/*", Hang: true})
	w.approve(router, "10.30.0.0/24")
	w.Until("the controller has seen that", func() bool {
		return w.Headscale.CountCalls(http.MethodGet, pathNodes+"/*") > 0
	})
	w.approve(router, "10.40.0.0/24")
	lift()
	w.becomesApproved(router, "10.20.0.0/24", "10.40.0.0/24")
}

//go:build e2e

package cluster_test

import (
	"context"
	"fmt"
	"net/netip"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/tailmoor/tailmoor/test/cluster"
	"github.com/tailmoor/tailmoor/test/cluster/echo"
	"github.com/tailmoor/tailmoor/test/manual"
	"github.com/tailmoor/tailmoor/test/netns"
	"github.com/tailmoor/tailmoor/test/stock"
	"github.com/tailmoor/tailmoor/test/tailnet"
)

// A reader follows docs/start/tutorial.md, with this node's Headscale and image in its commands.
type reader struct {
	*cluster.Cluster
	// name takes the place of each name in the cluster, so that several can follow it at once.
	name, folder string
	headscale    *tailnet.Tailnet
	host         *netns.Namespace
	laptop       *stock.Node
}

func newReader(t *testing.T, name string, options tailnet.Options) *reader {
	t.Helper()
	r := &reader{Cluster: cluster.For(t), name: name, folder: t.TempDir()}
	r.Install(t)
	// All tests share one release, so this is the one object of step 1 that it lacks.
	class := r.Helm(t, "template", r.Chart(), "--show-only", "templates/ingressclass.yaml",
		"--set", "ingressClass.tailnet="+name+",ingressClass.name="+name)
	r.Apply(t, cluster.ControllerNamespace, class)
	options.Addr = netip.MustParseAddr(cluster.NodeAddress)
	r.headscale = tailnet.New(t, options)
	r.host = r.RoutedHost(t).Namespace
	r.laptop = stock.Start(t, r.headscale, r.host, "alice@", "laptop")
	return r
}

// follow runs the commands of some steps, and returns what the last ones printed.
func (r *reader) follow(t *testing.T, steps string) (printed string) {
	t.Helper()
	page, err := manual.Read("../../docs/start/tutorial.md")
	check(t, err)
	here := strings.NewReplacer(
		"headscale apikeys create --expiration 24h", "echo "+r.headscale.APIKey,
		"https://headscale.example.com", r.headscale.URL+" --ca-file "+r.headscale.CAFile,
		"tailnet.example.com", tailnet.BaseDomain,
		"traefik/whoami", "$BACKEND_IMAGE", "--target-port=80", fmt.Sprint("--target-port=", echo.HTTPPort),
		"corp", r.name, "demo", r.name, "--class=tailmoor", "--class="+r.name,
		"{name: names}", "{name: "+r.name+"}", "tailnetgateway/names", "tailnetgateway/"+r.name,
		"tailnetgateway names", "tailnetgateway "+r.name,
		"tailmoor ca", "tailmoor ca --tailnet "+r.name, "tailmoor doctor", "tailmoor doctor --tailnet "+r.name,
		"sudo tailscale set --accept-routes", "", // The laptop does already.
	)
	for _, block := range page.Blocks {
		switch script := here.Replace(block.Text); {
		case block.Language != "sh" || !strings.Contains(steps, block.Section[:1]):
		case strings.Contains(script, "curl "):
			// The laptop hears of a new node a moment after Headscale does.
			cluster.Eventually(t, "the page", func(context.Context) error {
				printed, err = r.onLaptop(r.laptop, script)
				return err
			})
		default:
			printed = r.Shell(t, r.folder, script)
			t.Log(printed)
		}
	}
	return printed
}

func (r *reader) onLaptop(laptop *stock.Node, script string) (string, error) {
	cmd := laptop.Shell(script)
	cmd.Dir = r.folder
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + r.folder}
	printed, err := cmd.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("%w: %s", err, printed)
	}
	return string(printed), err
}

func (r *reader) cleanUp(t *testing.T, devices int) {
	t.Helper()
	r.follow(t, "8")
	if nodes, err := r.headscale.Client.Nodes(t.Context()); err != nil || len(nodes) != devices {
		t.Errorf("want only the laptops in Headscale, got %+v, %v", nodes, err)
	}
	left := r.Kubectl(t, "-n", cluster.ControllerNamespace, "get", "secrets", "-o", "name")
	if strings.Contains(left, r.name+"-ca.") {
		t.Errorf("the root is left among:\n%s", left)
	}
}

func wantPart(t *testing.T, what, got, want string) {
	t.Helper()
	if !strings.Contains(got, want) {
		t.Errorf("%s lacks %q:\n%.3000s", what, want, got)
	}
}

func TestTheTutorialOnAnUntouchedHeadscale(t *testing.T) {
	t.Parallel()
	const host = "hello." + tailnet.BaseDomain
	r := newReader(t, "first", tailnet.Options{FileMode: true})
	started := time.Now()
	wantPart(t, "the page", r.follow(t, "2345"), `"`+host+`"`)
	measured(t, "from init to the page", time.Since(started))
	wantPart(t, "the diagnosis", r.Shell(t, r.folder, "kubectl tailmoor --tailnet first"), "Nothing is broken.")

	stranger := stock.Start(t, r.headscale, r.RoutedHost(t).Namespace, "bob@", "stranger")
	cluster.Eventually(t, "Bob to be refused", func(context.Context) error {
		_, err := r.onLaptop(stranger, "curl -sS -i --cacert ca.crt https://"+host+" | grep '^HTTP/2 403'")
		return err
	})

	wantPart(t, "the page without the root", r.browse(t, "https://"+host), "ERR_CERT_AUTHORITY_INVALID")
	r.trustInChromium(t)
	wantPart(t, "the page in Chromium", r.browse(t, "https://"+host), `"`+host+`"`)
	r.wantOnlyItsDomainsTrusted(t)

	// The browser has only the first root, and the Pod stays.
	pods := func() string { return r.Kubectl(t, "-n", r.name, "get", "pods", "-o", "name") }
	before := pods()
	r.Shell(t, r.folder, `kubectl patch tailnet first --type=merge --patch '{"spec": {"ca": {"generation": 2}}}'
kubectl tailmoor ca --tailnet first > second.crt; ! cmp -s ca.crt second.crt`)
	cluster.Eventually(t, "both roots to work", func(context.Context) error {
		_, err := r.onLaptop(r.laptop, "for root in second ca; do curl -fsS --cacert $root.crt https://"+host+"; done")
		return err
	})
	wantPart(t, "the page after a rotation", r.browse(t, "https://"+host), `"`+host+`"`)
	wantPart(t, "the Pods after a rotation", pods(), before)

	r.cleanUp(t, 2)
}

func TestTheTutorialToItsEnd(t *testing.T) {
	t.Parallel()
	r := newReader(t, "further", tailnet.Options{SplitDNS: map[string][]string{"ts.example.com": {dnsAddress}}})
	wantPart(t, "the page", r.follow(t, "234567"), `"www.further.ts.example.com"`)
	wantPart(t, "the first page", r.follow(t, "5"), `"hello.`+tailnet.BaseDomain+`"`)

	r.Kubectl(t, "-n", r.name, "delete", "service", "hello")
	cluster.Eventually(t, "the doctor to miss the Service", func(context.Context) error {
		said := r.Shell(t, r.folder, `kubectl tailmoor --tailnet further || echo "status $?"`)
		if !strings.Contains(said, "hello") || !strings.HasSuffix(said, "status 1\n") {
			return fmt.Errorf("it says:\n%s", said)
		}
		return nil
	})
	r.cleanUp(t, 1)
}

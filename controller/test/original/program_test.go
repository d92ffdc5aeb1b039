package original_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/test/chart"
	"github.com/tailmoor/tailmoor/controller/test/fixture"
	"github.com/tailmoor/tailmoor/test/apiserver"
)

func (p program) explainsItsCommandLine(t *testing.T) {
	for _, c := range []struct {
		args   string
		status int
		text   string
	}{
		{"version", 0, "v1.2.3\n"},
		{"--version", 0, "v1.2.3\n"},
		{"help", 0, "controller inventory"},
		{"--help", 0, "--agent-image"},
		{"-h", 0, "controller render"},
		{"inventory --help", 0, "--output"},
		{"frobnicate", 2, `no command "frobnicate"`},
		{"--frobnicate", 2, "--frobnicate"},
		{"", 2, "--agent-image is required"},
		{"--agent-image x stray", 2, `"stray"`},
		{"--agent-image x --poll-interval 0s", 2, "--poll-interval"},
		{"--agent-image x --poll-interval soon", 2, "--poll-interval"},
		{"--agent-image x --log-level debug-8", 2, "--log-level"},
		{"--agent-image x --log-format xml", 2, "--log-format"},
		{"--agent-image x --scraper-namespace monitoring --scraper-labels prometheus", 2, "--scraper-labels"},
		{"--agent-image x --scraper-labels app=prometheus", 2, "--scraper-namespace"},
		{"--agent-image x", 1, "no cluster is configured"},
		{"doctor --help", 0, "--tailnet"},
		{"doctor -o xml", 2, "--output"},
		{"doctor", 2, "no cluster is configured"},
		{"inventory -o xml", 2, "--output"},
		{"inventory --force", 2, "--force"},
		{"inventory", 1, "no cluster is configured"},
		{"inventory --kubeconfig absent", 1, "absent"},
	} {
		p.expect(t, c.status, c.text, strings.Fields(c.args)...)
	}
}

// A replica is a running program.
type replica struct {
	cmd     *exec.Cmd
	logFile string
}

func (p program) startReplica(t *testing.T) replica {
	t.Helper()
	account, err := fixture.The.Server.ServiceAccountConfig(fixture.Namespace, chart.Controller)
	if err != nil {
		t.Fatal(err)
	}
	kubeconfig, err := clientcmd.Write(clientcmdapi.Config{
		Clusters: map[string]*clientcmdapi.Cluster{
			"test": {Server: account.Host, CertificateAuthorityData: account.CAData},
		},
		AuthInfos: map[string]*clientcmdapi.AuthInfo{
			"test": {ClientCertificateData: account.CertData, ClientKeyData: account.KeyData},
		},
		Contexts: map[string]*clientcmdapi.Context{"test": {Cluster: "test", AuthInfo: "test"}},
	})
	if err != nil {
		t.Fatal(err)
	}
	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	cmd := p.command("--kubeconfig", writeFile(t, kubeconfig), "--context=test", "--agent-image", fixture.AgentImage,
		"--metrics-address=", "--health-address=", "--poll-interval=1s")
	cmd.Stderr = log
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	return replica{cmd: cmd, logFile: log.Name()}
}

func (r replica) logged(text string) bool {
	log, _ := os.ReadFile(r.logFile)
	return strings.Contains(strings.ToLower(string(log)), text)
}

func (r replica) works() bool { return r.logged("starting workers") }

func (p program) electsOneLeader(t *testing.T) {
	w := fixture.NewWorld(t, fixture.WorldOptions{})
	replicas := []replica{p.startReplica(t), p.startReplica(t)}
	w.Until("both stand for election", func() bool {
		return replicas[0].logged("acquire leader") && replicas[1].logged("acquire leader")
	})
	web := w.Declare(w.Ingress("web"), ingressSpec)
	w.Ready(web)
	if replicas[1].works() {
		slices.Reverse(replicas)
	}
	leader, standby := replicas[0], replicas[1]
	if standby.works() {
		t.Fatal("both replicas are at work")
	}

	w.Must(leader.cmd.Process.Signal(syscall.SIGTERM))
	w.Must(leader.cmd.Wait())
	w.Until("the standby has taken over", standby.works)
	w.Ready(w.Declare(w.Ingress("next"), ingressSpec), web)
	if pods := len(w.Node.Starts(web)); pods != 1 {
		t.Errorf("the first ingress has had %d Pods, want 1", pods)
	}
	if leader.logged("forbidden") || standby.logged("forbidden") {
		t.Error("the chart's RBAC refused a replica something")
	}
}

// diagnosesAsAPlugin runs after the replicas have been killed.
func (p program) diagnosesAsAPlugin(t *testing.T) {
	plugin := program{path: filepath.Join(p.home, "kubectl-tailmoor"), home: p.home}
	if err := os.Symlink(p.path, plugin.path); err != nil {
		t.Fatal(err)
	}
	kubeconfig := "--kubeconfig=" + writeFile(t, fixture.The.Server.Kubeconfig())
	lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: fixture.Namespace, Name: "tailmoor"}}
	renew := func(at time.Time) {
		patch := fmt.Sprintf(`{"spec":{"renewTime":%q}}`, at.UTC().Format(metav1.RFC3339Micro))
		err := fixture.The.Client.Patch(t.Context(), lease, client.RawPatch(types.MergePatchType, []byte(patch)))
		if err != nil {
			t.Fatal(err)
		}
	}
	renew(time.Now())
	plugin.expect(t, 0, "Controller in tailnet-system: ok", kubeconfig)
	plugin.expect(t, 0, `"broken": 0`, "doctor", "-o", "json", kubeconfig)
	plugin.expect(t, 0, "v1.2.3", "version")
	plugin.expect(t, 2, `kubectl tailmoor: there is no Tailnet "absent"`, "--tailnet=absent", kubeconfig)

	renew(time.Now().Add(-time.Hour))
	cmd := plugin.command(kubeconfig)
	output, _ := cmd.Output()
	if cmd.ProcessState.ExitCode() != 1 || !strings.Contains(string(output), "Broken at controller (NoLeader)") {
		t.Errorf("with no controller at work: status %d, and\n%s", cmd.ProcessState.ExitCode(), output)
	}
}

func (p program) takesAnInventory(t *testing.T) {
	server := fixture.The.Server
	args := []string{"inventory", "--kubeconfig", writeFile(t, server.Kubeconfig())}
	p.expect(t, 0, "tailnet.this-is-fine.io", args...)
	p.expect(t, 0, `"objects"`, append(args, "-o", "json")...)

	crds, err := apiserver.CRDs([]string{v1alpha1.KindTailnetGateway})
	if err == nil {
		err = server.InstallCRDs(crds...)
	}
	if err != nil {
		t.Fatal(err)
	}
	p.expect(t, 1, v1alpha1.KindTailnetGateway, args...)
}

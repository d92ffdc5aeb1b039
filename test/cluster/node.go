//go:build e2e

package cluster

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/runtime"
	clientscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
)

// NodeAddress is where Pods and tests reach the node. node.sh has it too.
const NodeAddress = "10.200.0.1"

const podNetwork = "10.244.0.0/24" // node.sh has it too.

// current is the node of this process, set before any test runs.
var current *node

// node is what all tests share.
type node struct {
	run
	process *exec.Cmd
	ended   chan struct{}
	client  client.WithWatch
	install func() error
	// serial numbers namespaces and Tailnets, and networks the routed networks.
	serial, networks atomic.Int32

	mu        sync.Mutex
	oldAgents map[int]string
}

func (r run) startNode() (*node, error) {
	output, err := os.Create(r.path("log", "node.log"))
	if err != nil {
		return nil, err
	}
	defer output.Close()
	n := &node{run: r, process: r.script("run"), ended: make(chan struct{}), oldAgents: map[int]string{}}
	n.install = sync.OnceValue(n.installChart)
	n.process.Stdout = output
	n.process.Stderr = output
	n.process.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setsid: true}
	if err := n.process.Start(); err != nil {
		return nil, err
	}
	go func() {
		defer close(n.ended)
		_ = n.process.Wait() // It never ends well.
	}()
	err = n.awaitReady()
	if err == nil {
		err = n.installGatewayAPI()
	}
	if err == nil {
		err = n.connect()
	}
	if err != nil {
		n.stop()
		return nil, err
	}
	return n, nil
}

// awaitReady needs no deadline: each of the script's waits has one.
func (n *node) awaitReady() error {
	for {
		select {
		case <-n.ended:
			said, _ := os.ReadFile(n.path("log", "node.log"))
			return fmt.Errorf("the node did not start:\n%s", said)
		case <-time.After(pollInterval):
			if _, err := os.Stat(n.path("ready")); err == nil {
				return nil
			}
		}
	}
}

func (n *node) connect() error {
	log.SetLogger(logr.Discard())
	config, err := clientcmd.BuildConfigFromFlags("", n.path("kubeconfig"))
	if err != nil {
		return err
	}
	config.QPS = -1
	scheme := runtime.NewScheme()
	err = errors.Join(clientscheme.AddToScheme(scheme), v1alpha1.AddToScheme(scheme), gatewayv1.Install(scheme))
	if err != nil {
		return err
	}
	n.client, err = client.NewWithWatch(config, client.Options{Scheme: scheme})
	return err
}

func (n *node) stop() {
	_ = n.process.Process.Kill() // It may have ended already.
	<-n.ended
}

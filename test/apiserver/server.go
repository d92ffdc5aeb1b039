package apiserver

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	gwv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
)

// patience bounds each wait for the server. It is long because test machines are often overloaded.
const patience = 3 * time.Minute

// Options says what a server starts with.
type Options struct {
	// Kinds are the kinds whose CRDs are installed from deploy/crds. Nil means all of them, and an
	// empty slice none.
	Kinds []string
}

// Server is a running API server. It is safe for parallel tests.
type Server struct {
	env    *envtest.Environment
	client client.WithWatch

	issuing sync.Mutex // envtest's certificate authority counts serial numbers without a lock
}

// Start returns once the server serves the chosen kinds. That takes seconds, so the tests of a
// package should share one. The caller must Stop it.
func Start(opts Options) (*Server, error) {
	env, err := environment()
	if err != nil {
		return nil, err
	}
	scheme := runtime.NewScheme()
	kinds := runtime.NewSchemeBuilder(clientgoscheme.AddToScheme, apiextensionsv1.AddToScheme, v1alpha1.AddToScheme,
		gwv1.Install)
	if err := kinds.AddToScheme(scheme); err != nil {
		return nil, err
	}
	env.CRDs, err = CRDs(opts.Kinds)
	if err != nil {
		return nil, err
	}
	env.Scheme = scheme

	s := &Server{env: env}
	err = s.launch()
	if err == nil {
		s.client, err = client.NewWithWatch(s.Config(), client.Options{Scheme: scheme})
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("start the test API server: %w", err), s.Stop())
	}
	return s, nil
}

// launching guards the process's GOGC while a server starts.
var launching sync.Mutex

// launch gives the two processes a GOGC with which they spend less of the suite's time on
// collecting. They can only inherit it, and the programs that a test starts later must not.
func (s *Server) launch() error {
	launching.Lock()
	defer launching.Unlock()
	const variable = "GOGC"
	before, wasSet := os.LookupEnv(variable)
	if err := os.Setenv(variable, "400"); err != nil {
		return err
	}
	_, err := s.env.Start()
	if wasSet {
		return errors.Join(err, os.Setenv(variable, before))
	}
	return errors.Join(err, os.Unsetenv(variable))
}

func environment() (*envtest.Environment, error) {
	assets := os.Getenv("KUBEBUILDER_ASSETS")
	if assets == "" {
		return nil, errors.New(
			`KUBEBUILDER_ASSETS is not set: run "make test", or set it to a folder with kube-apiserver and etcd`)
	}
	server := &envtest.APIServer{Path: filepath.Join(assets, "kube-apiserver")}
	etcd := &envtest.Etcd{Path: filepath.Join(assets, "etcd")}
	for _, program := range []string{server.Path, etcd.Path} {
		if _, err := exec.LookPath(program); err != nil {
			return nil, fmt.Errorf("KUBEBUILDER_ASSETS must be a folder with kube-apiserver and etcd: %w", err)
		}
	}
	server.Configure().
		Set("enable-admission-plugins", "OwnerReferencesPermissionEnforcement").
		Set("bind-address", "127.0.0.1").
		// Left alone, it looks for a default route to advertise, and fails on a closed network.
		Set("advertise-address", "127.0.0.1").
		Set("endpoint-reconciler-type", "none").
		Set("service-cluster-ip-range", "10.96.0.0/16").
		// It has few clients, and fairness among them costs CPU.
		Set("enable-priority-and-fairness", "false").
		// Streaming lists need a recent etcd. With them off, clients fall back at once.
		Set("feature-gates", "WatchList=false")
	return &envtest.Environment{
		UseExistingCluster:       new(false),
		ControlPlane:             envtest.ControlPlane{APIServer: server, Etcd: etcd},
		ControlPlaneStartTimeout: patience,
		ControlPlaneStopTimeout:  patience,
		CRDInstallOptions:        envtest.CRDInstallOptions{MaxTime: patience},
	}, nil
}

// Stop ends both processes and removes their files. Close watches first: the server waits for them.
func (s *Server) Stop() error { return s.env.Stop() }

// Config returns a new copy of the admin's configuration.
func (s *Server) Config() *rest.Config { return rest.CopyConfig(s.env.Config) }

// Client returns the admin's uncached client, which knows the built-in kinds, CRDs and our kinds.
func (s *Server) Client() client.WithWatch { return s.client }

// Kubeconfig returns the admin's configuration as a file for kubectl, helm or our own commands.
func (s *Server) Kubeconfig() []byte { return s.env.KubeConfig }

// ServiceAccountConfig returns a configuration that can do only what RBAC grants that
// ServiceAccount. The ServiceAccount itself need not exist.
func (s *Server) ServiceAccountConfig(namespace, name string) (*rest.Config, error) {
	s.issuing.Lock()
	defer s.issuing.Unlock()
	user, err := s.env.AddUser(envtest.User{
		Name:   "system:serviceaccount:" + namespace + ":" + name,
		Groups: []string{"system:serviceaccounts", "system:serviceaccounts:" + namespace},
	}, &rest.Config{QPS: s.env.Config.QPS, Burst: s.env.Config.Burst})
	if err != nil {
		return nil, fmt.Errorf("issue credentials for ServiceAccount %s/%s: %w", namespace, name, err)
	}
	return user.Config(), nil
}

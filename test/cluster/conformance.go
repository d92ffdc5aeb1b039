//go:build e2e

package cluster

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
)

const (
	suiteModule  = gatewayModule + "/conformance"
	suitePackage = "./test/conformance"
	echoPackage  = suiteModule + "/echo-basic"

	// suiteParallel is for tests that mostly wait for a Gateway's Pod. More would only make each start slower.
	suiteParallel = "6"
)

// ConformanceOptions changes what [Cluster.Conformance] does.
type ConformanceOptions struct {
	// Args are flags of package conformance, or of upstream's suite.
	Args []string
	// Folder gets a log of each test, and the state of the cluster at each failure. By default it is
	// among the node's logs.
	Folder string
	// Progress gets a line as each test ends.
	Progress io.Writer
	// Verbose gives Progress all of the suite's output instead.
	Verbose bool
	// WithoutCoreDNS saves loading that image.
	WithoutCoreDNS bool
}

// fetchSuite downloads the suite's modules. It is built only when a test wants it, and then without a network.
func (r run) fetchSuite() error {
	_, err := r.goCommand("list", "-tags=conformance", "-deps", "-test", suitePackage, echoPackage)
	return err
}

// Conformance runs Gateway API's conformance suite on a new [Cluster.GatewayClass], as a member of staff
// with a stock client. The suite's namespaces have fixed names, so only one test of a run may call it.
func (c *Cluster) Conformance(t testing.TB, tn *Tailnet, options ConformanceOptions) {
	t.Helper()
	if options.Folder == "" {
		options.Folder = c.node.path("log", "conformance")
	}
	check(t, os.MkdirAll(options.Folder, 0o755))
	c.cleanup(t, func(context.Context) error {
		_, err := c.TryKubectl("", "delete", "namespaces", "--wait=false", "--ignore-not-found",
			"gateway-conformance-infra", "gateway-conformance-app-backend", "gateway-conformance-web-backend")
		return err
	})
	c.GatewayClass(t, tn)
	program := c.node.path("conformance.test")
	_, err := c.node.goCommand("test", "-c", "-vet=off", "-tags=conformance", "-ldflags=-s -w", "-o", program,
		suitePackage)
	check(t, err)
	c.loadEchoImage(t)
	if !options.WithoutCoreDNS {
		c.loadCoreDNSImage(t)
	}
	laptop := c.Laptop(t, tn, Member)
	c.awaitFeatures(t, tn.Name)

	cmd := laptop.Command(program, slices.Concat([]string{
		"-test.v=test2json", "-test.parallel", suiteParallel, "-gateway-class", tn.Name, "-evidence", options.Folder,
	}, options.Args)...)
	printed, err := cmd.StdoutPipe()
	check(t, err)
	cmd.Stderr = cmd.Stdout
	check(t, cmd.Start())
	log := newSuiteLog(options)
	readErr := log.read(printed)
	if readErr != nil {
		_ = cmd.Process.Kill() // It may have ended already.
	}
	err = errors.Join(readErr, cmd.Wait())
	t.Log(log.totals())
	if err != nil {
		t.Errorf("the suite failed (%v); its logs are in %s\n%s", err, options.Folder, log.failures())
	}
}

// awaitFeatures waits for what the suite reads only once.
func (c *Cluster) awaitFeatures(t testing.TB, name string) {
	t.Helper()
	Eventually(t, "the GatewayClass to be accepted and to list its features", func(ctx context.Context) error {
		var class gatewayv1.GatewayClass
		if err := c.Client.Get(ctx, client.ObjectKey{Name: name}, &class); err != nil {
			return err
		}
		accepted := meta.IsStatusConditionTrue(class.Status.Conditions,
			string(gatewayv1.GatewayClassConditionStatusAccepted))
		if !accepted || len(class.Status.SupportedFeatures) == 0 {
			return fmt.Errorf("its status is %+v", class.Status)
		}
		return nil
	})
}

//go:build conformance

package conformance_test

import (
	"flag"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"sigs.k8s.io/gateway-api/conformance"
	confv1 "sigs.k8s.io/gateway-api/conformance/apis/v1"
	"sigs.k8s.io/gateway-api/conformance/tests"
	"sigs.k8s.io/gateway-api/conformance/utils/config"
	"sigs.k8s.io/gateway-api/conformance/utils/suite"
	"sigs.k8s.io/yaml"

	"github.com/tailmoor/tailmoor/test/netns"
)

// Upstream's flags work too, such as -debug, -fail-fast and -skip-tests.
var (
	pattern  = flag.String("run", "", "run only the tests whose names match this `regexp`")
	base     = flag.String("base", "", "start only these base Gateways and Deployments, with one Pod each: `a,b`")
	patience = flag.Duration("patience", 0, "after the set-up, wait this long for each status or answer")
	evidence = flag.String("evidence", "", "the `folder` for the state of the cluster at each failure")
)

// pollInterval is longer than upstream's, because most polls list every Pod, on the cores that the Pods need.
const pollInterval = 300 * time.Millisecond

const home = "https://github.com/tailmoor/tailmoor"

func TestSuite(t *testing.T) {
	if !netns.Inside() || *evidence == "" {
		t.Fatal("this is only for the disposable node: use make conformance")
	}
	chosen := choose(t)
	options := conformance.DefaultOptions(t)
	options.CleanupBaseResources = false // Package cluster looks at them after a failure, and then removes them.
	options.TimeoutConfig.DefaultPollInterval = pollInterval
	options.Implementation = confv1.Implementation{
		Organization: "tailmoor",
		Project:      "tailmoor",
		URL:          home,
		Version:      options.Implementation.Version,
		Contact:      []string{home + "/issues"},
	}
	options.ConformanceProfiles = []suite.ConformanceProfileName{
		suite.GatewayHTTPConformanceProfileName,
		suite.GatewayGRPCConformanceProfileName,
		suite.GatewayTLSConformanceProfileName,
		suite.GatewayTCPConformanceProfileName,
		suite.GatewayUDPConformanceProfileName,
	}
	if *base != "" {
		options.BaseManifests = smallBaseFile
		options.ManifestFS = []fs.FS{&conformance.Manifests, smallBase(t, strings.Split(*base, ","))}
	}
	upstream, err := suite.NewConformanceTestSuite(options)
	check(t, err)

	ready := false
	t.Cleanup(func() {
		if !ready {
			saveState(t, "Setup")
		}
	})
	upstream.Setup(t, chosen)
	ready = true

	if *patience != 0 {
		setWaits(&upstream.TimeoutConfig, *patience)
	}
	// The parallel tests end only after this function has returned.
	t.Cleanup(func() { writeReport(t, upstream, options.ReportOutputPath) })
	check(t, upstream.Run(t, chosen))
}

// choose returns the tests to run. Each saves the state if it fails, before its objects are deleted.
func choose(t *testing.T) []suite.ConformanceTest {
	t.Helper()
	wanted, err := regexp.Compile(*pattern)
	check(t, err)
	chosen := slices.DeleteFunc(slices.Clone(tests.ConformanceTests), func(test suite.ConformanceTest) bool {
		return !wanted.MatchString(test.ShortName)
	})
	if len(chosen) == 0 {
		t.Fatalf("no test's name matches %q", *pattern)
	}
	for i, test := range chosen {
		chosen[i].Test = func(t *testing.T, upstream *suite.ConformanceTestSuite) {
			t.Cleanup(func() {
				if t.Failed() {
					saveState(t, test.ShortName)
				}
			})
			test.Test(t, upstream)
		}
	}
	return chosen
}

func setWaits(timeouts *config.TimeoutConfig, limit time.Duration) {
	for _, wait := range []*time.Duration{
		&timeouts.GatewayMustHaveAddress, &timeouts.GatewayMustHaveCondition,
		&timeouts.GatewayStatusMustHaveListeners, &timeouts.GatewayListenersMustHaveConditions,
		&timeouts.ListenerSetMustHaveCondition, &timeouts.ListenerSetListenersMustHaveConditions,
		&timeouts.GWCMustBeAccepted, &timeouts.HTTPRouteMustNotHaveParents, &timeouts.HTTPRouteMustHaveCondition,
		&timeouts.TLSRouteMustHaveCondition, &timeouts.TCPRouteMustHaveCondition, &timeouts.UDPRouteMustHaveCondition,
		&timeouts.RouteMustHaveParents, &timeouts.MaxTimeToConsistency, &timeouts.NamespacesMustBeReady,
		&timeouts.LatestObservedGenerationSet, &timeouts.DefaultTestTimeout,
	} {
		*wait = limit
	}
}

// writeReport keeps the report of a narrowed or altered run apart, since it would look like a whole one.
func writeReport(t *testing.T, upstream *suite.ConformanceTestSuite, path string) {
	t.Helper()
	if path == "" || *pattern != "" || *base != "" || *patience != 0 {
		path = filepath.Join(*evidence, "partial.yaml")
	}
	report, err := upstream.Report()
	check(t, err)
	text, err := yaml.Marshal(report)
	check(t, err)
	check(t, os.WriteFile(path, text, 0o644))
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

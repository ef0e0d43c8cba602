// Package conformance runs the upstream Gateway API suite against a tenant of the lab. `e2e/lab conformance` starts it.
package conformance

import (
	"flag"
	"os"
	"slices"
	"testing"
	"time"

	upstream "sigs.k8s.io/gateway-api/conformance"
	"sigs.k8s.io/gateway-api/conformance/tests"
	"sigs.k8s.io/gateway-api/conformance/utils/suite"
	"sigs.k8s.io/gateway-api/pkg/features"
	"sigs.k8s.io/yaml"
)

// The tests of the five Gateway profiles in the pinned release.
const expectedTests = 147

// These tests let every Gateway of the suite use a Secret that other tests expect to be refused, so they run alone.
var grantTheSharedSecret = []string{
	"GatewaySecretReferenceGrantAllInNamespace",
	"GatewaySecretReferenceGrantSpecific",
	"ListenerSetReferenceGrant",
}

func TestConformance(t *testing.T) {
	chosen := choose(t, flag.Args())
	options := upstream.DefaultOptions(t)
	options.ConformanceProfiles = []suite.ConformanceProfileName{
		suite.GatewayHTTPConformanceProfileName,
		suite.GatewayGRPCConformanceProfileName,
		suite.GatewayTLSConformanceProfileName,
		suite.GatewayTCPConformanceProfileName,
		suite.GatewayUDPConformanceProfileName,
	}
	// The defaults allow minutes for a cloud's load balancer. Shorter ones only make a failure show sooner.
	timeouts := &options.TimeoutConfig
	timeouts.GatewayMustHaveAddress = time.Minute
	timeouts.GatewayMustHaveCondition = time.Minute
	timeouts.ListenerSetMustHaveCondition = time.Minute
	timeouts.GWCMustBeAccepted = time.Minute
	timeouts.NamespacesMustBeReady = 2 * time.Minute
	// A test waits for its namespaces to go, and those queue behind the ones that the traffic suite deletes meanwhile.
	timeouts.DeleteTimeout = 5 * time.Minute

	runner, err := suite.NewConformanceTestSuite(options)
	if err != nil {
		t.Fatalf("cannot start the suite: %v", err)
	}
	runner.Setup(t, chosen)

	var outcomes outcomes
	// Run returns before the parallel tests have begun, and takes them for passed. The group waits for them.
	t.Run("tests", func(t *testing.T) {
		if err := runner.Run(t, outcomes.observe(chosen)); err != nil {
			t.Fatal(err)
		}
	})
	outcomes.requirePassed(t, chosen, runner.SupportedFeatures)

	// For the same reason, the report is true only of a run in which everything passed.
	if !t.Failed() && len(chosen) == expectedTests {
		writeReport(t, runner, options.ReportOutputPath)
	}
}

// choose returns the named tests, or with no names all that need no mesh.
func choose(t *testing.T, names []string) []suite.ConformanceTest {
	all := slices.DeleteFunc(slices.Clone(tests.ConformanceTests), func(test suite.ConformanceTest) bool {
		return slices.Contains(test.Features, features.SupportMesh)
	})
	if len(all) != expectedTests {
		t.Fatalf("the suite has %d Gateway tests, and %d are expected", len(all), expectedTests)
	}
	for i, test := range all {
		all[i].Parallel = test.Parallel && !slices.Contains(grantTheSharedSecret, test.ShortName)
	}
	if len(names) == 0 {
		return all
	}
	for _, name := range names {
		if !slices.ContainsFunc(all, func(test suite.ConformanceTest) bool { return test.ShortName == name }) {
			t.Fatalf("the suite has no test %q: give its ShortName, such as HTTPRouteSimpleSameNamespace", name)
		}
	}
	return slices.DeleteFunc(all, func(test suite.ConformanceTest) bool { return !slices.Contains(names, test.ShortName) })
}

func writeReport(t *testing.T, runner *suite.ConformanceTestSuite, path string) {
	report, err := runner.Report()
	if err != nil {
		t.Fatalf("cannot make the report: %v", err)
	}
	if err := report.Implementation.Validate(); err != nil {
		t.Fatalf("the report does not describe the implementation: %v", err)
	}
	text, err := yaml.Marshal(report)
	if err == nil {
		err = os.WriteFile(path, text, 0o644)
	}
	if err != nil {
		t.Fatalf("cannot write the report: %v", err)
	}
}

package conformance

import (
	"fmt"
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/gateway-api/conformance/utils/suite"
)

// outcomes tells which tests ran to their end. Go counts a skipped test as a success, and we do not.
// It prints a line for each on standard error, while the suite's own log goes to standard output.
type outcomes struct{ byTest sync.Map }

const passed = "ok"

// observe returns the same tests, each of which also records how it ended.
func (o *outcomes) observe(tests []suite.ConformanceTest) []suite.ConformanceTest {
	observed := slices.Clone(tests)
	for i, test := range tests {
		observed[i].Test = func(t *testing.T, runner *suite.ConformanceTestSuite) {
			start := time.Now()
			// A cleanup runs after the test's parallel subtests.
			t.Cleanup(func() { o.record(t, test.ShortName, time.Since(start)) })
			test.Test(t, runner)
		}
	}
	return observed
}

func (o *outcomes) record(t *testing.T, name string, took time.Duration) {
	outcome := passed
	if t.Failed() {
		outcome = "FAIL"
	} else if t.Skipped() {
		outcome = "SKIP"
	}
	o.byTest.Store(name, outcome)
	fmt.Fprintf(os.Stderr, "%-4s %5.1fs %s\n", outcome, took.Seconds(), name)
}

func (o *outcomes) requirePassed(t *testing.T, tests []suite.ConformanceTest, supported suite.FeaturesSet) {
	count := 0
	for _, test := range tests {
		outcome, ran := o.byTest.Load(test.ShortName)
		switch missing := sets.New(test.Features...).Difference(supported); {
		case outcome == passed:
			count++
		case missing.Len() > 0:
			fmt.Fprintf(os.Stderr, "SKIP        %s: the GatewayClass lacks %v\n", test.ShortName, sets.List(missing))
		case !ran:
			fmt.Fprintf(os.Stderr, "FAIL        %s: its manifests were not applied\n", test.ShortName)
		}
	}
	fmt.Fprintf(os.Stderr, "%d of %d tests passed\n", count, len(tests))
	if count < len(tests) {
		t.Fail()
	}
}

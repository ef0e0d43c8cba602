package conformance

import (
	"fmt"
	"os"
	"testing"
)

// From outside the lab, the suite would use the caller's cluster, and dial through the machine's default route.
func TestMain(m *testing.M) {
	if !onLabClient() {
		fmt.Fprintln(os.Stderr, "not inside the lab: run the suite with `e2e/lab conformance`")
		os.Exit(1)
	}
	os.Exit(m.Run())
}

// Both paths under /run exist only in the lab's mount namespace.
func onLabClient() bool {
	if _, err := os.Stat("/run/fairlead/inside"); err != nil {
		return false
	}
	client, err := os.Stat("/run/netns/client")
	if err != nil {
		return false
	}
	own, err := os.Stat("/proc/self/ns/net")
	return err == nil && os.SameFile(own, client)
}

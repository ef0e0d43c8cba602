// Runs cert-manager's HTTP-01 solver, with the flags that its controller gives a solver's pod.
package main

import (
	"flag"

	"github.com/cert-manager/cert-manager/pkg/issuer/acme/http/solver"
	"k8s.io/klog/v2"
)

func main() {
	var server solver.HTTP01Solver
	flag.IntVar(&server.ListenPort, "listen-port", 8089, "the port to listen on")
	flag.StringVar(&server.Domain, "domain", "", "the name that is being validated")
	flag.StringVar(&server.Token, "token", "", "the challenge's token")
	flag.StringVar(&server.Key, "key", "", "the answer to the challenge")
	flag.Parse()
	klog.Fatal(server.Listen(klog.Background()))
}

// Runs cert-manager's controllers, unmodified. Its Go module has them, but not the program that starts them.
package main

import (
	"context"
	"flag"
	"time"

	"github.com/cert-manager/cert-manager/pkg/controller"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/klog/v2"

	// Each of these registers a controller or a type of issuer.
	_ "github.com/cert-manager/cert-manager/pkg/controller/acmechallenges"
	_ "github.com/cert-manager/cert-manager/pkg/controller/acmeorders"
	gateways "github.com/cert-manager/cert-manager/pkg/controller/certificate-shim/gateways"
	_ "github.com/cert-manager/cert-manager/pkg/controller/certificate-shim/ingresses"
	_ "github.com/cert-manager/cert-manager/pkg/controller/certificaterequests/acme"
	_ "github.com/cert-manager/cert-manager/pkg/controller/certificaterequests/approver"
	_ "github.com/cert-manager/cert-manager/pkg/controller/certificaterequests/ca"
	_ "github.com/cert-manager/cert-manager/pkg/controller/certificaterequests/selfsigned"
	_ "github.com/cert-manager/cert-manager/pkg/controller/certificates/issuing"
	_ "github.com/cert-manager/cert-manager/pkg/controller/certificates/keymanager"
	_ "github.com/cert-manager/cert-manager/pkg/controller/certificates/readiness"
	_ "github.com/cert-manager/cert-manager/pkg/controller/certificates/requestmanager"
	_ "github.com/cert-manager/cert-manager/pkg/controller/certificates/revisionmanager"
	_ "github.com/cert-manager/cert-manager/pkg/controller/certificates/trigger"
	_ "github.com/cert-manager/cert-manager/pkg/controller/clusterissuers"
	_ "github.com/cert-manager/cert-manager/pkg/controller/issuers"
	_ "github.com/cert-manager/cert-manager/pkg/issuer/acme"
	_ "github.com/cert-manager/cert-manager/pkg/issuer/ca"
	_ "github.com/cert-manager/cert-manager/pkg/issuer/selfsigned"
)

const workers = 5

func main() {
	options := parseOptions()
	ctx := klog.NewContext(context.Background(), klog.Background())
	factory, err := controller.NewContextFactory(ctx, options)
	check(err)
	shared, err := factory.Build()
	check(err)

	for name, construct := range controller.Known() {
		if name == gateways.ControllerName && !options.EnableGatewayAPI {
			continue
		}
		constructed, err := construct(factory)
		check(err)
		go func() { check(constructed.Run(workers, ctx)) }()
	}
	// A factory starts only the informers that the controllers have asked it for by now.
	shared.SharedInformerFactory.Start(ctx.Done())
	shared.KubeSharedInformerFactory.Start(ctx.Done())
	shared.HTTP01ResourceMetadataInformersFactory.Start(ctx.Done())
	shared.GWShared.Start(ctx.Done())
	select {}
}

// cert-manager's defaults, except that a failed check of a challenge is repeated sooner.
func parseOptions() controller.ContextOptions {
	var options controller.ContextOptions
	flag.StringVar(&options.Kubeconfig, "kubeconfig", "", "the cluster's kubeconfig")
	flag.StringVar(&options.HTTP01SolverImage, "solver-image", "", "the image of the HTTP-01 solver")
	flag.BoolVar(&options.EnableGatewayAPI, "enable-gateway-api", false, "serve Gateways, and solve by HTTPRoute")
	nameserver := flag.String("nameserver", "", "the DNS server for checking challenges, as ADDRESS:PORT")
	flag.Parse()

	options.HTTP01SolverNameservers = []string{*nameserver}
	options.DNS01Nameservers = []string{*nameserver}
	options.DNS01CheckRetryPeriod = time.Second
	options.ClusterResourceNamespace = "cert-manager"
	options.DefaultIssuerKind = "Issuer"
	options.DefaultIssuerGroup = "cert-manager.io"
	options.ACMEHTTP01SolverRunAsNonRoot = true
	options.HTTP01SolverResourceRequestCPU = resource.MustParse("10m")
	options.HTTP01SolverResourceLimitsCPU = resource.MustParse("100m")
	options.HTTP01SolverResourceRequestMemory = resource.MustParse("64Mi")
	options.HTTP01SolverResourceLimitsMemory = resource.MustParse("64Mi")
	options.MaxConcurrentChallenges = 60
	options.CopiedAnnotationPrefixes = []string{"*", "-kubectl.kubernetes.io/"}
	options.CertificateRequestMinimumBackoffDuration = time.Hour
	options.CertificateRequestMaximumBackoffDuration = 32 * time.Hour
	return options
}

func check(err error) {
	if err != nil {
		klog.Fatal(err)
	}
}

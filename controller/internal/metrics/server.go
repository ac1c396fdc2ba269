package metrics

import (
	"crypto/tls"
	"net/http"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
)

// ServerOptions has a manager serve the recorder over HTTPS, to those whom the API server
// allows. certDir holds tls.crt and tls.key; without it, the certificate is self-signed.
func ServerOptions(address, certDir string, recorder *Recorder, log logr.Logger) metricsserver.Options {
	// The manager's own registry is global, and has many series that the manual does not promise.
	registry := prometheus.NewRegistry()
	registry.MustRegister(recorder, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return metricsserver.Options{
		BindAddress:   address,
		SecureServing: true,
		TLSOpts: []func(*tls.Config){func(config *tls.Config) {
			config.NextProtos = nil // With HTTP/2, one connection could queue any number of token reviews.
			if certDir != "" {
				config.GetCertificate = (&mountedCertificate{dir: certDir, log: log}).get
			}
		}},
		FilterProvider: func(config *rest.Config, client *http.Client) (metricsserver.Filter, error) {
			api, err := kubernetes.NewForConfigAndClient(config, client)
			mux := http.NewServeMux()
			mux.Handle("GET "+metricsPath, &guard{api, log, promhttp.HandlerFor(registry, promhttp.HandlerOpts{}), make(chan struct{}, maxReviews)})
			return func(logr.Logger, http.Handler) (http.Handler, error) { return mux, nil }, err
		},
	}
}

// Package app wires the controller's parts together.
package app

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/internal/cluster"
	"bootlace/controller/internal/metrics"
	"bootlace/controller/options"
	"bootlace/controller/process"
)

// Run runs the controller until ctx ends, or the lease is lost.
func Run(ctx context.Context, config *rest.Config, opts options.Options, log logr.Logger) error {
	config = rest.CopyConfig(config)
	// The API server's own fairness rules set the pace.
	config.QPS = -1
	// The controller runs on a host too, and the daemons judge its deadlines by the API server's clock.
	clock := &process.Clock{}
	config.Wrap(clock.Listen)

	scheme := runtime.NewScheme()
	if err := errors.Join(corev1.AddToScheme(scheme), v1alpha1.AddToScheme(scheme)); err != nil {
		return fmt.Errorf("registering the API: %w", err)
	}
	var recorder *metrics.Recorder
	metricsServer := metricsserver.Options{BindAddress: "0"}
	if opts.MetricsBindAddress != "" {
		recorder = metrics.NewRecorder()
		metricsServer = metrics.ServerOptions(opts.MetricsBindAddress, opts.MetricsCertDir, recorder, log.WithName("metrics"))
	}
	mgr, err := manager.New(config, manager.Options{
		Scheme:                        scheme,
		Logger:                        withoutLeaseLost(log),
		BaseContext:                   func() context.Context { return logr.NewContext(context.WithoutCancel(ctx), log) },
		Metrics:                       metricsServer,
		HealthProbeBindAddress:        opts.HealthProbeBindAddress,
		PprofBindAddress:              opts.PprofAddress,
		LeaderElection:                opts.LeaderElect,
		LeaderElectionID:              options.LeaseName,
		LeaderElectionNamespace:       opts.Namespace,
		LeaderElectionReleaseOnCancel: true,
	})
	if err != nil {
		return fmt.Errorf("setting up: %w", err)
	}
	// A standby is as ready as the leader, or a rolling update would never finish.
	if err := errors.Join(mgr.AddHealthzCheck("ping", healthz.Ping), mgr.AddReadyzCheck("ping", healthz.Ping)); err != nil {
		return fmt.Errorf("setting up the probes: %w", err)
	}
	clientset, err := kubernetes.NewForConfigAndClient(config, mgr.GetHTTPClient())
	if err != nil {
		return fmt.Errorf("setting up: %w", err)
	}
	if opts.ServiceAccount != "" {
		if err := cluster.CheckIdentity(ctx, clientset.AuthenticationV1().SelfSubjectReviews(), opts.Namespace, opts.ServiceAccount); err != nil && ctx.Err() == nil {
			return err
		}
	}
	if err := cluster.CheckCRDs(ctx, clientset.Discovery().RESTClient()); err != nil && ctx.Err() == nil {
		return err
	}
	if err := addLeaderWork(mgr, clientset, clock, recorder, opts, log); err != nil {
		return fmt.Errorf("setting up: %w", err)
	}
	log.Info("Starting", "namespace", opts.Namespace, "pullSecretNamespaces", strings.Join(opts.PullSecretNamespaces, ","))
	return mgr.Start(ctx)
}

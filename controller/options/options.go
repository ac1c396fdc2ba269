// Package options holds the controller's flags. It is outside internal/ so that
// tests can parse what the chart renders.
package options

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/intstr"

	"bootlace/controller/api/cabundle"
	"bootlace/controller/api/proxy"
	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/process"
)

// LeaseName is that of the controller's Lease, in its namespace.
const LeaseName = "bootlace-controller"

const (
	// maxVerbosity stays below the level at which client-go logs whole Secrets.
	maxVerbosity = 6
	// maxNamespaces of the longest names still fit into one argument, which Linux limits to 128 KiB.
	maxNamespaces = 2000
)

// Mirror is asked in place of Source when tags are resolved. Each is a host, or a host
// and the start of a repository's path.
type Mirror struct{ Source, Mirror string }

// Options is the controller's configuration.
type Options struct {
	Kubeconfig             string
	Namespace              string
	ServiceAccount         string
	DaemonNamespace        string
	DaemonServiceAccount   string
	PullSecretNamespaces   []string
	HookNamespaces         []string
	ImagePullSecrets       []string
	ProxySecret            string
	GlobalPullSecret       v1alpha1.SecretReference
	AdditionalPullSecret   v1alpha1.SecretReference
	TrustedCAConfigMap     string
	TrustedCAKey           string
	InjectedCAConfigMap    string
	TrustedRoot            string
	Verifier               string
	NotificationSecret     v1alpha1.SecretReference
	NotificationEvents     []v1alpha1.Occasion
	Notifier               string
	LeaderElect            bool
	HealthProbeBindAddress string
	MetricsBindAddress     string
	MetricsCertDir         string
	PprofAddress           string
	TagResolutionInterval  time.Duration
	AllowInsecureRegistry  bool
	InsecureRegistries     []string
	RegistryMirrors        []Mirror
	ReleaseTimeout         time.Duration
	MaxUnavailable         *intstr.IntOrString
	NodeName               string
	Verbosity              int
	// EnvironmentProxy is no flag: the program fills it in from its environment.
	EnvironmentProxy proxy.Settings
}

// Parse reads the arguments that follow the program's name. On -h it writes the
// usage to output and returns flag.ErrHelp.
func Parse(args []string, output io.Writer) (Options, error) {
	var o Options
	flags := o.flagSet()
	flags.SetOutput(output)
	if err := flags.Parse(args); err != nil {
		return Options{}, err
	}
	if flags.NArg() > 0 {
		return Options{}, fmt.Errorf("unexpected argument %q: flags have the form --name=value", flags.Arg(0))
	}
	o.DaemonNamespace = cmp.Or(o.DaemonNamespace, o.Namespace)
	o.PullSecretNamespaces = slices.Compact(slices.Sorted(slices.Values(append(o.PullSecretNamespaces, o.Namespace))))
	slices.Sort(o.HookNamespaces)
	if o.NotificationEvents == nil {
		o.NotificationEvents = v1alpha1.Occasions
	}
	if err := o.validate(); err != nil {
		return Options{}, err
	}
	return o, nil
}

func (o *Options) flagSet() *flag.FlagSet {
	flags := flag.NewFlagSet("controller", flag.ContinueOnError)
	flags.StringVar(&o.Kubeconfig, "kubeconfig", "", "path of a kubeconfig; unset, the pod's ServiceAccount is used")
	flags.StringVar(&o.Namespace, "namespace", "", "the controller's own namespace (required)")
	flags.StringVar(&o.ServiceAccount, "service-account", "", "the controller's ServiceAccount, as the admission policies name it; under any other it refuses to start")
	flags.StringVar(&o.DaemonNamespace, "daemon-namespace", "", "the daemon's namespace; unset, the controller's own")
	flags.StringVar(&o.DaemonServiceAccount, "daemon-service-account", "", "the daemon's ServiceAccount, which owns what the daemons mount (required)")
	flags.Func("pull-secret-namespaces", "comma-separated `namespaces` whose Secrets pools may use, beside the controller's own", listFlag(&o.PullSecretNamespaces, CheckNamespace))
	flags.Func("hook-namespaces", "comma-separated `namespaces` whose CronJobs pools may use as hooks", listFlag(&o.HookNamespaces, CheckNamespace))
	flags.Func("image-pull-secrets", "comma-separated `Secrets`, in the controller's namespace, that pull Bootlace's own image", listFlag(&o.ImagePullSecrets, checkSecretName))
	flags.StringVar(&o.ProxySecret, "proxy-secret", "", "Secret, in the controller's namespace, with HTTP_PROXY, HTTPS_PROXY and NO_PROXY")
	flags.Func("global-pull-secret", "`namespace/name` of the platform's credentials for kubelets", secretFlag(&o.GlobalPullSecret))
	flags.Func("additional-pull-secret", "`namespace/name` of further credentials for kubelets, which lose a conflict", secretFlag(&o.AdditionalPullSecret))
	flags.StringVar(&o.TrustedCAConfigMap, "trusted-ca-configmap", "", "ConfigMap, in the controller's namespace, with CA certificates for registries")
	flags.StringVar(&o.TrustedCAKey, "trusted-ca-key", "ca-bundle.crt", "key of the certificates in that ConfigMap")
	flags.StringVar(&o.InjectedCAConfigMap, "injected-ca-configmap", "", "ConfigMap, in the controller's namespace, that OpenShift may fill with CA certificates; --trusted-ca-configmap wins")
	flags.StringVar(&o.TrustedRoot, "sigstore-trusted-root", "", "`file` with a trust root for keyless signatures, in place of Sigstore's public one")
	flags.StringVar(&o.Verifier, "verifier", "/verifier", "`path` of the program that verifies signatures")
	flags.Func("notification-secret", "`namespace/name` of a Secret with the URLs that notifications go to", secretFlag(&o.NotificationSecret))
	flags.Func("notification-events", "comma-separated `events` that are worth a notification; unset, all", o.addNotificationEvents)
	flags.StringVar(&o.Notifier, "notifier", "/notifier", "`path` of the program that sends notifications")
	flags.BoolVar(&o.LeaderElect, "leader-elect", false, "act only while holding the lease, so that several replicas can run")
	flags.StringVar(&o.HealthProbeBindAddress, "health-probe-bind-address", ":8081", "address of /healthz and /readyz; 0 turns them off")
	flags.Func("metrics-bind-address", "`[host]:port` of /metrics, over HTTPS and for authorized tokens; unset or 0, there are none", o.setMetricsAddress)
	flags.StringVar(&o.MetricsCertDir, "metrics-cert-dir", "", "folder with tls.crt and tls.key for /metrics; unset, the certificate is self-signed")
	flags.Func("pprof-port", "`port` of Go's profiler, on loopback alone; unset, there is none", o.setPprofPort)
	flags.DurationVar(&o.TagResolutionInterval, "tag-resolution-interval", 5*time.Minute, "how often each pool's tag is checked for a new digest")
	flags.BoolVar(&o.AllowInsecureRegistry, "allow-insecure-registry", false, "resolve tags over plain HTTP or unverified TLS, for every registry")
	flags.Func("insecure-registries", "comma-separated `host[:port]` names whose tags may be resolved over plain HTTP or unverified TLS", listFlag(&o.InsecureRegistries, checkHost))
	flags.Func("registry-mirror", "`SOURCE=MIRROR`, each a host or host/path: where else to resolve tags; may be repeated", o.addMirror)
	flags.DurationVar(&o.ReleaseTimeout, "release-timeout", 2*time.Minute, "how long a pool waits for a leaving node's daemon to clean its host")
	flags.Func("max-unavailable", "nodes of all pools that may be out of service at once: a number, or a percentage", o.setMaxUnavailable)
	flags.StringVar(&o.NodeName, "node-name", "", "the Node that this process runs on, which is updated last while it leads")
	flags.IntVar(&o.Verbosity, "v", 0, fmt.Sprintf("log verbosity, from 0 to %d", maxVerbosity))
	return flags
}

func (o *Options) validate() error {
	if err := CheckNamespace(o.Namespace); err != nil {
		return fmt.Errorf("--namespace: %w", err)
	}
	if err := CheckNamespace(o.DaemonNamespace); err != nil {
		return fmt.Errorf("--daemon-namespace: %w", err)
	}
	if err := checkSecretName(o.ProxySecret); o.ProxySecret != "" && err != nil {
		return fmt.Errorf("--proxy-secret: %w", err)
	}
	switch {
	case strings.TrimSpace(o.DaemonServiceAccount) == "":
		return errors.New("--daemon-service-account is required")
	case o.TrustedCAConfigMap == cabundle.ConfigMapName:
		return fmt.Errorf("--trusted-ca-configmap cannot be %s, which the controller writes itself", cabundle.ConfigMapName)
	case o.InjectedCAConfigMap == cabundle.ConfigMapName:
		return fmt.Errorf("--injected-ca-configmap cannot be %s, which the controller writes itself", cabundle.ConfigMapName)
	case o.Verbosity < 0 || o.Verbosity > maxVerbosity:
		return fmt.Errorf("--v is %d, and must be from 0 to %d", o.Verbosity, maxVerbosity)
	case len(o.PullSecretNamespaces)-1 > maxNamespaces:
		return fmt.Errorf("--pull-secret-namespaces has %d namespaces beside the controller's own, and the limit is %d", len(o.PullSecretNamespaces)-1, maxNamespaces)
	case len(o.HookNamespaces) > maxNamespaces:
		return fmt.Errorf("--hook-namespaces has %d namespaces, and the limit is %d", len(o.HookNamespaces), maxNamespaces)
	}
	return errors.Join(
		process.CheckInterval("--tag-resolution-interval", o.TagResolutionInterval), process.CheckInterval("--release-timeout", o.ReleaseTimeout),
		o.checkAllowed("--global-pull-secret", o.GlobalPullSecret), o.checkAllowed("--additional-pull-secret", o.AdditionalPullSecret),
		o.checkAllowed("--notification-secret", o.NotificationSecret))
}

func (o *Options) checkAllowed(flagName string, ref v1alpha1.SecretReference) error {
	if ref.Name != "" && !slices.Contains(o.PullSecretNamespaces, ref.Namespace) {
		return fmt.Errorf("%s: namespace %q is not in --pull-secret-namespaces", flagName, ref.Namespace)
	}
	return nil
}

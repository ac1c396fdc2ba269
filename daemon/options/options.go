// Package options holds the daemon's flags.
package options

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"io"
	"net/url"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"

	"bootlace/controller/process"
)

var serviceName = regexp.MustCompile(`^[-\w:.@\\]+\.service$`)

// Options is the daemon's configuration.
type Options struct {
	Kubeconfig        string
	APIServer         string
	APIServerName     string
	NodeName          string
	PodUID            string
	HostRoot          string
	KubeletDir        string
	KubeletUnit       string
	BootcPollInterval time.Duration
	Verbosity         int
}

// Parse reads the arguments that follow the program's name. On -h it writes the
// usage to output and returns flag.ErrHelp.
func Parse(args []string, output io.Writer) (Options, error) {
	var o Options
	flags := flag.NewFlagSet("daemon", flag.ContinueOnError)
	flags.SetOutput(output)
	flags.StringVar(&o.Kubeconfig, "kubeconfig", "", "path of a kubeconfig; unset, the pod's ServiceAccount is used")
	flags.StringVar(&o.APIServer, "api-server", "", "https://HOST[:PORT] of the API server; unset, the address of its Service is used")
	flags.StringVar(&o.APIServerName, "api-server-name", "", "the name that the API server's certificate must have; unset, the host in its address")
	flags.StringVar(&o.NodeName, "node-name", "", "name of this host's Node (required)")
	flags.StringVar(&o.PodUID, "pod-uid", "", "UID of the daemon's pod, whose folder proves --kubelet-dir to be the kubelet's; unset, that is not checked")
	flags.StringVar(&o.HostRoot, "host-root", "/host", "folder below which the host's paths are mounted")
	flags.StringVar(&o.KubeletDir, "kubelet-dir", "", "the kubelet's root folder, as the host names it; unless it is mounted below --host-root, credentials are only withdrawn from it")
	flags.StringVar(&o.KubeletUnit, "kubelet-unit", "kubelet.service", "the kubelet's systemd service")
	flags.DurationVar(&o.BootcPollInterval, "bootc-poll-interval", 5*time.Minute, "how often the host is checked for changes that others made")
	flags.IntVar(&o.Verbosity, "v", 0, "log verbosity")
	if err := flags.Parse(args); err != nil {
		return Options{}, err
	}
	if flags.NArg() > 0 {
		return Options{}, fmt.Errorf("unexpected argument %q: flags have the form --name=value", flags.Arg(0))
	}
	if err := o.validate(); err != nil {
		return Options{}, err
	}
	return o, nil
}

func (o *Options) validate() error {
	if o.NodeName == "" {
		return errors.New("--node-name is required")
	}
	if faults := validation.IsDNS1123Subdomain(o.NodeName); len(faults) > 0 {
		return fmt.Errorf("--node-name %q is not a Node's name: %s", o.NodeName, strings.Join(faults, "; "))
	}
	switch {
	case o.APIServer != "" && !isServer(o.APIServer):
		return errors.New("--api-server must have the form https://HOST[:PORT]") // It may hold a password.
	case !filepath.IsAbs(o.HostRoot):
		return fmt.Errorf("--host-root %q must be an absolute path", o.HostRoot)
	case filepath.Clean(o.HostRoot) == "/":
		return errors.New("--host-root must not be /: the daemon acts only on a host that is mounted for it")
	case o.KubeletDir != "" && (!filepath.IsAbs(o.KubeletDir) || filepath.Clean(o.KubeletDir) == "/"):
		return fmt.Errorf("--kubelet-dir %q must be an absolute path other than /", o.KubeletDir)
	case !serviceName.MatchString(o.KubeletUnit):
		return fmt.Errorf("--kubelet-unit %q must be a service's full name, such as kubelet.service", o.KubeletUnit)
	}
	return process.CheckInterval("--bootc-poll-interval", o.BootcPollInterval)
}

// isServer refuses plain HTTP, over which the ServiceAccount's token would be readable.
func isServer(address string) bool {
	parsed, err := url.Parse(address)
	return err == nil && parsed.Hostname() != "" && strings.TrimSuffix(address, "/") == "https://"+parsed.Host
}

// Direct points a client at the API server that the flags name, if they name one.
func (o *Options) Direct(api *rest.Config) {
	api.Host, api.ServerName = cmp.Or(o.APIServer, api.Host), cmp.Or(o.APIServerName, api.ServerName)
}

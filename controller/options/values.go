package options

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation"

	"bootlace/controller/api/proxy"
	"bootlace/controller/api/pullsecret"
	"bootlace/controller/api/v1alpha1"
)

// hostPattern is a name, or an IPv6 address in brackets, and perhaps a port.
const hostPattern = `([a-zA-Z0-9]([-a-zA-Z0-9.]*[a-zA-Z0-9])?|\[[0-9a-fA-F:]+\])(:[0-9]{1,5})?`

var (
	validHost   = regexp.MustCompile(`^` + hostPattern + `$`)
	validPrefix = regexp.MustCompile(`^` + hostPattern + `(/[a-z0-9]([-a-z0-9._]*[a-z0-9])?)*$`)
	validBudget = regexp.MustCompile(`^([1-9][0-9]{0,8}|(100|[1-9][0-9]?)%)$`)

	// ownSecrets are those that the controller writes, so none can be a source.
	ownSecrets = []string{pullsecret.SecretName, pullsecret.GlobalSecretName, proxy.SecretName, "bootc-image-pull"}
)

// CheckNamespace refuses what the API server would refuse as a namespace's name.
func CheckNamespace(name string) error {
	if len(validation.IsDNS1123Label(name)) > 0 {
		return fmt.Errorf("%q is not a namespace name: use 1 to 63 lower-case letters, digits and '-', with no '-' at either end", name)
	}
	return nil
}

func checkSecretName(name string) error {
	switch {
	case len(validation.IsDNS1123Subdomain(name)) > 0:
		return fmt.Errorf("%q is not a Secret's name", name)
	case slices.Contains(ownSecrets, name):
		return fmt.Errorf("the controller writes %s itself", name)
	}
	return nil
}

func checkHost(host string) error {
	if !validHost.MatchString(host) {
		return fmt.Errorf("%q is not a registry's host[:port]: leave out any scheme, path or wildcard", host)
	}
	return nil
}

// listFlag adds the items of a comma-separated list to items, in order and once each.
func listFlag(items *[]string, check func(string) error) func(string) error {
	seen := map[string]bool{}
	return func(list string) error {
		if list == "" {
			return nil
		}
		for item := range strings.SplitSeq(list, ",") {
			if err := check(item); err != nil {
				return err
			}
			if !seen[item] {
				*items, seen[item] = append(*items, item), true
			}
		}
		return nil
	}
}

// secretFlag reads namespace/name into ref.
func secretFlag(ref *v1alpha1.SecretReference) func(string) error {
	return func(value string) error {
		var found bool
		if ref.Namespace, ref.Name, found = strings.Cut(value, "/"); !found {
			return errors.New("it must be a Secret's namespace/name")
		}
		return cmp.Or(checkSecretName(ref.Name), CheckNamespace(ref.Namespace))
	}
}

func (o *Options) addMirror(value string) error {
	source, mirror, _ := strings.Cut(value, "=")
	if !validPrefix.MatchString(source) || !validPrefix.MatchString(mirror) {
		return errors.New("it must be SOURCE=MIRROR, each host[:port][/path] with no scheme, tag or wildcard")
	}
	o.RegistryMirrors = append(o.RegistryMirrors, Mirror{Source: source, Mirror: mirror})
	return nil
}

func (o *Options) setMaxUnavailable(text string) error {
	if !validBudget.MatchString(text) {
		return errors.New("it must be a number of at least 1, or a percentage from 1% to 100%")
	}
	o.MaxUnavailable = new(intstr.Parse(text))
	return nil
}

func (o *Options) setMetricsAddress(address string) error {
	if address == "" || address == "0" {
		o.MetricsBindAddress = ""
		return nil
	}
	_, port, splitErr := net.SplitHostPort(address)
	if _, err := strconv.ParseUint(port, 10, 16); splitErr != nil || err != nil {
		return errors.New("it must be [host]:port, such as :8443, or 0")
	}
	o.MetricsBindAddress = address
	return nil
}

func (o *Options) setPprofPort(port string) error {
	if number, err := strconv.ParseUint(port, 10, 16); err != nil || number == 0 {
		return errors.New("it must be a number from 1 to 65535")
	}
	o.PprofAddress = net.JoinHostPort("127.0.0.1", port)
	return nil
}

func (o *Options) addNotificationEvents(list string) error {
	for name := range strings.SplitSeq(list, ",") {
		if !slices.Contains(v1alpha1.Occasions, v1alpha1.Occasion(name)) {
			return fmt.Errorf("%q is none of %v", name, v1alpha1.Occasions)
		}
		o.NotificationEvents = append(o.NotificationEvents, v1alpha1.Occasion(name))
	}
	return nil
}

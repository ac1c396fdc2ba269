package options

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
)

// maxNamespaces of the longest names still fit into one argument, which Linux limits to 128 KiB.
const maxNamespaces = 2000

// Namespaces is an allowlist, sorted and without duplicates.
type Namespaces []string

// String implements flag.Value.
func (n *Namespaces) String() string { return strings.Join(*n, ",") }

// Set implements flag.Value. It adds the names in a comma-separated list.
func (n *Namespaces) Set(list string) error {
	if list == "" {
		return nil
	}
	names := strings.Split(list, ",")
	for _, name := range names {
		if err := CheckNamespace(name); err != nil {
			return err
		}
	}
	*n = n.with(names...)
	return nil
}

func (n *Namespaces) with(names ...string) Namespaces {
	all := slices.Concat(*n, names)
	slices.Sort(all)
	return slices.Compact(all)
}

// checkAllowlists counts as the chart does, which adds the own namespace to those for pull secrets.
func (o *Options) checkAllowlists() error {
	if count := len(o.PullSecretNamespaces.with(o.Namespace)) - 1; count > maxNamespaces {
		return fmt.Errorf("--pull-secret-namespaces has %d namespaces beside the controller's own, and the limit is %d", count, maxNamespaces)
	}
	if count := len(o.HookNamespaces); count > maxNamespaces {
		return fmt.Errorf("--hook-namespaces has %d namespaces, and the limit is %d", count, maxNamespaces)
	}
	return nil
}

// CheckNamespace refuses what the API server would refuse as a namespace's name.
func CheckNamespace(name string) error {
	if len(validation.IsDNS1123Label(name)) > 0 {
		return fmt.Errorf("%q is not a namespace name: use 1 to 63 lower-case letters, digits and '-', with no '-' at either end", name)
	}
	return nil
}

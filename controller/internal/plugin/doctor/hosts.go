package doctor

import (
	"cmp"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/version"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/internal/plugin/view"
)

// Host is what one daemon has reported of its host. What it has not is left out.
type Host struct {
	Name              string `json:"name"`
	v1alpha1.HostInfo `json:",inline"`
	NotBootc          bool  `json:"notBootc,omitempty"`
	CanLock           *bool `json:"canLock,omitempty"`
}

// HostLines gives one line to all hosts that are alike, so that the odd one stands out.
func (c *Check) HostLines() []string {
	alike := map[string][]string{}
	for _, host := range c.Hosts {
		alike[host.describe()] = append(alike[host.describe()], host.Name)
	}
	var lines []string
	for _, description := range slices.Sorted(maps.Keys(alike)) {
		lines = append(lines, names(alike[description])+": "+description)
	}
	return lines
}

func (h Host) describe() string {
	bootc, lock := "bootc "+cmp.Or(h.BootcVersion, "unknown"), ", cannot lock a stage"
	switch {
	case h.NotBootc:
		bootc = "no bootc"
	case h.Composefs:
		bootc += " on composefs"
	}
	switch {
	case h.CanLock == nil:
		lock = ""
	case *h.CanLock:
		lock = ", can lock a stage"
	}
	return bootc + ", SELinux " + cmp.Or(string(h.SELinux), "unknown") + lock
}

// readsAuthOnComposefs is the first bootc that looks for ostree's auth.json on that backend.
var readsAuthOnComposefs = version.MustParseGeneric("1.15.0")

func checkHosts(f *Facts) Check {
	c := Check{Name: "Hosts"}
	c.lacks(f.Nodes.Err)
	var denied, tooOld []string
	var denial string
	unprotected := map[string][]string{}
	for _, node := range f.Nodes.Value {
		host, conditions := Host{Name: node.Name, HostInfo: node.Status.Host}, node.Status.Conditions
		if canLock := meta.FindStatusCondition(conditions, v1alpha1.ConditionCanLock); canLock != nil {
			host.CanLock = new(canLock.Status == metav1.ConditionTrue)
		}
		host.NotBootc = host.CanLock == nil && node.Status.Boot.ID != ""
		c.Hosts = append(c.Hosts, host)
		if degraded := meta.FindStatusCondition(conditions, v1alpha1.ConditionDegraded); degraded != nil && degraded.Reason == v1alpha1.ReasonSELinuxDenied {
			denied, denial = append(denied, node.Name), cmp.Or(denial, degraded.Message)
		}
		if watchdog := meta.FindStatusCondition(conditions, v1alpha1.ConditionWatchdog); watchdog != nil && watchdog.Reason == v1alpha1.ReasonUnprotected {
			unprotected[watchdog.Message] = append(unprotected[watchdog.Message], node.Name)
		}
		release, err := version.ParseGeneric(host.BootcVersion)
		if err == nil && host.Composefs && release.LessThan(readsAuthOnComposefs) && node.Spec.PullSecretRef != nil {
			tooOld = append(tooOld, node.Name)
		}
	}
	for _, cause := range slices.Sorted(maps.Keys(unprotected)) {
		c.warn(Finding{Problem: names(unprotected[cause]) + ": no watchdog, since " + cause, Remedy: "See the manual's page on the watchdog"})
	}
	if len(denied) > 0 {
		c.find(Finding{
			Problem: "on " + names(denied) + ", " + denial,
			Remedy:  "Read the denial on the host. systemd must be able to execute bootc, and to write in /run/bootlace",
			Command: "journalctl --boot --grep 'avc: +denied'",
		})
	}
	c.findOn(tooOld, "the bootc of %s uses the composefs backend, and is too old to read the pool's pull secret there",
		"Move those hosts by hand to an image with bootc 1.15 or later")
	if len(c.Hosts) == 0 {
		return c.conclude("no node is in a pool")
	}
	return c.conclude("no denial reported on " + view.Plural(len(c.Hosts), "node"))
}
